"""The graph network on a fold: what it is trained on, and what it is shown of each listing."""

from functools import cached_property

import torch
from torch import Tensor

from altcg_core.learning.batches import Batch, Examples, Supervision, period_of
from altcg_core.learning.models import Model
from altcg_core.learning.sampling import distinct, generator, uniform
from altcg_core.learning.training import Plan
from altcg_core.learning.visits import END
from altcg_core.sources.gnn.neighbourhoods import activity, sample_messages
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
        listeners = references.where(~forgotten & settings.message_passing, len(self.catalog))
        messages = sample_messages(self.samplers, listeners, anchor, self.period, settings, random)
        rows, (own, offered, senders) = distinct(len(self.catalog), references, candidates, messages.rows)

        counts = activity(self.samplers, rows, anchor, self.period)
        bare, states = network.states(self.listings.take(rows), counts)
        # A reference's own id would only memorize its targets, so it is used only where no messages stand in for it.
        known, own_states = ~forgotten[:, None], bare.index_select(0, own)
        if not settings.message_passing:
            own_states = states.index_select(0, own).where(known, own_states)
        dropout = settings.dropout * network.training
        kept = (uniform(own_states.numel(), random).view_as(own_states) >= dropout) / (1 - dropout)
        messages = messages._replace(rows=senders)
        return (
            network.references(own_states, counts[own] * known, states, messages, kept),
            network.candidates(states, counts).index_select(0, offered),
        )
