"""The closest listings. The score is 1 / (1 + km)."""

import numpy as np
from numba import int64, uint32, uint64

from altcg_core.candidates import Candidates
from altcg_core.components import Work
from altcg_core.data.catalog import PLACE_LEVELS
from altcg_core.gate import Gate, admit
from altcg_core.geo import EARTH_KM, squared_chord, to_km
from altcg_core.jit import inner_kernel, kernel
from altcg_core.regions import Region
from altcg_core.scratch import own_workspace
from altcg_core.selection import Output, Workspace, keep_best, output
from altcg_core.sources.base import Source
from altcg_core.sources.popular import PopularityRanking

_RUN, _SPARE, _WIDER = 64, 1.06, 1.1
_SLACK = 1e-7  # About 60 cm: listings that tie once rounded must all be seen.


class Nearest(Source):
    """The closest listings; without coordinates, the most popular of the same neighborhood, city, region, country."""

    name = "nearest"

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        self._by_place = None if work.view.catalog.located.all() else PopularityRanking(work.view, PLACE_LEVELS)

    def retrieve(self, references: np.ndarray, gate: Gate, k: int) -> Candidates:
        return self.view.regions.each(references, gate.radius_km, lambda region: self._lists(region, gate, k))

    def _lists(self, region: Region, gate: Gate, k: int) -> Candidates:
        if self._by_place and not region.located:
            return self._by_place.lists(region, gate, k)
        k, size = min(k, len(region.reach)), len(region.references)
        out, space = output(size, size * k), own_workspace(len(region.reach))
        _nearest(region.references, region.reach, gate, k, space, out)
        return Candidates.of(region.references, out)


@kernel
def _nearest(references: np.ndarray, reach: np.ndarray, gate: Gate, k: int, space: Workspace, out: Output) -> None:
    """Looks within a circle a little wider than the last listing's, and widens it until the top k must lie inside."""
    rows, scores, points = space.rows, space.scores, gate.points
    lows, highs = _boxes(points, reach)
    radius = widest = np.sqrt(gate.max_squared_chord)
    for index, reference in enumerate(references):
        while True:
            count = _within(
                points, reference, reach, lows, highs, radius * 1.0001 + _SLACK if radius < widest else np.inf, rows
            )
            count, inside = admit(gate, reference, space, np.int64(0), count), 0
            for i in range(count):
                scores[i] = squared_chord(points, uint32(reference), uint32(rows[i]))
            to_km(scores[:count])
            edge = np.float32(1 / (1 + EARTH_KM * radius))
            for i in range(count):
                scores[i] = np.float32(0) if np.isnan(scores[i]) else np.float32(1) / (np.float32(1) + scores[i])
                inside += scores[i] > edge
            if inside >= k or radius >= widest:
                break
            radius = min(radius * max(_WIDER, np.sqrt(_SPARE * k / (inside + k / 8))) + _SLACK, widest)
        keep_best(space, count, k, out, index)
        if inside >= k:
            farthest = np.sqrt(squared_chord(points, reference, out.rows[out.offsets[index + 1] - 1]))
            radius = min(farthest * _SPARE + _SLACK, widest)


@kernel(inline="always")
def _boxes(points: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of each run of the reach, axis by axis. Rows follow a map curve, so a run is a small patch."""
    runs = -(-len(reach) // _RUN)
    lows, highs = np.full((3, runs), np.inf), np.full((3, runs), -np.inf)
    for at, row in enumerate(reach):
        for axis in range(3):
            if points[row, axis] < lows[axis, at // _RUN]:
                lows[axis, at // _RUN] = points[row, axis]
            if points[row, axis] > highs[axis, at // _RUN]:
                highs[axis, at // _RUN] = points[row, axis]
    return lows, highs


@inner_kernel
def _within(
    points: np.ndarray,
    reference: int,
    reach: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    radius: float,
    found: np.ndarray,
) -> int:
    """With an infinite radius, listings without coordinates are found too."""
    count, limit = uint64(0), radius * radius
    for run in range(lows.shape[1]):
        gap = 0.0
        for axis in range(3):
            own = points[reference, axis]
            gap += max(lows[axis, run] - own, own - highs[axis, run], 0.0) ** 2
        if gap <= limit:
            for row in reach[run * _RUN : (run + 1) * _RUN]:
                found[count] = row
                count += uint64((squared_chord(points, uint32(reference), uint32(row)) <= limit) | (limit == np.inf))
    return int(int64(count))
