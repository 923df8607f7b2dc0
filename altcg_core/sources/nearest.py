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
from altcg_core.rules.fit import is_misfit
from altcg_core.rules.narrowing import scanned
from altcg_core.runtime.jit import inner_kernel, kernel
from altcg_core.sources.base import Source
from altcg_core.sources.popular import PopularityRanking

_RUN, _SPARE, _WIDER = 64, 1.06, 1.1
_SLACK = 1e-7  # About 60 cm: listings that tie once rounded must all be seen.


class Nearest(Source):
    """The closest listings; without coordinates, the most popular of the same neighborhood, city, region, country."""

    name = "nearest"

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        self._by_place = None if context.view.catalog.located.all() else PopularityRanking(context.view, PLACE_LEVELS)

    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        return scanned(self.view.regions, references, rule_filter, k, self._lists)

    def _lists(self, region: Region, rule_filter: RuleFilter, k: int) -> Candidates:
        if self._by_place and not region.located:
            return self._by_place.lists(region, rule_filter, k)
        k, size = min(k, len(region.reach)), len(region.references)
        out, space = output_buffer(size, size * k), own_workspace(len(region.reach))
        traits = rule_filter.fit_traits
        by_kind = np.lexsort(traits[region.references].T) if len(traits) else np.arange(size)
        _nearest(region.references[by_kind], region.reach, rule_filter, k, space, out)
        lists = Candidates.of(region.references[by_kind], out)
        return lists.take(np.argsort(by_kind)) if len(traits) else lists


@kernel
def _nearest(
    references: np.ndarray,
    whole_reach: np.ndarray,
    rule_filter: RuleFilter,
    k: int,
    space: Workspace,
    out: OutputBuffer,
) -> None:
    """Looks within a circle a little wider than the last listing's, and widens it until the top k must lie inside.

    Where only homes that fit are wanted, references of one kind should come together: they share a smaller reach.
    """
    rows, scores, points, traits = space.rows, space.scores, rule_filter.points, rule_filter.fit_traits
    widest = np.sqrt(rule_filter.max_squared_chord)
    reach, radius = whole_reach[:0], widest / 16
    lows, highs = _boxes(points, reach)
    for index, reference in enumerate(references):
        if index == 0 or (len(traits) and _differ(traits[reference], traits[references[index - 1]])):
            reach = _fitting(traits, reference, whole_reach) if len(traits) else whole_reach
            lows, highs = _boxes(points, reach)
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


@kernel(inline="always")
def _differ(traits: np.ndarray, others: np.ndarray) -> bool:
    differ = False
    for i in range(len(traits)):
        differ |= traits[i] != others[i] and not (np.isnan(traits[i]) and np.isnan(others[i]))
    return differ


@kernel(inline="always")
def _fitting(traits: np.ndarray, reference: int, reach: np.ndarray) -> np.ndarray:
    fitting, count = np.empty_like(reach), uint64(0)
    for row in reach:
        fitting[count] = row
        count += uint64(not is_misfit(traits, uint32(reference), uint32(row)))
    return fitting[: int64(count)]


@kernel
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
