"""How much attention each listing gets, and how that is changing."""

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.data.schema import EventType
from altcg_core.data.view import AsOfView
from altcg_core.ranking.features.base import (
    Columns,
    Family,
    PairBatch,
    PairColumns,
    of_candidates,
    of_references,
    relative_to_mean,
    without_empty,
)
from altcg_core.sources.walk.covisits import impression_weights, recency

_HALVINGS = {"overall": 0, "recent": 3, "latest": 12}
_OF_REFERENCE = ("overall_visits", "recent_company", "returns", "idle", "travellers")
_PRIOR = 0.3  # Of the average listing's, added to both sides of a ratio.
_PRIOR_VISITS = 0.3


class Activity(Family):
    """Visits at three time scales, as multiples of the average listing's, with trend, idle time and impressions."""

    name = "activity"

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        values = without_empty(_activity(context.view))
        self._of_candidate = {name: column.astype(np.float32) for name, column in values.items()}
        self._of_reference = {name: self._of_candidate[name] for name in _OF_REFERENCE if name in values}

    def columns(self, batch: PairBatch) -> PairColumns:
        return of_references(self._of_reference, batch.pairs) | of_candidates(self._of_candidate, batch.pairs)


def _activity(view: AsOfView) -> Columns:
    graph, listings, values = view.sessions, len(view.catalog), {}
    # A listing that is browsed among others is a likelier alternative than one that is looked up alone.
    company = np.sqrt(graph.members.degrees()[graph.groups] - 1)
    for name, halvings in _HALVINGS.items():
        weights = graph.per_edge(np.maximum, recency(view, view.days_ago, halvings), 0)
        accompanied = np.bincount(graph.rows, weights * company, listings)
        if name == "recent":  # Unlike a multiple of the average, it stays near 1 while the evidence is thin.
            values["appeal"] = relative_to_mean(view.event_weight * accompanied + _PRIOR_VISITS)
        values[f"{name}_visits"] = relative_to_mean(np.bincount(graph.rows, weights, listings))
        values[f"{name}_company"] = relative_to_mean(accompanied)
    for name, halvings in (("overall", 1), ("recent", 8)):
        values[f"{name}_exposure"] = relative_to_mean(
            np.bincount(view.impressions.rows, impression_weights(view, halvings), listings)
        )
    idle = np.full(listings, 2, np.float32)
    np.minimum.at(idle, view.events.rows, view.days_ago / np.float32(view.window.train_days or 1))
    bookings = view.count(view.events.types == EventType.BOOKING)
    usual_rate = bookings.sum() / max(view.audience.sum(), 1)
    return values | {
        "travellers": view.audience,
        "booking_rate": relative_to_mean((bookings + 2 * usual_rate) / (view.audience + 2)),
        "audience": relative_to_mean(view.audience),
        "bookings": relative_to_mean(bookings),
        "trend": (values["recent_visits"] + _PRIOR) / (values["overall_visits"] + _PRIOR),
        "click_rate": (values["overall_visits"] + _PRIOR) / (values["overall_exposure"] + _PRIOR),
        "returns": (graph.edges.degrees() + 1) / (view.audience + 1),
        "idle": idle,
        "amenities": view.catalog.amenities.sizes,
    }
