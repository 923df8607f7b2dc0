"""Who looked at, booked and was shown each listing, laid out so that one pair's counts take microseconds."""

from typing import NamedTuple

import numpy as np

from altcg_core.data.events import microseconds
from altcg_core.data.graph import Graph
from altcg_core.data.schema import EventType
from altcg_core.data.view import AsOfView
from altcg_core.lists.sparse import offsets_of
from altcg_core.runtime.jit import kernel

_NEVER = np.iinfo(np.int32).max
_ANY_TIME = np.empty(0, np.int32)


class Behaviour(NamedTuple):
    """What the training window's log says of one listing and each of its candidates."""

    shared: np.ndarray
    """The travellers who touched both."""
    booked: np.ndarray
    """Those who booked the candidate after they had looked at the listing."""
    shown: np.ndarray
    """The result lists that held both."""
    audience: np.ndarray
    """The travellers who touched the candidate."""
    days: float
    events_are_reviews: bool


class Audiences(NamedTuple):
    """Three sets of adjacency lists from each catalog row, each in rising order. Times are seconds into the window."""

    offsets: np.ndarray
    travellers: np.ndarray
    first_looks: np.ndarray
    booking_offsets: np.ndarray
    bookers: np.ndarray
    last_bookings: np.ndarray
    shown_offsets: np.ndarray
    lists: np.ndarray
    window: np.ndarray
    """Its length in days, and whether its events are reviews."""

    @classmethod
    def of(cls, view: AsOfView) -> "Audiences":
        users, types = view.users, view.events.types
        seconds = ((view.events.times - microseconds(view.window.start)) // 1_000_000).astype(np.int32)
        looks = users.per_edge(np.minimum, np.where(types <= EventType.CLICK, seconds, _NEVER), _NEVER)
        bookings = users.per_edge(np.maximum, np.where(types == EventType.BOOKING, seconds, -1), -1)
        booked = users.edges.targets[bookings[users.edges.targets] >= 0]
        booking_offsets = offsets_of(np.bincount(users.rows[booked], minlength=users.listings))
        return cls(
            *users.audiences,
            looks[users.edges.targets],
            booking_offsets,
            users.groups[booked],
            bookings[booked],
            *Graph.of(view.impressions.lists, view.impressions.rows, users.listings).audiences,
            np.array([view.window.train_days, view.events_are_reviews], float),
        )

    @classmethod
    def of_nobody(cls, listings: int) -> "Audiences":
        offsets, none = np.zeros(listings + 1, np.int64), _ANY_TIME
        return cls(offsets, none, none, offsets, none, none, offsets, none, np.zeros(2))

    def behaviour(self, reference: int, rows: np.ndarray) -> Behaviour:
        own = slice(*self.offsets[reference : reference + 2])
        travellers, lists = self.travellers[own], self.lists[slice(*self.shown_offsets[reference : reference + 2])]
        return Behaviour(
            _overlaps(travellers, _ANY_TIME, rows, self.offsets, self.travellers, _ANY_TIME),
            _overlaps(travellers, self.first_looks[own], rows, self.booking_offsets, self.bookers, self.last_bookings),
            _overlaps(lists, _ANY_TIME, rows, self.shown_offsets, self.lists, _ANY_TIME),
            self.offsets[rows + 1] - self.offsets[rows],
            float(self.window[0]),
            bool(self.window[1]),
        )


@kernel
def _overlaps(
    own: np.ndarray, since: np.ndarray, rows: np.ndarray, offsets: np.ndarray, members: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """How many of `own` each row has too. With times, only members whose time is after their own in `since` count."""
    counts = np.zeros(len(rows), np.int64)
    for place, row in enumerate(rows):
        mine, theirs, stop = 0, offsets[row], offsets[row + 1]
        while mine < len(own) and theirs < stop:
            one, other = own[mine], members[theirs]
            if one == other:
                counts[place] += not len(times) or times[theirs] > since[mine]
            mine += one <= other
            theirs += other <= one
    return counts
