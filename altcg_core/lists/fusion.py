"""Rank fusion: merging the lists of several sources into one pool of candidates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from altcg_core.lists.candidates import Candidates
from altcg_core.runtime.jit import kernel

Boost = Callable[[Candidates, np.ndarray], np.ndarray]
"""Takes a pool and the number of sources behind each pair, and gives a factor for each score."""

RRF_K = 60


class Fusion(ABC):
    """The base class of ways to merge lists. A subclass sets `name` and implements `merged`."""

    name: ClassVar[str]
    takes_boosts: ClassVar[bool] = True

    @abstractmethod
    def merged(self, sources: Sequence[Candidates], weights: Sequence[float]) -> tuple[Candidates, np.ndarray]:
        """What `merge` gives, with the fused scores. A pair's tag is the index of the source that it is credited to."""


class RankMax(Fusion):
    """The highest weighted `1 - percent_rank` (ensemble paper, 4.5)."""

    name = "rank_max"

    def merged(self, sources: Sequence[Candidates], weights: Sequence[float]) -> tuple[Candidates, np.ndarray]:
        return merge(_weighted(sources, weights, rank_normalized), add=False)


class Priority(Fusion):
    """Each source in turn, before boosts (ensemble paper, 3.3)."""

    name = "priority"

    def merged(self, sources: Sequence[Candidates], weights: Sequence[float]) -> tuple[Candidates, np.ndarray]:
        return merge([s.with_scores(v) for s, v in zip(sources, _priority_values(sources), strict=True)], add=False)


class MinMax(Fusion):
    """The highest weighted score, after scaling each list to run from 0 to 1."""

    name = "min_max"

    def merged(self, sources: Sequence[Candidates], weights: Sequence[float]) -> tuple[Candidates, np.ndarray]:
        return merge(_weighted(sources, weights, min_max), add=False)


class ReciprocalRank(Fusion):
    """The weighted sum of `1 / (60 + rank)` (Cormack et al.)."""

    name = "rrf"

    def merged(self, sources: Sequence[Candidates], weights: Sequence[float]) -> tuple[Candidates, np.ndarray]:
        return merge(_weighted(sources, weights, reciprocal_rank), add=True)


class Union(Priority):
    """Each source in turn, and boosts never reorder it (long-tail paper, Algorithm 1)."""

    name = "union"
    takes_boosts = False


def fuse(
    sources: Sequence[Candidates],
    fusion: type[Fusion],
    k: int,
    boost: Boost | None = None,
    weights: Sequence[float] = (),
) -> Candidates:
    """The best `k` of the merged lists. Without `weights`, every source has 1."""
    pool, support = fusion().merged(sources, weights or [1] * len(sources))
    if boost and fusion.takes_boosts:
        pool = pool.with_scores(pool.scores * boost(pool, support))
    return pool.top(k)


def _weighted(
    sources: Sequence[Candidates], weights: Sequence[float], values: Callable[[Candidates], np.ndarray]
) -> list[Candidates]:
    return [lists.with_scores(weight * values(lists)) for lists, weight in zip(sources, weights, strict=True)]


def rank_normalized(lists: Candidates) -> np.ndarray:
    """A value from 1 (best) to 0 for each pair: SQL's `1 - percent_rank`. Equal scores share a rank."""
    return _rank_normalized(lists.offsets, lists.scores)


def min_max(lists: Candidates) -> np.ndarray:
    """Each list's scores, scaled to run from 0 to 1. Where all are equal, they become 1."""
    low, high = (lists.each(lists.reduce(bound, lists.scores)) for bound in (np.minimum, np.maximum))
    return np.divide(lists.scores - low, high - low, out=np.ones_like(low), where=high > low)


def reciprocal_rank(lists: Candidates) -> np.ndarray:
    """`1 / (60 + rank)` for each pair, with ranks counted from 1."""
    return _by_position(lists.offsets, 1 / np.arange(RRF_K + 1, RRF_K + 1 + lists.lengths.max(initial=0), dtype="f4"))


def _priority_values(sources: Sequence[Candidates]) -> list[np.ndarray]:
    """Falling values that put all of each source's candidates before those of the next."""
    lengths = np.array([source.lengths for source in sources])
    earlier, total = lengths.cumsum(axis=0) - lengths, lengths.sum(axis=0)
    return [1 - (s.each(before) + s.positions) / s.each(total) for s, before in zip(sources, earlier, strict=True)]


def merge(sources: Sequence[Candidates], add: bool) -> tuple[Candidates, np.ndarray]:
    """The union of several sources' lists for the same references, and how many sources hold each pair.

    A pair's scores are summed if `add` is true, and else the highest is kept. The lists come out unsorted.
    """
    stacked = Candidates.join(sources)
    lists = len(sources[0].references)
    index_of_row = np.zeros(int(stacked.rows.max(initial=0)) + 1, np.int64)
    offsets, rows, scores, tags, support = _merge(
        stacked.offsets, stacked.rows, stacked.scores, lists, add, index_of_row
    )
    return Candidates(sources[0].references, offsets, rows, scores, tags), support


@kernel
def _by_position(offsets: np.ndarray, of_positions: np.ndarray) -> np.ndarray:
    values = np.empty(offsets[-1], np.float32)
    for index in range(len(offsets) - 1):
        own = values[offsets[index] : offsets[index + 1]]
        for position in range(len(own)):
            own[position] = of_positions[position]
    return values


@kernel
def _rank_normalized(offsets: np.ndarray, scores: np.ndarray) -> np.ndarray:
    values = np.ones(len(scores), np.float32)
    for index in range(len(offsets) - 1):
        own, ranks = scores[offsets[index] : offsets[index + 1]], values[offsets[index] : offsets[index + 1]]
        last, first_tied = len(own) - 1, 0
        step = 1 / last
        for i in range(last):
            first_tied = max(first_tied, (i + 1) * (own[i + 1] != own[i]))  # No branch: ties cannot be predicted.
            ranks[i + 1] = (last - first_tied) * step
    return values


@kernel
def _merge(
    stacked: np.ndarray, rows: np.ndarray, values: np.ndarray, lists: int, add: bool, index_of_row: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    offsets, merged = np.zeros(lists + 1, np.int64), np.empty(len(rows), np.int32)
    totals, highest = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
    tags, support = np.empty(len(rows), np.uint8), np.empty(len(rows), np.uint8)
    count = 0
    for index in range(lists):
        for source in range((len(stacked) - 1) // lists):
            for pair in range(stacked[source * lists + index], stacked[source * lists + index + 1]):
                row, value = rows[pair], values[pair]
                at = index_of_row[row] - 1
                if at < offsets[index]:
                    merged[count], totals[count], highest[count] = row, value, value
                    tags[count], support[count] = source, 1
                    count += 1
                    index_of_row[row] = count
                    continue
                totals[at] += value
                support[at] += 1
                if value > highest[at]:
                    highest[at], tags[at] = value, source
        offsets[index + 1] = count
    return offsets, merged[:count], (totals if add else highest)[:count], tags[:count], support[:count]
