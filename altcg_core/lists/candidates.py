"""`Candidates`: the one type for ranked lists of listings, from retrieval to publication."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numba import uint32, uint64

from altcg_core.lists.scratch import own_workspace, zeros
from altcg_core.lists.selection import OutputBuffer, Workspace, keep_best, output_buffer
from altcg_core.lists.sparse import offsets_of
from altcg_core.runtime.jit import kernel

STEPS_A_UNIT = np.float32(2**12)
"""A slate rounds scores to whole steps. Finer log-odds say nothing, and their digits would not compress."""


@dataclass(frozen=True)
class Candidates:
    """A list of scored candidates for each of several reference listings, stored like a CSR matrix.

    The list of `references[i]` is `rows[offsets[i]:offsets[i + 1]]`. Listings are catalog rows, not ids.
    """

    references: np.ndarray
    offsets: np.ndarray
    rows: np.ndarray
    scores: np.ndarray
    tags: np.ndarray
    """A byte per pair: the source that it is credited to or, in a truth, what happened."""

    @classmethod
    def of(cls, references: np.ndarray, out: OutputBuffer) -> Self:
        """The lists that a kernel wrote to `out`, without copying."""
        pairs = out.offsets[-1]
        return cls(references, out.offsets, out.rows[:pairs], out.scores[:pairs], np.zeros(pairs, np.uint8))

    @classmethod
    def empty(cls, references: np.ndarray) -> Self:
        """An empty list for each reference."""
        return cls.of(references, output_buffer(len(references), 0))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The lists of all parts, one part after another. Lists of the same reference are not merged."""
        if len(parts) <= 1:
            return parts[0] if parts else cls.empty(np.empty(0, np.int32))
        references, lengths, rows, scores, tags = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("references", "lengths", "rows", "scores", "tags")
        )
        return cls(references, offsets_of(lengths), rows, scores, tags)

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of candidates in each list."""
        return np.diff(self.offsets)

    @cached_property
    def owners(self) -> np.ndarray:
        """The reference of each pair."""
        return self.each(self.references)

    @cached_property
    def positions(self) -> np.ndarray:
        """Each pair's place in its list, from 0."""
        return np.arange(len(self.rows)) - self.each(self.offsets[:-1])

    def at(self, per_listing: np.ndarray) -> np.ndarray:
        """Look up each pair's candidate in an array that has a value for each catalog row."""
        return _gather(per_listing, self.rows)

    def each(self, per_list: np.ndarray) -> np.ndarray:
        """Repeat a value of each list for each of its pairs."""
        return np.repeat(per_list, self.lengths)

    def reduce(self, operation: np.ufunc, per_pair: np.ndarray) -> np.ndarray:
        """Reduce each list's values to one, as with `np.add` or `np.maximum`. An empty list gets 0."""
        filled = self.lengths > 0
        values = operation.reduceat(per_pair, self.offsets[:-1][filled])
        per_list = np.zeros(len(filled), values.dtype)
        per_list[filled] = values
        return per_list

    def with_scores(self, scores: np.ndarray) -> Self:
        """The same pairs with new scores. They are not sorted again: `top` does that."""
        return replace(self, scores=scores.astype(np.float32, copy=False))

    def where(self, keep: np.ndarray) -> Self:
        """The pairs for which `keep` is true. Every list stays, even if it becomes empty."""
        return self._pick(self.references, self.reduce(np.add, keep), keep)

    def take(self, lists: np.ndarray) -> Self:
        """The lists at these indexes."""
        starts = self.offsets[lists]
        return self._runs(self.references[lists], starts, self.offsets[np.add(lists, 1)] - starts)

    def followed_by(self, other: Self) -> Self:
        """Each list, and after it the list at the same index of `other`."""
        both = self.join([self, other]).take(np.arange(2 * len(self.references)).reshape(2, -1).T.ravel())
        return replace(both, references=self.references, offsets=both.offsets[::2].copy())

    def head(self, k: int) -> Self:
        """The first `k` candidates of each list, in their present order."""
        lengths = np.minimum(self.lengths, k)
        if (lengths == self.lengths).all():
            return self
        return self._runs(self.references, self.offsets[:-1], lengths)

    def reorder(self, pairs: np.ndarray) -> Self:
        """Apply a permutation that keeps every pair in its list."""
        return self._pick(self.references, self.lengths, pairs)

    def top(self, k: int) -> Self:
        """The `k` highest-scoring candidates of each list, best first. The lower row wins a tie."""
        out = output_buffer(len(self.references), int(np.minimum(self.lengths, k).sum()))
        _top(self.offsets, self.rows, self.scores, k, own_workspace(int(self.lengths.max(initial=0))), out)
        best = self.of(self.references, out)
        return replace(best, tags=self.tags[best.locate_in(self)]) if self.tags.any() else best

    def locate_in(self, other: "Candidates") -> np.ndarray:
        """The index of each pair in `other`, or -1. Both must hold the lists of the same references."""
        size = int(max(self.rows.max(initial=0), other.rows.max(initial=0))) + 1
        return _locate(self.offsets, self.rows, other.offsets, other.rows, zeros(size, np.int64))

    def between(self, first: int, stop: int) -> Self:
        """Lists number `first` up to `stop`, without copying."""
        pairs, offsets = slice(self.offsets[first], self.offsets[stop]), self.offsets[first : stop + 1]
        columns = self.rows[pairs], self.scores[pairs], self.tags[pairs]
        return type(self)(self.references[first:stop], offsets - offsets[0], *columns)

    def batches(self, pairs: int) -> Iterator[tuple[int, int]]:
        """Split the lists into runs of about this many pairs, as `(first, stop)` bounds for `between`."""
        cuts = np.flatnonzero(np.diff(self.offsets[:-1] // pairs)) + 1
        return pairwise([0, *cuts, len(self.references)])

    def _pick(self, references: np.ndarray, lengths: np.ndarray, pairs: np.ndarray) -> Self:
        return type(self)(references, offsets_of(lengths), self.rows[pairs], self.scores[pairs], self.tags[pairs])

    def _runs(self, references: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Self:
        offsets = offsets_of(lengths)
        columns = (_copy_runs(values, starts, offsets) for values in (self.rows, self.scores, self.tags))
        return type(self)(references, offsets, *columns)


def look_up(values: np.ndarray, found: np.ndarray, missing: float) -> np.ndarray:
    """`values[found]`, with `missing` where an index is -1, as `Candidates.locate_in` gives for an absent pair."""
    return _gather_or(values, found, values.dtype.type(missing))


@kernel
def _gather(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    taken = np.empty(len(rows), values.dtype)
    for i in range(len(rows)):
        taken[i] = values[uint32(rows[i])]
    return taken


@kernel
def _gather_or(values: np.ndarray, found: np.ndarray, missing: float) -> np.ndarray:
    """Reads from a padded copy, because a branch on whether a pair was found cannot be predicted."""
    padded, taken = np.empty(len(values) + 1, values.dtype), np.empty(len(found), values.dtype)
    padded[0] = missing
    for i in range(len(values)):
        padded[i + 1] = values[i]
    for i in range(len(found)):
        taken[i] = padded[uint64(found[i] + 1)]
    return taken


@kernel
def _copy_runs(values: np.ndarray, starts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    copied = np.empty(offsets[-1], values.dtype)
    for index, start in enumerate(starts):
        source, target = values[start:], copied[offsets[index] : offsets[index + 1]]
        for i in range(len(target)):
            target[i] = source[i]
    return copied


@kernel
def _top(
    offsets: np.ndarray, rows: np.ndarray, scores: np.ndarray, k: int, space: Workspace, out: OutputBuffer
) -> None:
    for index in range(len(offsets) - 1):
        start, count = offsets[index], offsets[index + 1] - offsets[index]
        for i in range(count):
            space.rows[i], space.scores[i] = rows[start + i], scores[start + i]
        keep_best(space, count, k, out, index)


@kernel
def _locate(
    offsets: np.ndarray, rows: np.ndarray, other_offsets: np.ndarray, other_rows: np.ndarray, index_of_row: np.ndarray
) -> np.ndarray:
    found = np.empty(len(rows), np.int64)
    for index in range(len(offsets) - 1):
        start = other_offsets[index]
        theirs = other_rows[start : other_offsets[index + 1]]
        for i in range(len(theirs)):
            index_of_row[uint32(theirs[i])] = start + i + 1
        for pair in range(uint64(offsets[index]), uint64(offsets[index + 1])):
            found[pair] = index_of_row[uint32(rows[pair])] - 1
        for i in range(len(theirs)):
            index_of_row[uint32(theirs[i])] = 0
    return found
