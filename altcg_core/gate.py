"""The hard rules as kernels apply them, before a list is cut."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from altcg_core.geo import squared_chord
from altcg_core.jit import kernel
from altcg_core.selection import Workspace


class Gate(NamedTuple):
    radius_km: float
    max_squared_chord: float
    points: np.ndarray
    any_located: bool
    markets: np.ndarray
    cities: np.ndarray
    eligible: np.ndarray
    """The listings that may be shown at all."""
    sleeps: np.ndarray
    min_capacity_ratio: float
    max_capacity_ratio: float


@kernel
def admit(gate: Gate, reference: int, space: Workspace, start: int, stop: int) -> int:
    """Drop the workspace's candidates in `[start, stop)` that this reference may not list. Returns the new stop."""
    rows, scores, points, eligible, sleeps = space.rows, space.scores, gate.points, gate.eligible, gate.sleeps
    markets, cities, limit, own = gate.markets, gate.cities, gate.max_squared_chord, uint32(reference)
    # Comparisons with NaN are false, so a missing capacity fails nothing.
    fewest, most = sleeps[own] * gate.min_capacity_ratio, sleeps[own] * gate.max_capacity_ratio
    sized, located, kept = not (np.isnan(fewest) and np.isnan(most)), not np.isnan(points[own, 0]), uint64(start)
    for i in range(uint64(start), uint64(stop)):
        row = uint32(rows[i])
        squared = squared_chord(points, own, row)
        passes = squared <= limit
        if np.isnan(squared):
            unlocated = row if located else own
            if markets[unlocated] >= 0:
                passes = markets[own] == markets[row]
            else:
                passes = not gate.any_located or (cities[unlocated] >= 0 and cities[own] == cities[row])
        if sized:
            passes &= not ((sleeps[row] < fewest) | (sleeps[row] > most))
        rows[kept], scores[kept] = row, scores[i]
        kept += uint64(passes & eligible[row] & (row != own))
    return int64(kept)
