"""The *signals* of a request and a candidate: named numbers that say how well the two go together."""

import numpy as np

from altcg_core.data.events import DAY
from altcg_core.data.schema import EventType
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.scratch import zeros
from altcg_core.reranking.journeys import Journeys
from altcg_core.reranking.knowledge import Knowledge, ListTable
from altcg_core.reranking.likeness import COMPARISONS, likeness
from altcg_core.reranking.profiles import AUDIENCE, PROPERTIES
from altcg_core.reranking.requests import RequestBatch
from altcg_core.reranking.stays import stay_signals
from altcg_core.reranking.visits import visit_signals
from altcg_core.runtime.jit import kernel

Signals = dict[str, np.ndarray]

RANK = "stored_rank"
"""A candidate's place in the reference's stored list, from 0."""
_OF_LISTS = (
    RANK,
    "stored_gap",
    "stored_share",
    "session_share",
    "session_log_share",
    "viewed_rank",
    "viewed_best_rank",
)
_OF_HISTORY = ("own_visits", "own_latest_visits", "own_freshness", "own_steps_with_reference", "own_bookings")
_MOST_OWN_EVENTS, _MOST_COMPARED = 300, 6
_FURTHEST_GAP, _DEEPEST_RANK = 10, 330
_BOOKING = int(EventType.BOOKING)


def signals_of(known: Knowledge, requests: RequestBatch, lists: Candidates) -> Signals:
    """Each signal's value for each pair of `lists`, which hold one list for each request.

    A pair's values do not depend on the rest of its list. Those named `reference_...` describe the request alone.
    """
    sessions, profiles = np.column_stack([requests.references, requests.viewed]), known.profiles
    pairs = lists.offsets, lists.rows, zeros(len(profiles.numbers), np.int64)
    of_history = _from_history(known.journeys, known.cutoff, requests.references, requests.history, *pairs)
    seen = known.lists.read(np.unique(sessions[sessions >= 0]))
    stored = ListTable(seen.offsets, seen.rows, seen.scores, seen.tags)
    numbered = np.where(sessions >= 0, np.searchsorted(seen.references, sessions), -1)
    signals = dict(zip(_OF_LISTS, _from_lists(stored, numbered, *pairs), strict=True))
    signals |= dict(zip(_OF_HISTORY, of_history, strict=True))
    signals |= visit_signals(known.visits, known.journeys, sessions, requests.history, lists)
    signals |= stay_signals(known.stays, requests.stays, lists)
    for name, others, decay in (
        ("pair", sessions[:, :1], 1.0),
        ("viewed", requests.viewed, 0.8),
        ("earlier", requests.earlier, 0.95),
    ):
        compared = likeness(profiles, lists, others[:, :_MOST_COMPARED], decay ** np.arange(_MOST_COMPARED))
        signals |= {f"{name}_{what}": values for what, values in zip(COMPARISONS, compared.T, strict=True)}

    numbers, visits = profiles.numbers[lists.rows], known.visits.offsets
    signals |= {f"candidate_{name}": numbers[:, column] for name, column in PROPERTIES.items()}
    signals["audience_gap"] = numbers[:, AUDIENCE] - lists.each(profiles.numbers[requests.references, AUDIENCE])
    of_requests = {
        "reference_viewed": (requests.viewed >= 0).sum(axis=1),
        "reference_history": requests.history[:, 1] - requests.history[:, 0],
        "reference_visits": visits[requests.references + 1] - visits[requests.references],
    }
    return signals | {name: lists.each(values.astype(np.float32)) for name, values in of_requests.items()}


@kernel
def _from_lists(
    stored: ListTable, sessions: np.ndarray, offsets: np.ndarray, candidates: np.ndarray, pair_of: np.ndarray
) -> np.ndarray:
    """A candidate's standing in the stored lists of the session. A *share* is its softmax in a list."""
    found = np.zeros((len(_OF_LISTS), len(candidates)), np.float32)
    found[:2] = np.nan
    for request in range(len(sessions)):
        first, stop, mass = offsets[request], offsets[request + 1], 0.0
        for pair in range(first, stop):
            pair_of[candidates[pair]] = pair + 1
        for age, listing in enumerate(sessions[request]):
            if listing < 0 or first == stop or stored.offsets[listing] == stored.offsets[listing + 1]:
                continue
            start, end = stored.offsets[listing], stored.offsets[listing + 1]
            odds = np.exp(stored.scores[start:end] - stored.scores[start])
            weight, total = 0.75**age, odds.sum()
            mass += weight
            for rank in range(end - start):
                pair = pair_of[stored.rows[start + rank]] - 1
                if pair < 0:
                    continue
                share = odds[rank] / total
                found[3, pair] += weight * share
                found[4, pair] += weight * np.log(np.float32(1 + 2_000 * share))
                if age:
                    height = np.log(np.float32(1 + _DEEPEST_RANK / (rank + 1.5)))
                    found[5, pair] += weight * height
                    found[6, pair] = max(found[6, pair], height)
                else:
                    found[0, pair], found[2, pair] = rank, share
                    found[1, pair] = min(stored.scores[start] - stored.scores[start + rank], _FURTHEST_GAP)
        for pair in range(first, stop):
            pair_of[candidates[pair]] = 0
            for column in range(3, 6):
                found[column, pair] /= mass
    return found


@kernel
def _from_history(
    journeys: Journeys,
    cutoff: int,
    references: np.ndarray,
    history: np.ndarray,
    offsets: np.ndarray,
    candidates: np.ndarray,
    pair_of: np.ndarray,
) -> np.ndarray:
    """What the traveller did with each candidate before the cutoff."""
    found, rows = np.zeros((len(_OF_HISTORY), len(candidates)), np.float32), journeys.rows
    for request, reference in enumerate(references):
        start, stop = history[request, 0], history[request, 1]
        for pair in range(offsets[request], offsets[request + 1]):
            pair_of[candidates[pair]] = pair + 1
        for event in range(max(start, stop - _MOST_OWN_EVENTS), stop):
            pair = pair_of[rows[event]] - 1
            if pair >= 0:
                found[0, pair] += 1
                found[1, pair] += 0.95 ** (stop - event)
                found[2, pair] = 1 / (1 + (cutoff - journeys.times[event]) / (7 * DAY))
                found[3, pair] += (
                    rows[max(event - 1, start)] == reference or rows[min(event + 1, stop - 1)] == reference
                )
                found[4, pair] += journeys.types[event] == _BOOKING
        for pair in range(offsets[request], offsets[request + 1]):
            pair_of[candidates[pair]] = 0
    return found
