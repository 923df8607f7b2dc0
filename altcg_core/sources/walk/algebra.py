"""Sparse products, a few rows at a time. A matrix is a `Candidates` with one list for each of its rows."""

import numpy as np
from numba import uint32, uint64

from altcg_core.candidates import Candidates
from altcg_core.jit import inner_kernel
from altcg_core.selection import Output, Workspace, keep_best, output, workspace
from altcg_core.sparse import Links, drain, group_by, spread


def matrix(links: Links, weights: np.ndarray) -> Candidates:
    rows = np.arange(len(links.offsets) - 1, dtype=np.int32)
    weights = weights.astype(np.float32, copy=False)
    return Candidates(rows, links.offsets, links.targets, weights, np.zeros(len(weights), np.uint8))


def one_hot(codes: np.ndarray) -> Candidates:
    """From each listing to its group."""
    return matrix(Links(np.arange(len(codes) + 1), codes), np.ones(len(codes)))


def transposed(lists: Candidates, width: int) -> Candidates:
    pairs = group_by(lists.rows, width)
    return matrix(Links(pairs.offsets, lists.each(lists.references)[pairs.targets]), lists.scores[pairs.targets])


def shares(lists: Candidates) -> Candidates:
    """Scaled so that each list sums to 1."""
    return lists.with_scores(lists.scores / lists.each(lists.reduce(np.add, lists.scores)))


def column_sums(lists: Candidates, width: int, row_weights: np.ndarray) -> np.ndarray:
    return np.bincount(lists.rows, lists.scores * lists.each(row_weights), width).astype(np.float32)


def multiply(left: Candidates, right: Candidates, width: int, k: int, scale: np.ndarray | None = None) -> Candidates:
    """The `k` highest entries in each row of `left @ right`, after multiplying each column by its `scale`."""
    most = np.minimum(left.reduce(np.add, right.lengths[left.rows]), min(k, width))
    out, totals = output(len(left.references), int(most.sum())), np.zeros(width, np.float32)
    _multiply(_links(left), left.scores, _links(right), right.scores, scale, k, totals, workspace(width), out)
    return Candidates.of(left.references, out)


def product_at(left: Candidates, right: Candidates, width: int, pairs: Candidates) -> np.ndarray:
    """`left @ right` at these pairs."""
    values, totals, reached = (
        np.empty(len(pairs.rows), np.float32),
        np.zeros(width, np.float32),
        np.empty(width + 1, np.int32),
    )
    _product_at(_links(left), left.scores, _links(right), right.scores, _links(pairs), totals, reached, values)
    return values


def overlap_at(left: Candidates, right: Candidates, width: int, pairs: Candidates) -> np.ndarray:
    """`left @ right.T` at these pairs."""
    values, totals = np.empty(len(pairs.rows), np.float32), np.zeros(width, np.float32)
    _overlap_at(_links(left), left.scores, _links(right), right.scores, _links(pairs), totals, values)
    return values


def value_at(lists: Candidates, width: int, pairs: Candidates) -> np.ndarray:
    """`lists` at these pairs, and 0 where it holds none."""
    values = np.empty(len(pairs.rows), np.float32)
    _value_at(_links(lists), lists.scores, _links(pairs), np.zeros(width, np.float32), values)
    return values


def _links(lists: Candidates) -> Links:
    return Links(lists.offsets, lists.rows)


@inner_kernel
def _multiply(
    left: Links,
    left_weights: np.ndarray,
    right: Links,
    right_weights: np.ndarray,
    scale: np.ndarray | None,
    k: int,
    totals: np.ndarray,
    space: Workspace,
    out: Output,
) -> None:
    for index in range(len(left.offsets) - 1):
        count = spread(index, left, left_weights, right, right_weights, totals, space.rows, None)
        drain(totals, space, count)
        if scale is not None:
            for i in range(count):
                space.scores[i] *= scale[space.rows[i]]
        keep_best(space, count, k, out, index)


@inner_kernel
def _product_at(
    left: Links,
    left_weights: np.ndarray,
    right: Links,
    right_weights: np.ndarray,
    pairs: Links,
    totals: np.ndarray,
    reached: np.ndarray,
    values: np.ndarray,
) -> None:
    for index in range(len(left.offsets) - 1):
        count = spread(index, left, left_weights, right, right_weights, totals, reached, None)
        _gather(totals, pairs, index, values)
        for i in range(count):
            totals[uint32(reached[i])] = 0


@inner_kernel
def _overlap_at(
    left: Links,
    left_weights: np.ndarray,
    right: Links,
    right_weights: np.ndarray,
    pairs: Links,
    totals: np.ndarray,
    values: np.ndarray,
) -> None:
    for index in range(len(left.offsets) - 1):
        _scatter(left, left_weights, index, 1, totals)
        for pair in range(pairs.offsets[index], pairs.offsets[index + 1]):
            row, total = pairs.targets[pair], np.float32(0)
            for edge in range(uint64(right.offsets[row]), uint64(right.offsets[row + 1])):
                total += totals[uint32(right.targets[edge])] * right_weights[edge]
            values[pair] = total
        _scatter(left, left_weights, index, 0, totals)


@inner_kernel
def _value_at(lists: Links, weights: np.ndarray, pairs: Links, totals: np.ndarray, values: np.ndarray) -> None:
    for index in range(len(lists.offsets) - 1):
        _scatter(lists, weights, index, 1, totals)
        _gather(totals, pairs, index, values)
        _scatter(lists, weights, index, 0, totals)


@inner_kernel
def _scatter(lists: Links, weights: np.ndarray, index: int, factor: int, totals: np.ndarray) -> None:
    for edge in range(uint64(lists.offsets[index]), uint64(lists.offsets[index + 1])):
        totals[uint32(lists.targets[edge])] = weights[edge] * np.float32(factor)


@inner_kernel
def _gather(totals: np.ndarray, pairs: Links, index: int, values: np.ndarray) -> None:
    for pair in range(uint64(pairs.offsets[index]), uint64(pairs.offsets[index + 1])):
        values[pair] = totals[uint32(pairs.targets[pair])]
