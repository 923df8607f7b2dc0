"""The most visited listings in reach."""

from functools import lru_cache

import numpy as np
from numba import int64, uint32, uint64

from altcg_core.components import FoldContext
from altcg_core.data.regions import Region
from altcg_core.data.view import AsOfView
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.selection import OutputBuffer, Workspace, output_buffer, workspace
from altcg_core.lists.sparse import count_below
from altcg_core.rules.filter import RuleFilter, admit
from altcg_core.rules.narrowing import scanned
from altcg_core.runtime.jit import inner_kernel
from altcg_core.sources.base import Source

_STRIDE = 128


class Popular(Source):
    """The listings in reach that the most travellers looked at."""

    name = "popular"

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        self._ranking = PopularityRanking(context.view, ())

    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        return scanned(self.view.regions, references, rule_filter, k, self._ranking.lists)


class PopularityRanking:
    """Orders a region's reach by the finest place shared with the reference, and then by popularity."""

    def __init__(self, view: AsOfView, levels: tuple[str, ...]) -> None:
        self._popularity = (view.audience + 1) / (view.audience.max() + 1)
        everywhere = np.zeros(len(view.catalog), np.int32)
        self._places = np.array([*(view.catalog.place(level) for level in levels), everywhere])
        # A catalog without coordinates is one region, which every shard would otherwise sort again.
        self._queues = lru_cache(maxsize=4)(self._sort)

    def lists(self, region: Region, rule_filter: RuleFilter, k: int) -> Candidates:
        """The best `k` that pass the rules, for each reference of the region."""
        k = min(k, len(region.reach))
        out = output_buffer(len(region.references), len(region.references) * k)
        queues, places = self._queues(region)
        space = workspace(k + _STRIDE)
        _most_popular(region.references, self._places, queues, places, self._popularity, rule_filter, k, space, out)
        return Candidates.of(region.references, out)

    def _sort(self, region: Region) -> tuple[np.ndarray, np.ndarray]:
        """For each level: the reach sorted by place and then by popularity, and the place of each entry."""
        popular = region.reach[np.argsort(-self._popularity[region.reach], kind="stable")]
        queues = np.array([popular[np.argsort(place[popular], kind="stable")] for place in self._places])
        return queues, np.take_along_axis(self._places, queues, axis=1)


@inner_kernel
def _most_popular(
    references: np.ndarray,
    places: np.ndarray,
    queues: np.ndarray,
    queue_places: np.ndarray,
    popularity: np.ndarray,
    rule_filter: RuleFilter,
    k: int,
    space: Workspace,
    out: OutputBuffer,
) -> None:
    levels, rows, scores = len(places), space.rows, space.scores
    for index, reference in enumerate(references):
        count = 0
        for level in range(levels):
            place = places[level, reference]
            at, stop = count_below(queue_places[level], np.int64(place)), count_below(queue_places[level], place + 1)
            while place >= 0 and at < stop and count < k:
                start, queued = count, queues[level, at : min(at + _STRIDE, stop)]
                count += _not_in_finer_places(places[:level], reference, queued, rows[start:])
                count = admit(rule_filter, reference, space, start, count)
                for i in range(uint64(start), uint64(count)):
                    scores[i] = (levels - 1 - level + popularity[uint32(rows[i])]) / levels
                at += _STRIDE
        # The queues are in order, and so the list is.
        start, count = out.offsets[index], min(count, k)
        kept_rows, kept_scores, out.offsets[index + 1] = out.rows[start:], out.scores[start:], start + count
        for i in range(count):
            kept_rows[i], kept_scores[i] = rows[i], scores[i]


@inner_kernel
def _not_in_finer_places(places: np.ndarray, reference: int, queued: np.ndarray, kept: np.ndarray) -> int:
    """Writes to `kept` those that share none of these places with the reference, and returns their number."""
    count = len(queued)
    for i in range(count):
        kept[i] = queued[i]
    for level in range(len(places)):
        own, left = places[level, reference], uint64(0)
        if own >= 0:
            for i in range(count):
                row = kept[i]
                kept[left] = row
                left += uint64(places[level, uint32(row)] != own)
            count = int(int64(left))
    return count
