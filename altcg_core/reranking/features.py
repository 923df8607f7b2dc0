"""The network's inputs. Training, the study and the service all make them here."""

import numpy as np

from altcg_core.data.amenities import AmenitySets, amenity_jaccard
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.geo import squared_chord, surface_km
from altcg_core.reranking.profiles import PRICE, SLEEPS, Profiles
from altcg_core.reranking.request_log import TASK_BITS, TASKS
from altcg_core.reranking.requests import MOST_EARLIER, MOST_VIEWED, RequestBatch
from altcg_core.runtime.jit import kernel

NetworkInputs = dict[str, np.ndarray]

_COMPARISONS = 8
_VIEWED_WEIGHTS = (0.9 ** np.arange(MOST_VIEWED)).astype(np.float32)
_EARLIER_WEIGHTS = (0.95 ** np.arange(MOST_EARLIER)).astype(np.float32)
_TASK_OF_TYPE = np.vstack([TASK_BITS[:, None] == list(TASKS.values()), np.zeros(len(TASKS))]).astype(np.float32)
"""Its last row is for type -1, which is no event."""


def padded(lists: Candidates, values: np.ndarray, missing: float) -> np.ndarray:
    """A value for each pair as a matrix: a row for each list, filled up with `missing`."""
    filled = np.arange(lists.lengths.max(initial=1)) < lists.lengths[:, None]
    dense = np.full(filled.shape, missing, values.dtype)
    dense[filled] = values
    return dense


def inputs_of(profiles: Profiles, requests: RequestBatch, lists: Candidates) -> NetworkInputs:
    """The network's input arrays, for one list to each request.

    The scores of `lists` must be ranks in the stored list, from 0, and NaN for a listing that it lacks.
    """
    candidates, ranks = padded(lists, lists.rows, 0), padded(lists, lists.scores, np.nan)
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
        "pair": _pair_features(profiles, requests, candidates, lists.lengths, ranks, tasks),
    }


def _with_missing_flags(numbers: np.ndarray) -> np.ndarray:
    return np.hstack([numbers, np.isnan(numbers)])


def _pair_features(
    profiles: Profiles,
    requests: RequestBatch,
    candidates: np.ndarray,
    lengths: np.ndarray,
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
        sets = AmenitySets(profiles.amenity_sizes, profiles.amenity_bits, profiles.rare_offsets, profiles.rare)
        others = np.ascontiguousarray(others)
        return _similarities(
            candidates, lengths, others, weights, profiles.numbers, profiles.groups, profiles.points, sets
        )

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


@kernel
def _similarities(
    candidates: np.ndarray,
    lengths: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    numbers: np.ndarray,
    groups: np.ndarray,
    points: np.ndarray,
    sets: AmenitySets,
) -> np.ndarray:
    """How each candidate compares with its request's other listings, as weighted means over the known values."""
    means = np.zeros((len(candidates), candidates.shape[1], _COMPARISONS), np.float32)
    masses, overlap = np.empty(means.shape[1:], np.float32), np.empty(candidates.shape[1], np.float32)
    values = np.empty(_COMPARISONS, np.float32)
    for request in range(len(candidates)):
        rows, totals = candidates[request, : lengths[request]], means[request]
        masses[:] = 0
        for other, weight in zip(others[request], weights):  # noqa: B905 (Numba's zip has no `strict`)
            if other < 0:
                break
            amenity_jaccard(sets, other, rows, overlap)
            for i, row in enumerate(rows):
                values[0] = numbers[row, PRICE] - numbers[other, PRICE]
                values[1] = abs(values[0])
                values[2] = abs(numbers[row, SLEEPS] - numbers[other, SLEEPS])
                values[3] = 3 / (1 + surface_km(squared_chord(points, row, other)))
                values[4] = 3 * overlap[i]
                for j in range(3):
                    mine, theirs = groups[row, j], groups[other, j]
                    values[5 + j] = np.nan if min(mine, theirs) < 0 else mine == theirs
                for j in range(_COMPARISONS):
                    if not np.isnan(values[j]):
                        totals[i, j] += weight * values[j]
                        masses[i, j] += weight
        totals /= masses
    return means
