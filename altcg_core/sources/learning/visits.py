"""The graph that models learn from, laid out so that any span of time can be sampled without listing pairs.

A visit is the first event of one type on one listing in one session. Three relations put visits into groups, and
two listings are linked where they share a group: a user's visits, a session's visits, and a booking label, which is
a view or click with the user's next booking.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from altcg_core.components import FoldContext, Step
from altcg_core.data.events import DAY, Events
from altcg_core.data.schema import EventType
from altcg_core.data.truth import BOOKED_RADIUS_KM
from altcg_core.data.view import AsOfView
from altcg_core.lists.geo import km_between
from altcg_core.store.arrays import load_arrays, save_arrays
from altcg_core.store.artifacts import BuildResult
from altcg_core.store.atomic import read_json, write_json

END_TICK = 2**31
"""Time runs in ticks from 0, at the first event, to just below this, at the last."""
TICK_BITS = 32
_SPAN = "span.json"


class GroupedVisits(NamedTuple):
    """A relation's visits, sorted by group and then by time. A key holds the group above the tick."""

    keys: np.ndarray
    rows: np.ndarray
    types: np.ndarray


class VisitsByListing(NamedTuple):
    """The visits from which a link can start, sorted by listing and then by time.

    A key holds the listing's row above the tick, and `members` holds indexes into the `GroupedVisits`.
    """

    keys: np.ndarray
    members: np.ndarray


class Relation(NamedTuple):
    """One way of grouping visits, indexed both by group and by listing."""

    members: GroupedVisits
    entries: VisitsByListing


@dataclass(frozen=True)
class VisitGraph:
    """A fold's visits, grouped by user, by session and by booking label."""

    users: Relation
    sessions: Relation
    bookings: Relation
    days: float
    """The time from the first event to the last."""

    @classmethod
    def of(cls, view: AsOfView) -> Self:
        """Build the graph from the events of an as-of view."""
        events = view.events
        first, span = (int(events.times.min()), int(np.ptp(events.times)) + 1) if len(events) else (0, 1)
        kinds = view.sessions.edge_of_event.astype(np.int64) * len(EventType) + events.types
        kept = np.sort(np.unique(kinds, return_index=True)[1])
        visits = events.take(kept)
        ticks = ((visits.times - first) * ((END_TICK - 1) / span)).astype(np.int64)

        def relation(groups: np.ndarray, which: np.ndarray | slice, starts: np.ndarray) -> Relation:
            return _relation(groups, ticks[which], visits.rows[which], visits.types[which], starts)

        together = np.flatnonzero(view.sessions.members.degrees()[visits.sessions] > 1)
        labels = _booking_labels(visits, view.catalog.points)
        ends = np.arange(labels.size)
        return cls(
            users=relation(visits.users, slice(None), np.ones(len(kept), bool)),
            sessions=relation(visits.sessions[together], together, np.ones(len(together), bool)),
            bookings=relation(ends // 2, labels.ravel(), ends % 2 == 0),
            days=span / DAY,
        )

    @classmethod
    def empty(cls) -> Self:
        """A graph with no visits, for embedding listings from their attributes alone."""
        keys, rows = np.empty(0, np.int64), np.empty(0, np.int32)
        nothing = Relation(GroupedVisits(keys, rows, np.empty(0, np.int8)), VisitsByListing(keys, rows))
        return cls(nothing, nothing, nothing, 1.0)

    def save(self, folder: Path) -> None:
        write_json(folder / _SPAN, {"days": self.days})
        for name in ("users", "sessions", "bookings"):
            for part, arrays in getattr(self, name)._asdict().items():
                save_arrays(folder / f"{name}_{part}.parquet", arrays._asdict())

    @classmethod
    def load(cls, folder: Path) -> Self:
        def relation(name: str) -> Relation:
            members, entries = (load_arrays(folder / f"{name}_{part}.parquet") for part in Relation._fields)
            return Relation(GroupedVisits(**members), VisitsByListing(**entries))

        return cls(relation("users"), relation("sessions"), relation("bookings"), read_json(folder / _SPAN)["days"])


def _relation(
    groups: np.ndarray, ticks: np.ndarray, rows: np.ndarray, types: np.ndarray, starts: np.ndarray
) -> Relation:
    keys = groups.astype(np.int64) << TICK_BITS | ticks
    order = np.argsort(keys, kind="stable")
    members, entries = GroupedVisits(keys[order], rows[order], types[order]), np.flatnonzero(starts[order])
    keys = members.rows[entries].astype(np.int64) << TICK_BITS | members.keys[entries] % END_TICK
    order = np.argsort(keys, kind="stable")
    return Relation(members, VisitsByListing(keys[order], entries[order].astype(np.int32)))


def _booking_labels(visits: Events, points: np.ndarray) -> np.ndarray:
    """Pairs of visits: a view or click, and the same user's next booking, where that is of another listing nearby."""
    bookers = np.flatnonzero(np.isin(visits.users, visits.users[visits.types == EventType.BOOKING]))
    order = bookers[np.lexsort((-visits.types[bookers], visits.times[bookers], visits.users[bookers]))]
    bookings = np.flatnonzero(visits.types[order] == EventType.BOOKING)
    looks = np.flatnonzero(visits.types[order[: bookings.max(initial=0)]] <= EventType.CLICK)
    looked, booked = order[looks], order[bookings[np.searchsorted(bookings, looks)]]
    far = km_between(points, visits.rows[looked], visits.rows[booked]) > BOOKED_RADIUS_KM
    valid = (visits.users[looked] == visits.users[booked]) & (visits.rows[looked] != visits.rows[booked]) & ~far
    return np.column_stack([looked, booked])[valid]


def _build(context: FoldContext, folder: Path) -> BuildResult:
    graph = VisitGraph.of(context.view)
    graph.save(folder)
    nodes = {
        "reference listings": len(context.view.catalog),
        "candidate listings": len(context.view.catalog),
        "users": int(context.view.events.users.max(initial=-1)) + 1,
        "interactions": len(graph.users.entries.keys),
        "booking labels": len(graph.bookings.entries.keys),
        "co-view labels": len(graph.sessions.entries.keys),
    }
    return BuildResult(
        {"rows": sum(nodes.values())}, preview=[{"nodes": name, "count": n} for name, n in nodes.items()]
    )


VISIT_GRAPH = Step(
    "visit_graph",
    "The graph of listings, users, interactions and labels that the GNN and Hotel2Vec learn from.",
    _build,
    tool="parquet",
)
