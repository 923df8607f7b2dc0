"""The as-of view: all that a model is ever handed."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from altcg_core.data.catalog import Catalog
from altcg_core.data.events import DAY, Events, microseconds
from altcg_core.data.graph import Graph
from altcg_core.data.impressions import Impressions
from altcg_core.data.own_likeness import own_costs
from altcg_core.data.own_tables import OwnTables
from altcg_core.data.regions import Regions
from altcg_core.data.windows import Window

REVIEW_WEIGHT = 0.02


@dataclass(frozen=True, eq=False)
class AsOfView:
    """The listings as of a cutoff, and their events in the training window before it."""

    window: Window
    catalog: Catalog
    events: Events
    impressions: Impressions = field(default_factory=Impressions)
    stored_graph: Path | None = None
    own_tables: OwnTables | None = None
    events_are_reviews: bool = False
    """Whether each event is a guest's review of a stay, which says far less about alternatives than browsing does."""
    known_costs: dict[str, float] | None = None
    """`own_costs`, for a view of a few listings that has no events to learn them from."""

    @property
    def event_weight(self) -> float:
        """How much an event says about alternatives, where browsing says 1."""
        return REVIEW_WEIGHT if self.events_are_reviews else 1.0

    @cached_property
    def users(self) -> Graph:
        """Listings linked to the users who touched them."""
        return self._graph("users", self.events.users)

    @cached_property
    def sessions(self) -> Graph:
        """Listings linked to the sessions that touched them."""
        return self._graph("sessions", self.events.sessions)

    @cached_property
    def regions(self) -> Regions:
        return Regions(self.catalog)

    @cached_property
    def audience(self) -> np.ndarray:
        """Distinct users of each listing."""
        return np.bincount(self.users.rows, minlength=len(self.catalog)).astype(np.float32)

    @cached_property
    def own_costs(self) -> dict[str, float]:
        """How much a difference in each of the team's own columns counts against two listings' likeness."""
        if self.known_costs is not None:
            return self.known_costs
        return own_costs(self.catalog, self.events) if self.catalog.own_columns else {}

    @cached_property
    def event_counts(self) -> np.ndarray:
        """The number of events of each listing."""
        return np.bincount(self.events.rows, minlength=len(self.catalog))

    @cached_property
    def days_ago(self) -> np.ndarray:
        """How long before the cutoff each event happened."""
        return self.age_of(self.events.times)

    def age_of(self, times: np.ndarray) -> np.ndarray:
        """The days from each of these times to the cutoff."""
        return ((microseconds(self.window.cutoff) - times) / DAY).astype(np.float32)

    def count(self, weights: np.ndarray) -> np.ndarray:
        """For each listing, the sum of a value over its events."""
        return np.bincount(self.events.rows, weights, len(self.catalog)).astype(np.float32)

    def release_logs(self) -> None:
        """Free the events and impressions, if this view can read them again when they are next asked for."""

    def _graph(self, name: str, groups: np.ndarray) -> Graph:
        if self.stored_graph:
            return Graph.load(self.stored_graph, name, len(self.catalog))
        return Graph.of(groups, self.events.rows, len(self.catalog))
