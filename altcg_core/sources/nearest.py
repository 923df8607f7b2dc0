"""The closest listings. The score is 1 / (1 + km)."""

import numpy as np
from numba import int64, uint32, uint64

from altcg_core.components import FoldContext
from altcg_core.data.catalog import PLACE_LEVELS
from altcg_core.data.regions import Region
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.geo import EARTH_KM, squared_chord, to_km
from altcg_core.lists.scratch import own_workspace
from altcg_core.lists.selection import OutputBuffer, Workspace, keep_best, output_buffer
from altcg_core.rules.filter import RuleFilter, admit
from altcg_core.runtime.jit import inner_kernel, kernel
from altcg_core.sources.base import Source
from altcg_core.sources.popular import PopularityRanking

_RUN, _KINDS, _SPARE, _WIDER = 64, 251, 1.06, 1.1
_SLACK = 1e-7  # About 60 cm: listings that tie once rounded must all be seen.


class Nearest(Source):
    """The closest listings; without coordinates, the most popular of the same neighborhood, city, region, country."""

    name = "nearest"

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        self._by_place = None if context.view.catalog.located.all() else PopularityRanking(context.view, PLACE_LEVELS)

    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        return self.view.regions.each(
            references, rule_filter.radius_km, lambda region: self._lists(region, rule_filter, k)
        )

    def _lists(self, region: Region, rule_filter: RuleFilter, k: int) -> Candidates:
        if self._by_place and not region.located:
            return self._by_place.lists(region, rule_filter, k)
        k, size = min(k, len(region.reach)), len(region.references)
        out, space = output_buffer(size, size * k), own_workspace(len(region.reach))
        _nearest(region.references, region.reach, rule_filter, k, space, out)
        return Candidates.of(region.references, out)


@kernel
def _nearest(
    references: np.ndarray, reach: np.ndarray, rule_filter: RuleFilter, k: int, space: Workspace, out: OutputBuffer
) -> None:
    """Looks within a circle a little wider than the last listing's, and widens it until the top k must lie inside.

    Where only homes that fit are wanted, the last listing is the last of the same kind: rare kinds need wide circles.
    """
    rows, scores, points = space.rows, space.scores, rule_filter.points
    lows, highs = _boxes(points, reach)
    widest, traits = np.sqrt(rule_filter.max_squared_chord), rule_filter.fit_traits
    radius, radius_of_kind = widest / 16, np.zeros(_KINDS)
    for index, reference in enumerate(references):
        kind = 0
        for trait in range(traits.shape[1] if len(traits) else 0):
            kind = (17 * kind + (int(traits[reference, trait]) if traits[reference, trait] > 0 else 0)) % _KINDS
        radius = radius_of_kind[kind] or radius
        while True:
            count = _within(
                points, reference, reach, lows, highs, radius * 1.0001 + _SLACK if radius < widest else np.inf, rows
            )
            count, inside = admit(rule_filter, reference, space, np.int64(0), count), 0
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
        radius_of_kind[kind] = radius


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
