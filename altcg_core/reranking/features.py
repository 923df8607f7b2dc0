"""The network's inputs. Training, the study and the service all make them here.

Stored networks read these columns by position, so their order and meaning must stay. Signals follow them, by name.
"""

from collections.abc import Sequence

import numpy as np

from altcg_core.data.schema import EventType
from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.columns import as_matrix
from altcg_core.reranking.likeness import likeness
from altcg_core.reranking.profiles import SLEEPS, Profiles
from altcg_core.reranking.requests import MOST_EARLIER, MOST_VIEWED, RequestBatch
from altcg_core.reranking.signals import RANK, Signals

NetworkInputs = dict[str, np.ndarray]

TASKS = {"click": 1, "funnel": 2, "booking": 4, "cancellation": 8}
"""The network's tasks, in the order of the funnel. A label is a set of these bits."""
_TASKS_BY_TYPE = {
    EventType.VIEW: "click",
    EventType.CLICK: "click",
    EventType.AVAILABILITY_CHECK: "funnel",
    EventType.PAYMENT: "funnel",
    EventType.BOOKING: "booking",
    EventType.CANCELLATION: "cancellation",
}
TASK_BITS = np.array([TASKS[_TASKS_BY_TYPE[kind]] for kind in EventType], np.uint8)
_VIEWED_WEIGHTS = (0.9 ** np.arange(MOST_VIEWED)).astype(np.float32)
_EARLIER_WEIGHTS = (0.95 ** np.arange(MOST_EARLIER)).astype(np.float32)
_TASK_OF_TYPE = np.vstack([TASK_BITS[:, None] == list(TASKS.values()), np.zeros(len(TASKS))]).astype(np.float32)
"""Its last row is for type -1, which is no event."""


def padded(lists: Candidates, values: np.ndarray, missing: float) -> np.ndarray:
    """The values of each pair as an array with a row for each list, filled up with `missing`."""
    filled = np.arange(lists.lengths.max(initial=1)) < lists.lengths[:, None]
    dense = np.full(filled.shape + values.shape[1:], missing, values.dtype)
    dense[filled] = values
    return dense


def inputs_of(
    profiles: Profiles, requests: RequestBatch, lists: Candidates, signals: Signals, names: Sequence[str]
) -> NetworkInputs:
    """The input arrays of a network that reads the signals `names`, for one list to each request."""
    candidates, ranks = padded(lists, lists.rows, 0), padded(lists, signals[RANK], np.nan)
    named = as_matrix(signals.items(), names, len(lists.rows)).T
    named = padded(lists, np.sign(named) * np.log1p(100 * abs(named)), np.nan)  # Many are small shares.
    reference, stays = requests.references[:, None], requests.stays
    tasks = _TASK_OF_TYPE[requests.earlier_types]
    opened = np.hstack([(requests.viewed >= 0) * _VIEWED_WEIGHTS, tasks[..., 0] * _EARLIER_WEIGHTS])
    booked = np.hstack([np.zeros_like(requests.viewed, np.float32), tasks[..., 1] + 2 * tasks[..., 2]])
    history = np.hstack([requests.viewed, requests.earlier])

    # Each listing is described, and later encoded, once however often it occurs.
    everyone = np.hstack([reference, history, candidates]).clip(0)
    rows, index = np.unique(everyone, return_inverse=True)
    index = index.reshape(everyone.shape)
    counts = np.column_stack([(requests.viewed >= 0).sum(axis=1, dtype=np.float32), tasks.sum(axis=1)])
    return {
        "listing": _with_missing_flags(profiles.numbers[rows]),
        "categories": profiles.categories[rows].astype(np.int64),
        "amenities": np.unpackbits(profiles.amenity_bits[rows].view(np.uint8), axis=1).astype(np.float32),
        "reference": index[:, 0],
        "has_reference": (reference >= 0).astype(np.float32),
        "history": index[:, 1 : 1 + history.shape[1]],
        "history_weights": np.stack([w / w.sum(axis=1, keepdims=True).clip(1) for w in (opened, booked)], axis=1),
        "candidates": index[:, 1 + history.shape[1] :],
        "user": np.hstack([np.log1p(counts), 1 / (1 + requests.earlier_days[:, :1])]),
        "search": _with_missing_flags(np.log1p(stays.clip(0))),
        "pair": np.concatenate([_pair_features(profiles, requests, lists, candidates, ranks, tasks), named], axis=2),
    }


def _with_missing_flags(numbers: np.ndarray) -> np.ndarray:
    return np.hstack([numbers, np.isnan(numbers)])


def _pair_features(
    profiles: Profiles,
    requests: RequestBatch,
    lists: Candidates,
    candidates: np.ndarray,
    ranks: np.ndarray,
    tasks: np.ndarray,
) -> np.ndarray:
    """The features of each request and candidate. The first is the log of the stored rank, the network's start."""
    reference = requests.references[:, None]
    spare_beds = profiles.numbers[candidates, SLEEPS] - np.log1p(requests.stays[:, :1].clip(0))
    plain = [np.log1p(ranks), 1 / (1 + ranks), np.isnan(ranks), candidates == reference, spare_beds]

    def touches(others: np.ndarray, values: np.ndarray) -> np.ndarray:
        return (candidates[:, :, None] == others[:, None, :]).astype(np.float32) @ values

    def similarities(others: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return padded(lists, likeness(profiles, lists, others, weights), np.nan)

    just_viewed = np.column_stack([np.ones(MOST_VIEWED), 1 / np.arange(1, MOST_VIEWED + 1)]).astype(np.float32)
    freshness = 1 / (1 + requests.earlier_days[..., None] / 7)
    parts = [
        np.stack(plain, axis=2),
        touches(requests.viewed, just_viewed),
        np.log1p(touches(requests.earlier, np.concatenate([tasks, tasks[..., :2] * freshness], axis=2))),
        similarities(reference, np.ones(1, np.float32)),
        similarities(requests.viewed, _VIEWED_WEIGHTS),
        similarities(requests.earlier, _EARLIER_WEIGHTS),
    ]
    return np.concatenate(parts, axis=2)
