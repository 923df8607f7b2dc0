"""Rank fusion: merging the lists of several sources into one pool of candidates."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from altcg_core.lists.candidates import Candidates
from altcg_core.runtime.jit import kernel

Fusion = Literal["rank_max", "priority", "min_max", "rrf", "union"]
Boost = Callable[[Candidates, np.ndarray], np.ndarray]
"""Takes a pool and the number of sources behind each pair, and gives a factor for each score."""

RRF_K = 60


def fuse(
    sources: Sequence[Candidates], fusion: Fusion, k: int, boost: Boost | None = None, weights: Sequence[float] = ()
) -> Candidates:
    """The best `k` of the merged lists. A pair's tag is the index of the source that rated it highest.

    - `rank_max` (ensemble 4.5): the highest `1 - percent_rank`.
    - `min_max`: the highest score, after scaling each list to run from 0 to 1.
    - `rrf` (Cormack et al.): the sum of `1 / (60 + rank)`.
    - `priority` (ensemble 3.3): each source in turn, before boosts.
    - `union` (long-tail, Algorithm 1): each source in turn. Boosts never reorder it.

    `weights` multiply each source's values in the first three.
    """
    if fusion in ("priority", "union"):
        values = _priority_values(sources)
    else:
        values = [{"rank_max": rank_normalized, "min_max": min_max, "rrf": reciprocal_rank}[fusion](s) for s in sources]
        values = [weight * own for own, weight in zip(values, weights or [1] * len(values), strict=True)]
    pool, support = merge([s.with_scores(v) for s, v in zip(sources, values, strict=True)], add=fusion == "rrf")
    if boost and fusion != "union":
        pool = pool.with_scores(pool.scores * boost(pool, support))
    return pool.top(k)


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
        start, stop = offsets[index], offsets[index + 1]
        for pair in range(start + 1, stop):
            tied = scores[pair] == scores[pair - 1]
            values[pair] = values[pair - 1] if tied else 1 - (pair - start) / (stop - start - 1)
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
