"""The LightGCN and GraphSAGE models. Each embeds every node of the user-listing graph as it stood at a given time."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import GraphSAGE, LightGCN

from altcg_core.errors import AltcgError
from altcg_core.lists.sparse import run_numbers
from altcg_core.sources.graph_controls.settings import ControlSettings, GraphSageSettings, LightGcnSettings
from altcg_core.sources.hotel2vec.model import Hotel2VecNetwork
from altcg_core.sources.learning.batches import BatchSampler, TargetRelation, TrainingBatch, period_ticks
from altcg_core.sources.learning.models import EmbeddingModel
from altcg_core.sources.learning.sampling import TimeBound
from altcg_core.sources.learning.training import TrainingPlan
from altcg_core.sources.learning.visits import END_TICK, TICK_BITS

MOST_VISITS = 2_000_000


class WholeGraphModel(EmbeddingModel):
    """The base of the models that pass messages over the whole user-listing graph at every step."""

    settings: ControlSettings
    supports_cuda_graph = False

    @abstractmethod
    def nodes(self, edges: Tensor) -> Tensor:
        """The embedding of every node, given these edges: listings first, and then users."""

    @cached_property
    def links(self) -> tuple[Tensor, Tensor]:
        """Each distinct pair of a listing and a user, and the tick of its first visit."""
        keys, rows, _ = self.graph.users.members
        if len(keys) > MOST_VISITS:
            name = self.section.section
            raise AltcgError(f"`{name}` takes {MOST_VISITS:,} visits at most, not {len(keys):,}. Lower --train-days.")
        users = len(self.catalog) + run_numbers(keys >> TICK_BITS).astype(np.int64)
        first = np.unique(users << TICK_BITS | rows, return_index=True)[1]
        pairs, ticks = np.array([rows[first], users[first]]), keys[first] % END_TICK
        return torch.from_numpy(pairs).to(self.device), torch.from_numpy(ticks).to(self.device)

    @cached_property
    def node_count(self) -> int:
        return len(self.catalog) + len(self.links[0][1].unique())

    def plan(self) -> tuple[TrainingPlan, list[str]]:
        co_views = TargetRelation(self.samplers.sessions)
        batches = BatchSampler(self.catalog, self.graph.days, [co_views], self.settings, self.seed)
        period = period_ticks(self.settings.forward_days, self.graph.days)
        return TrainingPlan(batches, period, period), []

    def vectors(self, batch: TrainingBatch, prepared: None) -> tuple[Tensor, Tensor]:
        nodes = self._before(batch.anchor)
        return nodes.index_select(0, batch.references), nodes.index_select(0, batch.candidates)

    def embed(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return self._final[rows], self._final[rows]

    @cached_property
    def _final(self) -> Tensor:
        return self._before(END_TICK)

    def _before(self, tick: TimeBound) -> Tensor:
        pairs, ticks = self.links
        earlier = pairs[:, ticks < tick]
        return self.nodes(torch.cat([earlier, earlier.flip(0)], 1))


class LightGcnModel(WholeGraphModel):
    """PyG's LightGCN: a learned vector for each listing and user, averaged over their neighbourhoods."""

    section = LightGcnSettings
    network: LightGCN
    inductive = False  # It has a vector for each user of its own graph.

    def new_network(self) -> nn.Module:
        return LightGCN(self.node_count, self.settings.dimensions, self.settings.layers)

    def nodes(self, edges: Tensor) -> Tensor:
        # A listing with no visits has only its untrained id vector, which says nothing.
        visited = torch.bincount(self.links[0].flatten(), minlength=self.node_count) > 0
        return self.network.get_embedding(edges) * visited[:, None]


class GraphSageModel(WholeGraphModel):
    """PyG's GraphSAGE, on top of Hotel2Vec's encoding of the listings. Users start from zeros."""

    section = GraphSageSettings
    network: nn.ModuleDict

    def new_network(self) -> nn.Module:
        width = self.settings.dimensions
        sage = GraphSAGE(width, width, self.settings.layers, act="gelu")
        return nn.ModuleDict({"listings": Hotel2VecNetwork(self.spec, width), "sage": sage})

    def nodes(self, edges: Tensor) -> Tensor:
        encoder, everyone = self.network["listings"], torch.arange(len(self.catalog), device=self.device)
        assert isinstance(encoder, Hotel2VecNetwork)
        listings = encoder(*encoder.parts(self.listings.take(everyone))) * self.settings.dimensions**0.5
        return self.network["sage"](nn.functional.pad(listings, (0, 0, 0, self.node_count - len(listings))), edges)
