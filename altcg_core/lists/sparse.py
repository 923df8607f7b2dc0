"""Helpers for ragged arrays, in which many short lists lie end to end and `offsets` says where each starts."""

from typing import NamedTuple

import numpy as np
from numba import uint32

from altcg_core.lists.selection import Workspace
from altcg_core.runtime.jit import inner_kernel, kernel


class Adjacency(NamedTuple):
    """Adjacency lists in CSR form: node `i` links to `targets[offsets[i]:offsets[i + 1]]`."""

    offsets: np.ndarray
    targets: np.ndarray

    def of(self, nodes: np.ndarray) -> np.ndarray:
        """The targets of these nodes, end to end."""
        return self.targets[spans(self.offsets[nodes], self.offsets[nodes + 1] - self.offsets[nodes])]

    def degrees(self) -> np.ndarray:
        """The number of targets of each node."""
        return np.diff(self.offsets)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where each list starts, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each span, joined."""
    ends = np.cumsum(lengths, dtype=np.int64)
    return np.arange(ends[-1] if len(ends) else 0) + np.repeat(starts - ends + lengths, lengths)


def run_numbers(values: np.ndarray) -> np.ndarray:
    """The number of the run of equal values that each value is in: `[7, 7, 3, 7]` gives `[0, 0, 1, 2]`."""
    numbers = np.zeros(len(values), np.int32)
    np.cumsum(values[1:] != values[:-1], out=numbers[1:])
    return numbers


def dense_ranks(values: np.ndarray) -> np.ndarray:
    """Each value's rank among the distinct values, from 0. It is quick where equal ones lie together."""
    runs = run_numbers(values)
    return np.unique(values[np.flatnonzero(np.diff(runs, prepend=-1))], return_inverse=True)[1][runs]


def group_by(codes: np.ndarray, groups: int) -> Adjacency:
    """For each code, the indexes that hold it, in order. Negative codes are left out."""
    offsets = offsets_of(np.bincount(codes + 1, minlength=groups + 1)[1:])
    return Adjacency(offsets, _counting_sort(codes, offsets[:-1].copy(), np.empty(offsets[-1], np.int32)))


@kernel
def _counting_sort(codes: np.ndarray, cursors: np.ndarray, indexes: np.ndarray) -> np.ndarray:
    for index, code in enumerate(codes):
        if code >= 0:
            indexes[cursors[code]] = index
            cursors[code] += 1
    return indexes


@inner_kernel
def longest_of(offsets: np.ndarray) -> int:
    """The length of the longest list, for kernels."""
    longest = 0
    for index in range(len(offsets) - 1):
        longest = max(longest, offsets[index + 1] - offsets[index])
    return longest


@inner_kernel
def count_below(values: np.ndarray, limit: int) -> int:
    """How many of these rising values are below the limit: `np.searchsorted`, for kernels."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < limit else (low, middle)
    return low


@inner_kernel
def move_totals(totals: np.ndarray, space: Workspace, count: int) -> None:
    """Move the totals of the workspace's rows into its scores, which leaves `totals` all zero."""
    rows, scores = space.rows, space.scores
    for i in range(count):
        row = uint32(rows[i])
        scores[i] = totals[row]
        totals[row] = 0
