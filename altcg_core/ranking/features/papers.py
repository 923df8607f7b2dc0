"""The feature families of the ensemble paper (4.6) and the long-tail paper (3.4)."""

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.data import comparisons
from altcg_core.data.catalog import PLACE_LEVELS
from altcg_core.data.schema import EventType
from altcg_core.data.view import AsOfView
from altcg_core.lists.candidates import look_up
from altcg_core.lists.fusion import rank_normalized
from altcg_core.ranking.columns import Column
from altcg_core.ranking.features.base import (
    Columns,
    Family,
    PairBatch,
    PairColumns,
    for_both,
    of_candidates,
    relative_to_mean,
    without_empty,
)


class Retrieval(Family):
    """Each source's score and normalized rank. The fused score is left out, so that the ranker cannot just copy it."""

    name = "retrieval"

    def columns(self, batch: PairBatch) -> Columns:
        return retrieval_columns(batch)


def retrieval_columns(batch: PairBatch) -> Columns:
    """The features of `Retrieval`, which need nothing of the fold."""
    columns = {}
    for name, lists in batch.sources.items():
        found = batch.pairs.locate_in(lists)
        columns[f"{name}_score"] = look_up(lists.scores, found, np.nan)
        columns[f"{name}_rank"] = look_up(rank_normalized(lists), found, np.nan)
    return columns


def is_cheap(feature: str) -> bool:
    """Whether a feature costs next to nothing: it comes with a source's list, or depends on the candidate alone."""
    return feature.endswith(("_score", "_rank")) or feature.startswith("candidate_")


class Properties(Family):
    """Ratings, reviews, price, size and recent bookings of both listings."""

    name = "properties"

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        names = ("rating", "review_count", "price", "sleeps", "premier", "age_days")
        values = {name: context.view.catalog.number(name) for name in names}
        self._values = without_empty(values | {"recent_bookings": _demand(context.view, 30, EventType.BOOKING)})

    def columns(self, batch: PairBatch) -> PairColumns:
        return for_both(self._values, batch.pairs)


class Pairwise(Family):
    """How the candidate compares with the reference."""

    name = "pairwise"

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        catalog = context.view.catalog
        self._ratios = without_empty({name: catalog.number(name) for name in ("price", "sleeps")})
        self._differences = without_empty({name: catalog.number(name) for name in ("rating", "bedrooms", "bathrooms")})
        codes = {name: catalog.codes(name) for name in ("property_type", "host_id")}
        codes |= {level: catalog.place(level) for level in PLACE_LEVELS}
        self._codes = {name: values for name, values in codes.items() if values.max() > 0}
        self._wholes = {
            name: compare
            for name, compare, possible in (
                ("distance_km", comparisons.distance_km, catalog.located.any()),
                ("amenity_overlap", comparisons.amenity_overlap, catalog.amenities.sizes.any()),
                ("policy_agreement", comparisons.policy_agreement, comparisons.states_policies(catalog)),
            )
            if possible
        }

    def columns(self, batch: PairBatch) -> Columns:
        pairs = batch.pairs
        return {
            **{name: compare(self.view.catalog, pairs) for name, compare in self._wholes.items()},
            **{f"{name}_ratio": comparisons.ratio(values, pairs) for name, values in self._ratios.items()},
            **{f"{name}_difference": comparisons.difference(v, pairs) for name, v in self._differences.items()},
            **{f"same_{name}": comparisons.same(codes, pairs) for name, codes in self._codes.items()},
        }


class Demand(Family):
    """Events and bookings of both listings over the last 7, 30 and 90 days."""

    name = "demand"

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        kinds = {"events": None, "bookings": EventType.BOOKING}
        self._values = without_empty(
            {
                f"{name}_{days}d": _demand(context.view, days, kind)
                for name, kind in kinds.items()
                for days in (7, 30, 90)
            }
        )

    def columns(self, batch: PairBatch) -> PairColumns:
        return for_both(self._values, batch.pairs)


class Segments(Family):
    """Which parties and lengths of stay the candidate attracts, and how well that matches the reference."""

    name = "segments"

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        events = context.view.events
        self._shares = {
            "party": without_empty(
                _shares(context.view, events.guests, {"couples": 2, "small_groups": 4, "large_groups": np.inf})
            ),
            "stay": without_empty(
                _shares(context.view, events.nights, {"short_stays": 2, "week_stays": 7, "long_stays": np.inf})
            ),
        }

    def columns(self, batch: PairBatch) -> PairColumns:
        columns: dict[str, Column] = {}
        pairs = batch.pairs
        for kind, shares in self._shares.items():
            columns |= of_candidates(shares, pairs)
            if shares:
                gaps = [np.abs(comparisons.difference(share, pairs)) for share in shares.values()]
                columns[f"{kind}_match"] = 1 - np.sum(gaps, axis=0) / 2
        return columns


def _demand(view: AsOfView, days: float, kind: EventType | None) -> np.ndarray:
    return relative_to_mean(view.count((view.days_ago <= days) & (True if kind is None else view.events.types == kind)))


def _shares(view: AsOfView, values: np.ndarray, upper_bounds: dict[str, float]) -> Columns:
    stated, segment = ~np.isnan(values), np.searchsorted(list(upper_bounds.values()), values)
    totals = view.count(stated)
    totals[totals == 0] = np.nan
    return {name: view.count(stated & (segment == index)) / totals for index, name in enumerate(upper_bounds)}
