"""What is known when a list is asked for, in training and in the service alike.

The service holds events up to its cutoff, and the caller names the listings viewed since. So a request from the log is
cut in the same way: it sees the type and time of events before its fold's cutoff, but only the order of its session's.
"""

from typing import NamedTuple

import numpy as np

from altcg_core.data.events import DAY
from altcg_core.reranking.journeys import Journeys
from altcg_core.runtime.jit import kernel

MOST_VIEWED, MOST_EARLIER = 12, 20


class RequestBatch(NamedTuple):
    """What is known of each request, a row for each. Listings come latest first, and -1 is no listing."""

    references: np.ndarray
    viewed: np.ndarray
    """The other listings of the session."""
    history: np.ndarray
    """Where the traveller's events start and stop in the journeys."""
    earlier: np.ndarray
    """The listings of the latest of those events."""
    earlier_types: np.ndarray
    earlier_days: np.ndarray
    """How many days before the cutoff each of them was."""
    stays: np.ndarray
    """Guests, nights and days from the cutoff to the check-in, NaN where not given."""

    def take(self, which: np.ndarray | slice) -> "RequestBatch":
        return RequestBatch(*(column[which] for column in self))


def requests_of(
    journeys: Journeys,
    cutoff: int,
    travellers: np.ndarray,
    references: np.ndarray,
    viewed: np.ndarray,
    stays: np.ndarray,
) -> RequestBatch:
    """Put requests together from what the caller sends and from the journeys, which end at `cutoff`.

    A traveller is a number in the journeys, or -1. `viewed` may hold repeats, gaps and the reference.
    """
    history = np.where(travellers[:, None] >= 0, journeys.offsets[travellers[:, None] + np.arange(2)], 0)
    events = latest(history[:, 0], history[:, 1], MOST_EARLIER)
    days = (cutoff - at(journeys.times, events, 0)) / DAY
    return RequestBatch(
        references.astype(np.int32),
        _distinct(np.ascontiguousarray(viewed, np.int32), references.astype(np.int32), MOST_VIEWED),
        history,
        at(journeys.rows, events, -1),
        at(journeys.types, events, -1),
        np.where(events >= 0, days, np.inf).astype(np.float32),
        stays.astype(np.float32),
    )


def latest(starts: np.ndarray, stops: np.ndarray, most: int) -> np.ndarray:
    """The last `most` indexes of each span, the last one first, and then -1."""
    events = stops[:, None] - 1 - np.arange(most)
    return np.where(events >= starts[:, None], events, -1)


def at(values: np.ndarray, events: np.ndarray, missing: float) -> np.ndarray:
    """`values[events]`, with `missing` where an index is -1."""
    found = np.full(events.shape, missing, values.dtype)
    found[events >= 0] = values[events[events >= 0]]
    return found


@kernel
def _distinct(viewed: np.ndarray, references: np.ndarray, most: int) -> np.ndarray:
    kept = np.full((len(viewed), most), -1, np.int32)
    for i in range(len(viewed)):
        count = 0
        for row in viewed[i]:
            if count < most and row >= 0 and row != references[i] and row not in kept[i, :count]:
                kept[i, count] = row
                count += 1
    return kept
