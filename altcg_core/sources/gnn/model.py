"""The graph network on a fold: what it is trained on, and what it is shown of each listing."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from altcg_core.sources.gnn.neighbourhoods import Messages, activity, sample_messages
from altcg_core.sources.gnn.network import Network
from altcg_core.sources.gnn.settings import GnnSettings
from altcg_core.sources.learning.batches import Batch, Examples, Supervision, period_of
from altcg_core.sources.learning.layers import Listings
from altcg_core.sources.learning.models import Model
from altcg_core.sources.learning.sampling import Tick, generator, uniform
from altcg_core.sources.learning.shapes import distinct
from altcg_core.sources.learning.training import Plan
from altcg_core.sources.learning.visits import END


class Subgraph(NamedTuple):
    """Each listing is in it once, however many parts it plays. The references, candidates and messages index it."""

    listings: Listings
    counts: Tensor
    references: Tensor
    candidates: Tensor
    messages: Messages
    known: Tensor
    """False for a reference that is shown as if it had no events."""
    kept: Tensor
    """The dropout mask."""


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

    def prepare(self, batch: Batch, training: bool) -> Subgraph:
        return self._subgraph(batch.references, batch.candidates, batch.anchor, batch.random, training)

    def vectors(self, batch: Batch, prepared: Subgraph) -> tuple[Tensor, Tensor]:
        return self._towers(prepared)

    def embed(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        samples = self.settings.inference_samples
        random = generator(self.device, self.seed, int(rows[0]))
        references, candidates = self._towers(self._subgraph(rows.repeat_interleave(samples), rows, END, random, False))
        return references.view(len(rows), samples, -1).mean(1), candidates

    def _subgraph(
        self, references: Tensor, candidates: Tensor, anchor: Tick, random: torch.Generator, training: bool
    ) -> Subgraph:
        settings = self.settings
        known = uniform(len(references), random) >= settings.history_dropout * training
        listeners = references.where(known & settings.message_passing, len(self.catalog))
        messages = sample_messages(self.samplers, listeners, anchor, self.period, settings, random)
        rows, (own, offered, senders) = distinct(len(self.catalog), references, candidates, messages.rows)
        counts, dropout = activity(self.samplers, rows, anchor, self.period), settings.dropout * training
        kept = uniform(len(references) * settings.hidden_channels, random).view(len(references), -1) >= dropout
        messages = messages._replace(rows=senders)
        return Subgraph(self.listings.take(rows), counts, own, offered, messages, known[:, None], kept / (1 - dropout))

    def _towers(self, subgraph: Subgraph) -> tuple[Tensor, Tensor]:
        network, (listings, counts, own, offered, messages, known, kept) = self.network, subgraph
        bare, states = network.states(listings, counts)
        # A reference's own id would only memorize its targets, so it is used only where no messages stand in for it.
        own_states = bare.index_select(0, own)
        if not self.settings.message_passing:
            own_states = states.index_select(0, own).where(known, own_states)
        return (
            network.references(own_states, counts[own] * known, states, messages, kept),
            network.candidates(states, counts).index_select(0, offered),
        )
