"""What is known when a list is asked for, in training and in the service alike.

The service holds events up to the last midnight, and the caller names the listings viewed since. So a request from
the log is cut in the same way: it sees the type and time of earlier days' events, but only the order of today's.
"""

from typing import NamedTuple

import numpy as np

from altcg_core.data.events import DAY
from altcg_core.reranking.journeys import Journeys
from altcg_core.runtime.jit import kernel

MOST_VIEWED, MOST_EARLIER = 12, 20
_EVENTS_TODAY = 200


class RequestBatch(NamedTuple):
    """What is known of each request, a row for each. Listings come latest first, and -1 is no listing."""

    references: np.ndarray
    viewed: np.ndarray
    """The listings viewed today."""
    earlier: np.ndarray
    """The listings of the traveller's events before today."""
    earlier_types: np.ndarray
    earlier_days: np.ndarray
    """How many days before midnight each of those events was."""
    stays: np.ndarray
    """Guests, nights and days until check-in, NaN where not given."""

    def take(self, which: np.ndarray | slice) -> "RequestBatch":
        return RequestBatch(*(column[which] for column in self))


def requests_of(
    journeys: Journeys,
    travellers: np.ndarray,
    midnights: np.ndarray,
    references: np.ndarray,
    viewed: np.ndarray,
    stays: np.ndarray,
) -> RequestBatch:
    """Put requests together from what the caller sends and the traveller's events before `midnights`.

    `viewed` may hold repeats, gaps and the reference.
    """
    events = _latest(journeys.offsets[travellers.clip(0)], journeys.first_from(travellers, midnights), MOST_EARLIER)
    days = (midnights[:, None] - _at(journeys.times, events, 0)) / DAY
    return RequestBatch(
        references,
        _distinct(viewed, references, MOST_VIEWED),
        _at(journeys.rows, events, -1),
        _at(journeys.types, events, -1),
        np.where(events >= 0, days, np.inf).astype(np.float32),
        stays,
    )


def logged_requests(
    journeys: Journeys, travellers: np.ndarray, times: np.ndarray, references: np.ndarray
) -> RequestBatch:
    """Past requests, each seeing only events strictly before its time. Its stay is the day's latest event's."""
    midnights = times // DAY * DAY
    today = _latest(journeys.first_from(travellers, midnights), journeys.first_from(travellers, times), _EVENTS_TODAY)
    viewed, stays = _at(journeys.rows, today, -1), _at(journeys.stays, today[:, 0], np.nan)
    return requests_of(journeys, travellers, midnights, references, viewed, stays)


def _latest(starts: np.ndarray, stops: np.ndarray, most: int) -> np.ndarray:
    events = stops[:, None] - 1 - np.arange(most)
    return np.where(events >= starts[:, None], events, -1)


def _at(values: np.ndarray, events: np.ndarray, missing: float) -> np.ndarray:
    found = np.full(events.shape + values.shape[1:], missing, values.dtype)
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
