"""Nearby listings of the same kind, size and price."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numba import uint32

from altcg_core.components import FoldContext
from altcg_core.data.amenities import pair_jaccard
from altcg_core.data.catalog import PLACE_LEVELS, Catalog
from altcg_core.data.comparisons import distance_km
from altcg_core.data.own_likeness import compared_columns
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import longest_of, offsets_of
from altcg_core.rules.filter import RuleFilter
from altcg_core.rules.fit import fit_traits, misfits
from altcg_core.runtime.jit import kernel
from altcg_core.sources.base import Source
from altcg_core.sources.nearest import Nearest

NEARBY = 500

# What each difference costs, in units of log-likeness.
_PER_LOG_RATIO = {"price": 1.0, "sleeps": 1.0, "bedrooms": 1.0, "minimum_nights": 0.3}
_PER_MISMATCH = {
    "room_type": 1.0,
    "property_type": 0.7,
    "neighborhood": 0.3,
    "city": 1.0,
    "region": 0.5,
    "country": 1.0,
}
_FOR_NO_SHARED_AMENITY, _PER_LOG_KM, _NEXT_DOOR_KM, _UNKNOWN_KM = 2.0, 0.7, 0.2, 20.0


class Lookalike(Source):
    """Of the 500 nearest homes that fit, those most alike in type, size, price, amenities and position."""

    name = "lookalike"

    def __init__(self, context: FoldContext, nearest: Source | None = None) -> None:
        """The service has found the nearest listings already, and hands in a source of them."""
        super().__init__(context)
        self._nearest = nearest or Nearest(context)
        self._likeness = Likeness(context.view.catalog, context.view.own_costs)

    @property
    def compared(self) -> tuple[Any, ...]:
        """All that the lists of listings with coordinates depend on, besides the rule filter."""
        return fit_traits(self.view.catalog), *self._likeness.compared

    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        traits = fit_traits(self.view.catalog)
        fitting = self._scored(references, rule_filter._replace(fit_traits=traits)).top(k)
        short = fitting.lengths < min(k, NEARBY)
        if not (len(traits) and short.any()):
            return fitting
        # Where too few homes fit, the nearest misfits follow, scaled to score below them all.
        others = self._scored(references[short], rule_filter)
        others = others.where(misfits(self.view.catalog, others))
        lowest = np.where(fitting.lengths, fitting.reduce(np.minimum, fitting.scores), 1)[short]
        rest = others.with_scores(others.scores * others.each(lowest) / 2).top(k)
        owners = np.concatenate([np.arange(len(references)), np.flatnonzero(short)])
        both = Candidates.join([fitting, rest]).take(np.argsort(owners, kind="stable"))
        lengths = np.bincount(owners, np.concatenate([fitting.lengths, rest.lengths])).astype(np.int64)
        return replace(both, references=references, offsets=offsets_of(lengths)).head(k)

    def _scored(self, references: np.ndarray, rule_filter: RuleFilter) -> Candidates:
        nearby = self._nearest.retrieve(references, rule_filter, NEARBY)
        return nearby.with_scores(self._likeness.of(nearby))


class Likeness:
    """How alike two listings are, from 0 to 1, by the catalog alone. A missing value costs half of a mismatch."""

    def __init__(self, catalog: Catalog, own_costs: Mapping[str, float]) -> None:
        self._catalog, self._amenities, self._located = catalog, catalog.amenities, bool(catalog.located.any())
        sizes = {name: np.log1p(catalog.number(name).clip(0)) * cost for name, cost in _PER_LOG_RATIO.items()}
        own_numbers, own_codes = compared_columns(catalog, own_costs)
        sizes |= own_numbers
        self._sizes = _stacked([v for v in sizes.values() if not np.isnan(v).all()], len(catalog), np.float32)
        # Coordinates say more than the names of places do.
        compared = [name for name in _PER_MISMATCH if not (name in PLACE_LEVELS and catalog.located.all())]
        codes = {name: catalog.place(name) if name in PLACE_LEVELS else catalog.codes(name) for name in compared}
        codes |= own_codes
        used = [name for name, values in codes.items() if values.max() > 0]
        self._codes = _stacked([codes[name] for name in used], len(catalog), np.int32)
        self._costs = np.array([{**_PER_MISMATCH, **own_costs}[name] for name in used], np.float32)

    @property
    def compared(self) -> tuple[Any, ...]:
        """All that it reads of the catalog."""
        return self._catalog.points, self._amenities, self._sizes, self._codes, self._costs

    def of(self, pairs: Candidates) -> np.ndarray:
        """The likeness of each pair."""
        cost = pair_jaccard(self._amenities, pairs.references, pairs.offsets, pairs.rows)
        _add_differences(pairs.references, pairs.offsets, pairs.rows, self._sizes, self._codes, self._costs, cost)
        if self._located:
            km = distance_km(self._catalog, pairs)
            km[np.isnan(km)] = _UNKNOWN_KM
            cost += _PER_LOG_KM * np.log(1 + km / _NEXT_DOOR_KM)
        return np.exp(-cost)


def _stacked(columns: list[np.ndarray], listings: int, kind: type) -> np.ndarray:
    return np.array(columns, kind).reshape(-1, listings)


@kernel
def _add_differences(
    references: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    sizes: np.ndarray,
    codes: np.ndarray,
    costs: np.ndarray,
    totals: np.ndarray,
) -> None:
    """`totals` come in as shares of amenities in common. Gathering has loops of its own, so the rest is vectorized."""
    longest = longest_of(offsets)
    their_sizes, their_codes = np.empty(longest, sizes.dtype), np.empty(longest, codes.dtype)
    for index, reference in enumerate(references):
        others, own = rows[offsets[index] : offsets[index + 1]], totals[offsets[index] : offsets[index + 1]]
        for i in range(len(own)):
            own[i] = np.float32(_FOR_NO_SHARED_AMENITY) * (np.float32(1) - own[i])
        for column in range(len(sizes)):
            size = sizes[column, reference]
            for i in range(len(own)):
                their_sizes[i] = sizes[column, uint32(others[i])]
            for i in range(len(own)):
                gap = abs(size - their_sizes[i])
                own[i] += np.float32(0.35) if np.isnan(gap) else gap
        for column in range(len(costs)):
            code, cost = codes[column, reference], costs[column]
            for i in range(len(own)):
                their_codes[i] = codes[column, uint32(others[i])]
            for i in range(len(own)):
                theirs = their_codes[i]
                own[i] += cost * (np.float32(0.5) if min(code, theirs) < 0 else np.float32(code != theirs))
