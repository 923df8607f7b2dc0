"""Both controls embed every node of the user-listing graph as it stood before a given time."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import GraphSAGE, LightGCN

from altcg_core.errors import AltcgError
from altcg_core.lists.sparse import run_numbers
from altcg_core.sources.graph_controls.settings import ControlSettings, GraphSageSettings, LightGcnSettings
from altcg_core.sources.hotel2vec.model import Network as ListingEncoder
from altcg_core.sources.learning.batches import Batch, Examples, Supervision, period_of
from altcg_core.sources.learning.models import Model
from altcg_core.sources.learning.sampling import Tick
from altcg_core.sources.learning.training import Plan
from altcg_core.sources.learning.visits import END, TICK_BITS

MOST_VISITS = 2_000_000


class WholeGraphModel(Model):
    settings: ControlSettings
    replays = False

    @abstractmethod
    def nodes(self, edges: Tensor) -> Tensor:
        """Listings first, and then users."""

    @cached_property
    def links(self) -> tuple[Tensor, Tensor]:
        """Each distinct pair of a listing and a user, and the tick of its first visit."""
        keys, rows, _ = self.graph.users.members
        if len(keys) > MOST_VISITS:
            name = self.section.section
            raise AltcgError(f"`{name}` takes {MOST_VISITS:,} visits at most, not {len(keys):,}. Lower --train-days.")
        users = len(self.catalog) + run_numbers(keys >> TICK_BITS).astype(np.int64)
        first = np.unique(users << TICK_BITS | rows, return_index=True)[1]
        pairs, ticks = np.array([rows[first], users[first]]), keys[first] % END
        return torch.from_numpy(pairs).to(self.device), torch.from_numpy(ticks).to(self.device)

    @cached_property
    def node_count(self) -> int:
        return len(self.catalog) + len(self.links[0][1].unique())

    def plan(self) -> tuple[Plan, list[str]]:
        examples = Examples(
            self.catalog, self.graph.days, [Supervision(self.samplers.sessions)], self.settings, self.seed
        )
        period = period_of(self.settings.forward_days, self.graph.days)
        return Plan(examples, period, period), []

    def vectors(self, batch: Batch, prepared: None) -> tuple[Tensor, Tensor]:
        nodes = self._before(batch.anchor)
        return nodes.index_select(0, batch.references), nodes.index_select(0, batch.candidates)

    def embed(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return self._final[rows], self._final[rows]

    @cached_property
    def _final(self) -> Tensor:
        return self._before(END)

    def _before(self, tick: Tick) -> Tensor:
        pairs, ticks = self.links
        earlier = pairs[:, ticks < tick]
        return self.nodes(torch.cat([earlier, earlier.flip(0)], 1))


class LightGcnModel(WholeGraphModel):
    section = LightGcnSettings
    network: LightGCN
    travels = False  # It has a vector for each user of its own graph.

    def new_network(self) -> nn.Module:
        return LightGCN(self.node_count, self.settings.dimensions, self.settings.layers)

    def nodes(self, edges: Tensor) -> Tensor:
        # A listing with no visits has only its untrained id vector, which says nothing.
        visited = torch.bincount(self.links[0].flatten(), minlength=self.node_count) > 0
        return self.network.get_embedding(edges) * visited[:, None]


class GraphSageModel(WholeGraphModel):
    section = GraphSageSettings
    network: nn.ModuleDict

    def new_network(self) -> nn.Module:
        width = self.settings.dimensions
        sage = GraphSAGE(width, width, self.settings.layers, act="gelu")
        return nn.ModuleDict({"listings": ListingEncoder(self.description, width), "sage": sage})

    def nodes(self, edges: Tensor) -> Tensor:
        encoder, everyone = self.network["listings"], torch.arange(len(self.catalog), device=self.device)
        assert isinstance(encoder, ListingEncoder)
        listings = encoder(*encoder.parts(self.listings.take(everyone))) * self.settings.dimensions**0.5
        return self.network["sage"](nn.functional.pad(listings, (0, 0, 0, self.node_count - len(listings))), edges)
