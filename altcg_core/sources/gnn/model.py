"""The graph network on a fold: what it is trained on, and what it is shown of each listing."""

from functools import cached_property

import torch
from torch import Tensor

from altcg_core.learning.batches import Batch, Examples, Supervision, period_of
from altcg_core.learning.models import Model
from altcg_core.learning.sampling import distinct, generator, uniform
from altcg_core.learning.training import Plan
from altcg_core.learning.visits import END
from altcg_core.sources.gnn.neighbourhoods import EDGE_TYPES, activity, sample_messages
from altcg_core.sources.gnn.network import Network
from altcg_core.sources.gnn.settings import GnnSettings


class GnnModel(Model):
    section = GnnSettings
    settings: GnnSettings
    network: Network

    @cached_property
    def period(self) -> int:
        return period_of(self.settings.forward_days, self.graph.days)

    def new_network(self) -> Network:
        return Network(self.description, self.settings)

    def plan(self) -> tuple[Plan, list[str]]:
        settings, labels, notices = self.settings, len(self.graph.bookings.entries.keys), []
        supervision = [
            Supervision(self.samplers.bookings),
            Supervision(self.samplers.sessions, settings.co_view_weight),
        ]
        if labels < settings.min_booking_labels:
            supervision = [Supervision(self.samplers.sessions)]
            notices.append(
                f"`gnn` has fewer than {settings.min_booking_labels:,} views followed by a booking, "
                "so clicks and co-views supervise it."
            )
        if (days := self.period / END * self.graph.days) < settings.forward_days * 0.999:
            notices.append(f"The log is short, so `gnn` predicts {days:.2g} days ahead, not {settings.forward_days:g}.")
        supervision = [part for part in supervision if part.weight]
        examples = Examples(self.catalog, self.graph.days, supervision, settings, self.seed)
        return Plan(examples, self.period, self.period), notices

    def vectors(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self._towers(batch.references, batch.candidates, batch.anchor, batch.random)

    def embed(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        samples = self.settings.inference_samples
        random = generator(self.device, self.seed, int(rows[0]))
        references, candidates = self._towers(rows.repeat_interleave(samples), rows, END, random)
        return references.view(len(rows), samples, -1).mean(1), candidates

    def _towers(
        self, references: Tensor, candidates: Tensor, anchor: int, random: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Each listing is encoded once, however many parts it plays."""
        network, settings = self.network, self.settings
        forgotten = uniform(len(references), random) < settings.history_dropout * network.training
        listeners = (~forgotten & settings.message_passing).nonzero()[:, 0]
        messages = sample_messages(self.samplers, references[listeners], anchor, self.period, settings, random)
        inboxes = listeners[messages.inboxes // EDGE_TYPES] * EDGE_TYPES + messages.inboxes % EDGE_TYPES
        rows, (own, offered, senders) = distinct(len(self.catalog), references, candidates, messages.rows)

        # The forgotten references are encoded a second time, without their ids and visits.
        own[forgotten] = torch.arange(len(rows), len(rows) + int(forgotten.sum()), device=self.device)
        listings = self.listings.take(torch.cat([rows, references[forgotten]]))
        counts = torch.nn.functional.pad(
            activity(self.samplers, rows, anchor, self.period), (0, 0, 0, len(listings.ids) - len(rows))
        )
        states = network.states(listings._replace(ids=listings.ids * (counts[:, 0] > 0)), counts)
        dropout = settings.dropout * network.training
        kept = (uniform(len(own) * states.shape[1], random).view(len(own), -1) >= dropout) / (1 - dropout)
        messages = messages._replace(inboxes=inboxes, rows=senders)
        return (
            network.references(states.index_select(0, own), counts[own], states, messages, kept),
            network.candidates(states, counts).index_select(0, offered),
        )
