"""Sparse products, a few rows at a time. A matrix is a `Candidates` with one list for each of its rows."""

import numpy as np
from numba import int64, uint32, uint64

from altcg_core.lists.candidates import Candidates
from altcg_core.lists.scratch import own_workspace, uninitialized, zeros
from altcg_core.lists.selection import OutputBuffer, Workspace, keep_best, output_buffer
from altcg_core.lists.sparse import Adjacency, group_by, move_totals
from altcg_core.runtime.jit import inner_kernel, kernel

CsrArrays = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A matrix as kernels take it: offsets, columns and weights."""

_TINY = np.float32(1e-37)  # A total that has been reached is never zero.


def matrix(links: Adjacency, weights: np.ndarray) -> Candidates:
    """A sparse matrix with these links as its entries, and a weight for each."""
    rows = np.arange(len(links.offsets) - 1, dtype=np.int32)
    weights = weights.astype(np.float32, copy=False)
    return Candidates(rows, links.offsets, links.targets, weights, np.zeros(len(weights), np.uint8))


def one_hot(codes: np.ndarray) -> Candidates:
    """A matrix with a 1 from each listing to its code. As a left factor, it picks the rows of those codes."""
    return matrix(Adjacency(np.arange(len(codes) + 1), codes), np.ones(len(codes)))


def transposed(lists: Candidates, width: int) -> Candidates:
    """The transpose of a matrix that has `width` columns."""
    pairs = group_by(lists.rows, width)
    return matrix(Adjacency(pairs.offsets, lists.each(lists.references)[pairs.targets]), lists.scores[pairs.targets])


def shares(lists: Candidates) -> Candidates:
    """The matrix with each row scaled to sum to 1."""
    return lists.with_scores(lists.scores / lists.each(lists.reduce(np.add, lists.scores)))


def multiply(left: Candidates, right: Candidates, width: int, k: int, scale: np.ndarray | None = None) -> Candidates:
    """The `k` highest entries in each row of `left @ right`, after multiplying each column by its `scale`."""
    return multiply_and_read(left, right, width, k, Candidates.empty(left.references), scale)[0]


def multiply_and_read(
    left: Candidates, right: Candidates, width: int, k: int, pairs: Candidates, scale: np.ndarray | None = None
) -> tuple[Candidates, np.ndarray]:
    """What `multiply` and `product_at` give, for the work of one."""
    reached, values = right.offsets[left.rows + 1] - right.offsets[left.rows], np.empty(len(pairs.rows), np.float32)
    out = output_buffer(len(left.references), int(np.minimum(left.reduce(np.add, reached), min(k, width)).sum()))
    _multiply(*map(csr_arrays, (left, right, pairs)), scale, k, zeros(width), own_workspace(width), out, values)
    return Candidates.of(left.references, out), values


def product_at(left: Candidates, right: Candidates, width: int, pairs: Candidates) -> np.ndarray:
    """`left @ right` at these pairs."""
    values = np.empty(len(pairs.rows), np.float32)
    _product_at(csr_arrays(left), csr_arrays(right), csr_arrays(pairs), uninitialized(width), values)
    return values


def overlaps_at(
    lefts: tuple[Candidates, Candidates], middle: Candidates, right: Candidates, width: int, pairs: Candidates
) -> np.ndarray:
    """`left @ middle @ right.T` at these pairs: a row for each of two lefts. `middle` has `width` columns."""
    values, reached = np.empty((2, len(pairs.rows)), np.float32), own_workspace(2 * width).rows
    _overlaps_at(*map(csr_arrays, (*lefts, middle, right, pairs)), zeros(2 * width).reshape(width, 2), reached, values)
    return values


def csr_arrays(lists: Candidates) -> CsrArrays:
    """A matrix in the form that kernels take."""
    return lists.offsets, lists.rows, lists.scores


@kernel(inline="always")
def add_row(
    matrix: CsrArrays, row: int, factor: np.float32, totals: np.ndarray, reached: np.ndarray, count: int
) -> int:
    """Adds a multiple of one row to `totals`, and new columns to the first `count` of `reached`. Returns the count."""
    offsets, columns, weights = matrix
    at = uint64(count)
    for edge in range(uint64(offsets[row]), uint64(offsets[row + 1])):
        column = uint32(columns[edge])
        before = totals[column]
        reached[at] = column
        at += uint64(before == 0)  # No branch: whether a column is new cannot be predicted.
        totals[column] = before + max(factor * weights[edge], _TINY)
    return int(int64(at))


@kernel(inline="always")
def _add_product(left: CsrArrays, index: int, right: CsrArrays, totals: np.ndarray, reached: np.ndarray) -> int:
    count = 0
    for step in range(left[0][index], left[0][index + 1]):
        count = add_row(right, left[1][step], left[2][step], totals, reached, count)
    return count


@inner_kernel
def _multiply(
    left: CsrArrays,
    right: CsrArrays,
    pairs: CsrArrays,
    scale: np.ndarray | None,
    k: int,
    totals: np.ndarray,
    space: Workspace,
    out: OutputBuffer,
    values: np.ndarray,
) -> None:
    for index in range(len(left[0]) - 1):
        count = _add_product(left, index, right, totals, space.rows)
        for pair in range(uint64(pairs[0][index]), uint64(pairs[0][index + 1])):
            values[pair] = totals[uint32(pairs[1][pair])]
        move_totals(totals, space, count)
        if scale is not None:
            for i in range(count):
                space.scores[i] *= scale[uint32(space.rows[i])]
        keep_best(space, count, k, out, index)


@inner_kernel
def _product_at(left: CsrArrays, right: CsrArrays, pairs: CsrArrays, totals: np.ndarray, values: np.ndarray) -> None:
    """Only the totals that are read get cleared, so nothing has to keep track of the others."""
    offsets, columns, weights = right
    for index in range(len(left[0]) - 1):
        first, stop = uint64(pairs[0][index]), uint64(pairs[0][index + 1])
        for pair in range(first, stop):
            totals[uint32(pairs[1][pair])] = 0
        for step in range(left[0][index], left[0][index + 1]):
            row, factor = left[1][step], left[2][step]
            for edge in range(uint64(offsets[row]), uint64(offsets[row + 1])):
                totals[uint32(columns[edge])] += factor * weights[edge]
        for pair in range(first, stop):
            values[pair] = totals[uint32(pairs[1][pair])]


@inner_kernel
def _overlaps_at(
    first: CsrArrays,
    second: CsrArrays,
    middle: CsrArrays,
    right: CsrArrays,
    pairs: CsrArrays,
    totals: np.ndarray,
    reached: np.ndarray,
    values: np.ndarray,
) -> None:
    offsets, columns, weights = right
    flat = totals.reshape(-1)
    for index in range(len(first[0]) - 1):
        count = _add_product(first, index, middle, totals[:, 0], reached)
        count += _add_product(second, index, middle, totals[:, 1], reached[count:])
        for pair in range(uint64(pairs[0][index]), uint64(pairs[0][index + 1])):
            row, one, other = uint64(pairs[1][pair]), np.float32(0), np.float32(0)
            for edge in range(uint64(offsets[row]), uint64(offsets[row + uint64(1)] if count else 0)):
                at = uint64(2) * uint32(columns[edge])
                one += flat[at] * weights[edge]
                other += flat[at + uint64(1)] * weights[edge]
            values[0, pair], values[1, pair] = one, other
        for i in range(count):
            totals[uint32(reached[i]), 0] = totals[uint32(reached[i]), 1] = 0
