"""How a candidate's price, size, place and amenities compare with those of listings that the traveller has seen."""

import numpy as np

from altcg_core.data.amenities import AmenitySets, amenity_jaccard
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.geo import squared_chord, surface_km
from altcg_core.reranking.profiles import PRICE, SLEEPS, Profiles
from altcg_core.runtime.jit import kernel

COMPARISONS = ("price_gap", "price_distance", "size_distance", "nearness", "amenities", "type", "neighborhood", "city")
_COUNT = len(COMPARISONS)


def likeness(profiles: Profiles, lists: Candidates, others: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Pairs by `COMPARISONS`: weighted means over each request's row of `others`, and NaN where none is known."""
    sets = AmenitySets(profiles.amenity_sizes, profiles.amenity_bits, profiles.rare_offsets, profiles.rare)
    known = profiles.numbers, profiles.groups, profiles.points, sets
    return _compare(lists.offsets, lists.rows, np.ascontiguousarray(others), weights.astype(np.float32), *known)


@kernel
def _compare(
    offsets: np.ndarray,
    candidates: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    numbers: np.ndarray,
    groups: np.ndarray,
    points: np.ndarray,
    sets: AmenitySets,
) -> np.ndarray:
    totals, masses = np.zeros((len(candidates), _COUNT), np.float32), np.zeros((len(candidates), _COUNT), np.float32)
    overlap, values = np.empty(len(candidates), np.float32), np.empty(_COUNT, np.float32)
    for request in range(len(others)):
        first, rows = offsets[request], candidates[offsets[request] : offsets[request + 1]]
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
                for j in range(_COUNT):
                    if not np.isnan(values[j]):
                        totals[first + i, j] += weight * values[j]
                        masses[first + i, j] += weight
    return totals / masses
