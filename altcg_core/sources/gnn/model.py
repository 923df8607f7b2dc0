"""The graph network on a fold: what it is trained on, and what it is shown of each listing."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from altcg_core.sources.gnn.neighbourhoods import Messages, activity, sample_messages
from altcg_core.sources.gnn.network import GnnNetwork
from altcg_core.sources.gnn.settings import GnnSettings
from altcg_core.sources.learning.batches import BatchSampler, TargetRelation, TrainingBatch, period_ticks
from altcg_core.sources.learning.layers import FeatureTensors
from altcg_core.sources.learning.models import EmbeddingModel
from altcg_core.sources.learning.sampling import TimeBound, seeded_generator, uniform
from altcg_core.sources.learning.shapes import unique_with_inverse
from altcg_core.sources.learning.training import TrainingPlan
from altcg_core.sources.learning.visits import END_TICK


class Subgraph(NamedTuple):
    """The network's input for one batch: the listings involved, once each, and the messages between them.

    `references`, `candidates` and `messages.rows` index `listings`. `counts` is those listings' `activity`.
    """

    listings: FeatureTensors
    counts: Tensor
    references: Tensor
    candidates: Tensor
    messages: Messages
    has_history: Tensor
    """False for a reference that is shown as if it had no events."""
    dropout_mask: Tensor


class GnnModel(EmbeddingModel):
    """The GNN on one fold. It samples each reference's neighbourhood, and predicts its targets from that."""

    section = GnnSettings
    settings: GnnSettings
    network: GnnNetwork

    @cached_property
    def period(self) -> int:
        """`forward_days` in ticks."""
        return period_ticks(self.settings.forward_days, self.graph.days)

    def new_network(self) -> GnnNetwork:
        return GnnNetwork(self.spec, self.settings)

    def plan(self) -> tuple[TrainingPlan, list[str]]:
        settings, labels, notices = self.settings, len(self.graph.bookings.entries.keys), []
        relations = [
            TargetRelation(self.samplers.bookings),
            TargetRelation(self.samplers.sessions, settings.co_view_weight),
        ]
        if labels < settings.min_booking_labels:
            relations = [TargetRelation(self.samplers.sessions)]
            notices.append(
                f"`gnn` has fewer than {settings.min_booking_labels:,} views followed by a booking, "
                "so clicks and co-views supervise it."
            )
        if (days := self.period / END_TICK * self.graph.days) < settings.forward_days * 0.999:
            notices.append(f"The log is short, so `gnn` predicts {days:.2g} days ahead, not {settings.forward_days:g}.")
        relations = [part for part in relations if part.weight]
        batches = BatchSampler(self.catalog, self.graph.days, relations, settings, self.seed)
        return TrainingPlan(batches, self.period, self.period), notices

    def prepare(self, batch: TrainingBatch, training: bool) -> Subgraph:
        return self._subgraph(batch.references, batch.candidates, batch.anchor, batch.random, training)

    def vectors(self, batch: TrainingBatch, prepared: Subgraph) -> tuple[Tensor, Tensor]:
        return self._towers(prepared)

    def embed(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        samples = self.settings.inference_samples
        random = seeded_generator(self.device, self.seed, int(rows[0]))
        subgraph = self._subgraph(rows.repeat_interleave(samples), rows, END_TICK, random, training=False)
        references, candidates = self._towers(subgraph)
        return references.view(len(rows), samples, -1).mean(1), candidates

    def _subgraph(
        self, references: Tensor, candidates: Tensor, anchor: TimeBound, random: torch.Generator, training: bool
    ) -> Subgraph:
        settings = self.settings
        has_history = uniform(len(references), random) >= settings.history_dropout * training
        receivers = references.where(has_history & settings.message_passing, len(self.catalog))
        messages = sample_messages(self.samplers, receivers, anchor, self.period, settings, random)
        rows, (own, offered, senders) = unique_with_inverse(len(self.catalog), references, candidates, messages.rows)
        counts, dropout = activity(self.samplers, rows, anchor, self.period), settings.dropout * training
        dropout_mask = uniform(len(references) * settings.hidden_channels, random).view(len(references), -1) >= dropout
        messages = messages._replace(rows=senders)
        listings = self.listings.take(rows)
        return Subgraph(listings, counts, own, offered, messages, has_history[:, None], dropout_mask / (1 - dropout))

    def _towers(self, subgraph: Subgraph) -> tuple[Tensor, Tensor]:
        network, (listings, counts, own, offered, messages, has_history, dropout_mask) = self.network, subgraph
        bare, states = network.states(listings, counts)
        # A reference's own id would only memorize its targets, so it is used only where no messages stand in for it.
        own_states = bare.index_select(0, own)
        if not self.settings.message_passing:
            own_states = states.index_select(0, own).where(has_history, own_states)
        return (
            network.references(own_states, counts[own] * has_history, states, messages, dropout_mask),
            network.candidates(states, counts).index_select(0, offered),
        )
