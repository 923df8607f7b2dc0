"""Scoring trees a block of rows at a time, with one byte per row and no branches.

Features are first reduced to bins: a value's rank among the thresholds that the model uses. A tree's leaves are
numbered from left to right, and every row starts at leaf 0. Its splits are then visited in pre-order, and each moves
the rows that have reached it and go right:

    leaf = split.right if leaf == split.left and bin > split.bin else leaf

where `left` and `right` are the leftmost leaves of the two children. That visits every split, but for 32 or more rows
in a few instructions. The two inner steps use LLVM's portable vector types, which Numba has no syntax for.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from altcg_core.jit import kernel

intrinsic: Any = extending.intrinsic  # Numba's annotation counts the typing context as a caller's argument.

BLOCK = 256  # Rows scored together: their leaves fill eight 256-bit registers.
TREES_PER_PASS = 8  # Leaf values are added up for this many trees at once.
RUN = 16  # Thresholds compared with a value at once.
MAX_THRESHOLDS = 254  # Per scale. They make 255 bins, and the last value of a byte is for NaN.
FIRST_BIN = -128  # Bins are signed, because x86 compares only signed bytes.

SPLIT = np.dtype([("offset", "u4"), ("bin", "i1"), ("left", "u1"), ("right", "u1")], align=True)


class Layout(NamedTuple):
    """A model as arrays. A scale is a sorted set of one feature's thresholds, and gives two rows of bins:
    the first has NaN below every number, and the second above. A split's `offset` points at the row it needs."""

    scale_features: np.ndarray
    scale_sizes: np.ndarray
    thresholds: np.ndarray  # (scales, 256), padded with infinity.
    splits: np.ndarray
    tree_starts: np.ndarray  # Into `splits`.
    leaf_values: np.ndarray  # (trees, leaves). The trees are padded to a multiple of TREES_PER_PASS.


@kernel
def score(layout: Layout, columns: np.ndarray) -> np.ndarray:
    scale_features, scale_sizes, thresholds, splits, tree_starts, leaf_values = layout
    scores = np.zeros(columns.shape[1], np.float32)
    bins = _aligned_bytes(2 * len(thresholds) * BLOCK).view(np.int8).reshape(len(thresholds), 2, BLOCK)
    leaves = _aligned_bytes(TREES_PER_PASS * BLOCK).reshape(TREES_PER_PASS, BLOCK)
    counts = np.empty(BLOCK, np.uint32)
    for start in range(0, len(scores), BLOCK):
        for scale, feature in enumerate(scale_features):
            values = columns[feature, start : start + BLOCK]
            _bin(values, thresholds[scale], scale_sizes[scale], counts, bins[scale, 0], bins[scale, 1])
        block_scores = scores[start : start + BLOCK]
        for first in range(0, len(leaf_values), TREES_PER_PASS):
            for tree in range(TREES_PER_PASS):
                _find_leaves(splits[tree_starts[first + tree] : tree_starts[first + tree + 1]], bins, leaves[tree])
            pass_values = leaf_values[first : first + TREES_PER_PASS]
            for row in range(len(block_scores)):
                total = block_scores[row]
                for tree in range(TREES_PER_PASS):
                    total += pass_values[tree, leaves[tree, row]]
                block_scores[row] = total
    return scores


@kernel(inline="always")
def _aligned_bytes(size: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    buffer = np.zeros(size + 64, np.uint8)
    skip = 64 - np.intp(buffer.ctypes.data) % 64
    return buffer[skip : skip + size]


@kernel(inline="always")
def _bin(
    values: np.ndarray,
    thresholds: np.ndarray,
    size: int,
    counts: np.ndarray,
    nan_low: np.ndarray,
    nan_high: np.ndarray,
) -> None:
    """Count the thresholds under each value: whole runs for many values at once, then within each value's own run."""
    step = 1 if size <= 2 * RUN else RUN  # A few thresholds are quicker to count one by one.
    counts[:] = 0
    for last in range(step - 1, size, step):
        threshold = thresholds[last]
        for row in range(len(values)):
            counts[row] += step if values[row] > threshold else 0
    if step == RUN:
        for row in range(len(values)):
            counts[row] += _count_under(thresholds, counts[row], values[row])
    for row in range(len(values)):
        nan_high[row] = FIRST_BIN + (255 if np.isnan(values[row]) else counts[row])
    for row in range(BLOCK):
        nan_low[row] = nan_high[row] + 1  # Wraps NaN round to the lowest bin.


@intrinsic
def _count_under(_: Any, thresholds: Any, start: Any, value: Any) -> tuple[Any, Callable]:
    """(thresholds[start : start + RUN] < value).sum()"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(thresholds)(context, builder, arguments[0]).data
        run = _load(builder, builder.gep(data, [arguments[1]]), ir.FloatType(), RUN)
        is_under = builder.fcmp_ordered("<", run, _repeat(builder, arguments[2], RUN))
        return builder.ctpop(builder.bitcast(is_under, ir.IntType(RUN)))

    return types.uint16(thresholds, types.intp, types.float32), generate


@intrinsic
def _find_leaves(_: Any, splits: Any, bins: Any, leaves: Any) -> tuple[Any, Callable]:
    """Write the leaf that each row of the block reaches in one tree."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        split_array, bin_array, leaf_array = (
            context.make_array(kind)(context, builder, argument)
            for kind, argument in zip(signature.args, arguments, strict=True)
        )
        byte = ir.IntType(8)
        leaf = cgutils.alloca_once_value(builder, ir.Constant(ir.VectorType(byte, BLOCK), None))
        with cgutils.for_range(builder, split_array.nitems) as loop:
            split = builder.gep(split_array.data, [loop.index])

            def field(name: str, kind: Any = byte) -> Any:
                return builder.load(cgutils.get_record_member(builder, split, splits.dtype.offset(name), kind))

            row_bins = _load(builder, builder.gep(bin_array.data, [field("offset", ir.IntType(32))]), byte, BLOCK)
            last_left_bin, left, right = (_repeat(builder, field(name), BLOCK) for name in ("bin", "left", "right"))
            current = builder.load(leaf)
            is_here = builder.icmp_signed("==", current, left)
            goes_right = builder.icmp_signed(">", row_bins, last_left_bin)
            builder.store(builder.select(builder.and_(is_here, goes_right), right, current), leaf)
        builder.store(builder.load(leaf), builder.bitcast(leaf_array.data, leaf.type), align=1)

    return types.void(splits, bins, leaves), generate


def _load(builder: Any, pointer: Any, element: Any, count: int) -> Any:
    return builder.load(builder.bitcast(pointer, ir.VectorType(element, count).as_pointer()), align=1)


def _repeat(builder: Any, scalar: Any, count: int) -> Any:
    index = ir.IntType(32)
    vector = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, count), None), scalar, index(0))
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(index, count), None))
