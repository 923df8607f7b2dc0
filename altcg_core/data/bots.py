"""Tells which user ids of one window are not one traveller: bots, and ids that many visitors share.

Each is judged against the other users of that window alone, so nothing after a cutoff plays a part.
"""

import numpy as np

from altcg_core.lists.sparse import offsets_of
from altcg_core.runtime.jit import kernel

MOST_LISTINGS = 1000
"""A user who opens more listings than this in a window is a bot, whatever the others do."""
DAY = 86_400_000_000
"""In microseconds."""

_FEWEST_PEERS = 5
# A keen traveller is one whose reach, the number of distinct listings opened, only a tenth of users exceed.
_KEEN, _TIMES_KEEN, _LEAST_REACH = 0.9, 5, 50
_SHARE_OF_CATALOG, _NEARLY_ALL = 0.2, 0.8
_LISTINGS_IN_A_DAY = 250
_HURRIED_STEP, _TIMES_FASTER = 4_000_000, 4
_SAMPLED_STEPS = 1_000_000
_LEAST_SESSIONS, _SHARE_OF_SESSIONS, _TIMES_BUSIER = 50, 0.05, 10


def shared_ids(users: np.ndarray, sessions: np.ndarray) -> np.ndarray:
    """The users who have a large share of all sessions, as a placeholder of unknown spelling does.

    Both arrays hold numbers that rise with each other.
    """
    counts = np.bincount(users[np.flatnonzero(np.diff(sessions, prepend=-1))])
    busy = counts >= max(_LEAST_SESSIONS, _SHARE_OF_SESSIONS * counts.sum())
    if not busy.any() or len(others := counts[~busy & (counts > 0)]) < _FEWEST_PEERS:
        return np.empty(0, np.int64)
    return np.flatnonzero(busy & (counts >= _TIMES_BUSIER * np.quantile(others, 0.99)))


def find_bots(users: np.ndarray, listings: np.ndarray, times: np.ndarray, catalog_size: int) -> np.ndarray:
    """For each user number, whether it is a bot. `users` rises, and `times` are microseconds.

    A bot reaches several times as many listings as a keen traveller, and also opens a fifth of the catalog, or
    hundreds of listings in a day, or goes from one to the next faster than people can read.
    """
    offsets = offsets_of(np.bincount(users))
    reach = _reach(offsets, listings, int(listings.max(initial=0)) + 1)
    is_bot = reach > MOST_LISTINGS
    if np.count_nonzero(reach) < _FEWEST_PEERS or reach.max() < _LEAST_REACH:
        return is_bot
    keen = np.quantile(reach[reach > 0], _KEEN, method="lower")
    is_bot |= reach >= max(_LEAST_REACH, 2 * keen, _NEARLY_ALL * catalog_size)  # A small catalog caps a bot's reach.
    is_suspect = reach >= max(_LEAST_REACH, _TIMES_KEEN * keen)
    is_bot |= is_suspect & (reach >= _SHARE_OF_CATALOG * catalog_size)
    suspects = np.flatnonzero(is_suspect & ~is_bot)
    if len(suspects):
        busiest_day, step = _pace(offsets, listings, times, suspects, int(listings.max()) + 1)
        # Where times are only dates, everyone's steps take no time, and they show nothing.
        is_hurried = (step <= _HURRIED_STEP) & (_TIMES_FASTER * step < _usual_step(users, listings, times, is_suspect))
        is_bot[suspects] = is_hurried | (busiest_day >= _LISTINGS_IN_A_DAY)
    return is_bot


def _usual_step(users: np.ndarray, listings: np.ndarray, times: np.ndarray, is_suspect: np.ndarray) -> float:
    """How long the other users take for the quickest quarter of their steps from one listing to another."""
    at = np.arange(1, len(users), -(-len(users) // _SAMPLED_STEPS))
    at = at[(users[at] == users[at - 1]) & (listings[at] != listings[at - 1]) & ~is_suspect[users[at]]]
    return float(np.quantile(np.abs(times[at] - times[at - 1]), 0.25)) if len(at) else np.inf


@kernel
def _reach(offsets: np.ndarray, listings: np.ndarray, size: int) -> np.ndarray:
    reach, last_seen_by = np.zeros(len(offsets) - 1, np.int32), np.full(size, -1, np.int32)
    for user in range(len(reach)):
        for listing in listings[offsets[user] : offsets[user + 1]]:
            reach[user] += last_seen_by[listing] != user
            last_seen_by[listing] = user
    return reach


@kernel
def _pace(
    offsets: np.ndarray, listings: np.ndarray, times: np.ndarray, users: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each of these users, the most listings in a day, and the median time before a listing new to that day."""
    busiest_day, step = np.zeros(len(users), np.int64), np.zeros(len(users))
    last_seen_on, visit = np.full(size, -1), -1
    for place, user in enumerate(users):
        order = offsets[user] + np.argsort(times[offsets[user] : offsets[user + 1]], kind="mergesort")
        steps, count, in_day, last = np.empty(len(order)), 0, 0, -1
        for event in order:
            if last < 0 or times[event] // DAY != times[last] // DAY:
                visit, in_day = visit + 1, 0
            if last_seen_on[listings[event]] != visit:
                last_seen_on[listings[event]], in_day = visit, in_day + 1
                busiest_day[place] = max(busiest_day[place], in_day)
                if last >= 0:
                    steps[count], count = times[event] - times[last], count + 1
            last = event
        step[place] = np.median(steps[:count])
    return busiest_day, step
