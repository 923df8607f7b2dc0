"""A system is data: it names sources, rules, a fusion and a ranker."""

from collections.abc import Collection, Iterable
from typing import Any, Self

from pydantic import Field, PositiveFloat, model_validator

from altcg_core.config.registry import BUILT_IN
from altcg_core.ranking.boosts import Boosts
from altcg_core.sections import Section, known_name

MAX_LIST, MAX_SOURCES = 5_000, 200


class System(Section):
    """One way of making lists."""

    like: str | None = Field(None, exclude=True)
    """Another system to start from, such as `best`. This table then holds only what differs."""
    sources: tuple[str, ...] = Field(min_length=1, max_length=MAX_SOURCES)
    """In order of priority."""
    more_sources: tuple[str, ...] = Field((), exclude=True)
    """Sources to add after those, such as a plugin's or your own table's."""
    depth: int = Field(1_000, ge=1, le=MAX_LIST)
    """How many candidates each source supplies."""
    fusion: str = "rank_max"
    """How the sources' lists are merged: `rank_max`, `priority`, `min_max`, `rrf`, `union`, or a plugin's way."""
    weights: dict[str, PositiveFloat] = Field(default_factory=dict)
    """A factor for each source in `rank_max`, `min_max` and `rrf`. Unnamed sources have 1."""
    pool_boosts: dict[str, PositiveFloat] = Field(default_factory=dict)
    """Boosts that only decide which candidates reach the ranker, as in the ensemble paper. `[boosts]` overrides them,
    and applies after the ranker too."""
    pool: int = Field(1_000, ge=1, le=MAX_LIST)
    """How many merged candidates the ranker sees."""
    max_pairs: int | None = Field(None, ge=1)
    """A budget for one cutoff. Where the catalog's pools would hold more pairs, `pool` and `depth` shrink in
    proportion, but never below `k`."""
    ranker: str | None = None
    """The name of a recipe under `[rankers]`."""
    boost: str | None = None
    """SQL for a factor on each pair's odds after the ranker, such as `1 + 0.2 * candidate.stars`. Runs report its
    cost in recall."""
    k: int = Field(1_000, ge=1, le=MAX_LIST)
    """The length of the finished lists. `depth` and `pool` are raised to it where they are lower."""
    slate: bool = False
    """Make the lists fit to show, as `[slate]` says: misfits last, varied hosts, and exposure shared."""
    tail_share: float = Field(0.0, ge=0, le=1)
    """The least share of every top n that goes to new and long-tail listings. Runs report its cost in recall."""
    set: dict[str, Any] = Field(default_factory=dict)
    """Any other settings, changed for this system alone, such as `rules.radius_km = 30`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.pool_boosts:
            known_name(name, Boosts.model_fields, "boost")
        if len(dict.fromkeys(self.sources)) < len(self.sources):
            raise ValueError("names a source twice")
        return self

    @property
    def source_depth(self) -> int:
        """How many candidates each source is asked for."""
        return max(self.depth, self.k)

    @property
    def pool_size(self) -> int:
        """How many merged candidates are kept, before the budget of `max_pairs`."""
        return max(self.pool, self.k)

    def sizes_for(self, listings: int) -> tuple[int, int]:
        """The length of a pool, and of each source's list for it, in a catalog of this size."""
        share = min(1, self.max_pairs / (max(listings, 1) * self.pool_size)) if self.max_pairs else 1
        return max(round(share * self.pool_size), self.k), max(round(share * self.source_depth), self.k)

    @property
    def has_pool(self) -> bool:
        """Whether there is anything to merge or rank. If not, the one source's lists are used as they are."""
        return len(self.sources) > 1 or self.ranker is not None


# The ensemble paper names these rules and boosts, but gives no values for them.
ENSEMBLE: dict[str, Any] = {
    "ranker": "ensemble",
    "pool": 500,
    "k": 300,
    "set": {
        "rules": {
            "min_rating": 3,
            "min_reviews": 1,
            "review_grace_days": 180,
            "min_capacity_ratio": 0.5,
            "max_capacity_ratio": 3,
        },
    },
    "pool_boosts": {
        "multi_source": 1.1,
        "same_policies": 1.02,
        "same_neighborhood": 1.05,
        "premier": 1.02,
        "high_conversion": 1.02,
    },
}

PRESETS: dict[str, dict[str, Any]] = {
    **{name: {"sources": [name]} for name in BUILT_IN.sources},
    "baseline": {"sources": ["ibknn", "hotel2vec"], "fusion": "priority", **ENSEMBLE},
    "hybrid": {"sources": ["ibknn", "gnn"], "fusion": "rank_max", **ENSEMBLE},
    "union": {"sources": ["ibknn", "queries"], "fusion": "union"},
    "rrf": {"sources": ["ibknn", "queries"], "fusion": "rrf"},
    "union-ranked": {"sources": ["ibknn", "queries"], "fusion": "union", "ranker": "long_tail"},
    "best": {
        "sources": ["walk", "ibknn", "lookalike", "nearest", "popular"],
        "fusion": "rrf",
        "weights": {"ibknn": 0.3, "nearest": 0.3, "popular": 0.2},
        "pool": 1_500,
        "ranker": "best",
        "slate": True,
        "k": 300,
    },
}


def usual(systems: Iterable[str], requested: Collection[str] = ()) -> list[str]:
    """The names of these systems, without the single sources that run only on request."""
    on_request = [name for name, source in BUILT_IN.sources.items() if source.on_request]
    return [name for name in systems if name in requested or name not in on_request]
