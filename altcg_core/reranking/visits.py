"""What other travellers opened around their own visits to the listings of a session."""

from typing import NamedTuple

import numpy as np

from altcg_core.data.events import DAY
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.scratch import zeros
from altcg_core.lists.sparse import group_by, offsets_of, spans
from altcg_core.reranking.journeys import Journeys
from altcg_core.runtime.jit import kernel

MOST_VISITS, REACH = 200, 10
"""How many of a listing's latest visits are kept, and how many events on either side of each are read."""
_SESSION_LISTINGS = 8
SIGNALS = (
    "opened_next",
    "opened_after",
    "opened_before",
    "opened_around",
    "opened_after_session",
    "opened_before_session",
    "opened_around_session",
    "opened_by_neighbours",
)


class Visits(NamedTuple):
    """Each listing's latest events: those of row `i` are `events[offsets[i]:offsets[i + 1]]`, in the journeys."""

    offsets: np.ndarray
    events: np.ndarray
    reach: np.ndarray
    """For each, how many events before it and after it belong to the same traveller, up to `REACH`."""

    @classmethod
    def of(cls, journeys: Journeys, listings: int) -> "Visits":
        by_time = np.argsort(journeys.times, kind="stable")
        by_listing = group_by(journeys.rows[by_time], listings)
        counts = np.minimum(by_listing.degrees(), MOST_VISITS)
        events = by_time[by_listing.targets[spans(by_listing.offsets[1:] - counts, counts)]]
        travellers = np.repeat(np.arange(len(journeys.keys), dtype=np.int32), np.diff(journeys.offsets))[events]
        reach = np.column_stack([events - journeys.offsets[travellers], journeys.offsets[travellers + 1] - events - 1])
        return cls(offsets_of(counts), events.astype(np.int32), reach.clip(max=REACH).astype(np.uint8))

    @classmethod
    def of_nobody(cls, listings: int) -> "Visits":
        return cls(np.zeros(listings + 1, np.int64), np.empty(0, np.int32), np.empty((0, 2), np.uint8))


def visit_signals(
    visits: Visits, journeys: Journeys, sessions: np.ndarray, history: np.ndarray, lists: Candidates
) -> dict[str, np.ndarray]:
    """How often each candidate was opened near a visit to the reference, and to the session's other listings.

    Each row of `sessions` is a reference and then the viewed listings. The events in `history` are the traveller's own,
    and do not count. A *neighbour* is a visit near which more of the session was opened, as in session-based kNN.
    """
    found, size = np.zeros((len(SIGNALS), len(lists.rows)), np.float32), len(visits.offsets) - 1
    scratch = zeros(size, np.int64), zeros(size, np.float32)
    _count(visits, journeys.rows, journeys.times, sessions, history, lists.offsets, lists.rows, *scratch, found)
    return dict(zip(SIGNALS, found, strict=True))


@kernel
def _count(
    visits: Visits,
    rows: np.ndarray,
    times: np.ndarray,
    sessions: np.ndarray,
    history: np.ndarray,
    offsets: np.ndarray,
    candidates: np.ndarray,
    pair_of: np.ndarray,
    weight_of: np.ndarray,
    found: np.ndarray,
) -> None:
    for request in range(len(sessions)):
        first, stop, session = offsets[request], offsets[request + 1], sessions[request]
        if first == stop:
            continue
        count = (session >= 0).sum()
        for pair in range(first, stop):
            pair_of[candidates[pair]] = pair + 1
        for age in range(count):
            weight_of[session[age]] = 0.8**age
        for age in range(min(count, _SESSION_LISTINGS)):
            listing = session[age]
            share = 1 / (3 + visits.offsets[listing + 1] - visits.offsets[listing])
            weight, column = share * 0.7 ** max(age - 1, 0), 4 if age else 1
            for visit in range(visits.offsets[listing], visits.offsets[listing + 1]):
                event = np.int64(visits.events[visit])
                if history[request, 0] <= event < history[request, 1]:
                    continue
                before, after, overlap = np.int64(visits.reach[visit, 0]), np.int64(visits.reach[visit, 1]), 0.0
                for other in range(event - before, event + after + 1):
                    overlap += weight_of[rows[other]] * (rows[other] != listing and rows[other] != rows[other - 1])
                kinship = share * weight_of[listing] * overlap / np.sqrt(1 + before + after)
                for side in range(2):
                    direction, moves = 1 - 2 * side, 0
                    for distance in range(1, 1 + (before if side else after)):
                        near = event + direction * distance
                        if rows[near] == listing and not side:  # That later visit counts what follows it.
                            break
                        if rows[near] == rows[near - direction] or weight_of[rows[near]]:
                            continue
                        moves, pair = moves + 1, pair_of[rows[near]] - 1
                        if pair >= 0:
                            soon = weight / (1 + 8 * abs(times[near] - times[event]) / DAY)
                            found[0, pair] += soon * (age + side == 0 and moves == 1)
                            found[column + side, pair] += soon / moves
                            found[column + 2, pair] += weight
                            found[7, pair] += kinship
        for pair in range(first, stop):
            pair_of[candidates[pair]] = 0
        for age in range(count):
            weight_of[session[age]] = 0
