"""Keeping a share of each list for new and long-tail listings."""

import numpy as np

from altcg_core.data.view import AsOfView
from altcg_core.lists.candidates import Candidates
from altcg_core.runtime.jit import kernel

TAIL_EVENTS, NEW_DAYS = 5, 30


def in_tail(view: AsOfView) -> np.ndarray:
    """Listings with at most 5 events in the training window, or listed in the last 30 days."""
    return (view.event_counts <= TAIL_EVENTS) | (view.catalog.number("age_days") < NEW_DAYS)


def reserve(lists: Candidates, tail: np.ndarray, share: float) -> Candidates:
    """Move the best tail listings up just far enough that every top n holds `floor(share * n)`, while any are left."""
    return lists.reorder(_reserve(lists.offsets, tail[lists.rows], share)).with_scores(lists.scores)


@kernel
def _reserve(offsets: np.ndarray, tail: np.ndarray, share: float) -> np.ndarray:
    order = np.empty(len(tail), np.int64)
    for index in range(len(offsets) - 1):
        start, stop = offsets[index], offsets[index + 1]
        next_tail, next_other, placed = start, start, 0
        for place in range(start, stop):
            while next_tail < stop and not tail[next_tail]:
                next_tail += 1
            while next_other < stop and tail[next_other]:
                next_other += 1
            owed = placed + 1 <= share * (place - start + 1) + 1e-9
            if next_tail < next_other or (owed and next_tail < stop):
                order[place], next_tail, placed = next_tail, next_tail + 1, placed + 1
            else:
                order[place], next_other = next_other, next_other + 1
    return order
