"""Scoring trees a block of rows at a time, with one byte per row and no branches.

Features are first reduced to bins: a value's rank among the thresholds that the model uses. A tree's leaves are
numbered from left to right, and every row starts at leaf 0. Its splits are then visited in pre-order, and each moves
the rows that have reached it and go right:

    leaf = split.right if leaf == split.left and bin > split.bin else leaf

where `left` and `right` are the leftmost leaves of the two children. That visits every split, but for 32 or more rows
in a few instructions. The inner steps use LLVM's vector types, which Numba has no syntax for.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import extending, types, uint32
from numba.core import cgutils

from altcg_core.lists.scratch import thread_array
from altcg_core.runtime.jit import inner_kernel, kernel

intrinsic: Any = extending.intrinsic  # Numba's annotation counts the typing context as a caller's argument.

BLOCK = 256  # Rows scored together: their leaves fill eight 256-bit registers.
TREES_PER_PASS = 8  # Leaf values are added up for this many trees at once.
RUN = 16  # Thresholds compared with a value at once.
LANES = 32  # Rows that are binned, or added up, together.
_FEW = 64
MAX_THRESHOLDS = 254  # Per scale. They make 255 bins, and the last value of a byte is for NaN.
FIRST_BIN = -128  # Bins are signed, because x86 compares only signed bytes.

SPLIT = np.dtype([("offset", "u4"), ("bin", "i1"), ("left", "u1"), ("right", "u1")], align=True)


class Layout(NamedTuple):
    """A model as arrays. A scale is a sorted set of one feature's thresholds, and gives two rows of bins:
    the first has NaN below every number, and the second above. A split's `offset` points at the row it needs."""

    scale_features: np.ndarray
    scale_sizes: np.ndarray
    thresholds: np.ndarray  # (scales, 256), padded with infinity.
    sides: np.ndarray  # (scales, 2): which of the two rows any split reads.
    splits: np.ndarray
    tree_starts: np.ndarray  # Into `splits`.
    leaf_values: np.ndarray  # (trees, leaves). The trees are padded to a multiple of TREES_PER_PASS.


def bins_for(layout: Layout, rows: int) -> np.ndarray:
    """This thread's buffer for binned features: blocks, by scales, by the two sides of NaN, by rows.

    It starts on a cache line.
    """
    shape = -(-rows // BLOCK), len(layout.thresholds), 2, BLOCK
    size = math.prod(shape)
    buffer = thread_array("bins", size + 64, np.int8)
    return buffer[-buffer.ctypes.data % 64 :][:size].reshape(shape)


@kernel
def binned(values: np.ndarray, thresholds: np.ndarray, size: int) -> np.ndarray:
    """Each value's rank among the thresholds, with NaN above every number, padded to whole blocks."""
    whole = len(values) - len(values) % BLOCK
    bins, counts, last = np.empty(whole + BLOCK, np.int8), np.empty(BLOCK, np.uint32), np.zeros(BLOCK, np.float32)
    for i in range(len(values) - whole):
        last[i] = values[whole + i]
    _bin_blocks(values[:whole], thresholds, size, counts, bins)
    _bin_blocks(last, thresholds, size, counts, bins[whole:])
    return bins


@inner_kernel
def place(found: np.ndarray, rows: np.ndarray | None, scale: int, sides: np.ndarray, bins: np.ndarray) -> None:
    """Writes one scale of every block: `found`, or `found[rows]`."""
    for block in range(len(bins)):
        nan_low, nan_high, own = bins[block, scale, 0], bins[block, scale, 1], found[block * BLOCK :]
        # NaN is the highest bin, so adding 1 wraps it round to the lowest.
        first, shift = (nan_high, np.int8(0)) if sides[scale, 1] else (nan_low, np.int8(1))
        if rows is None:
            for row in range(BLOCK):
                first[row] = own[row] + shift
        else:
            chosen = rows[block * BLOCK : (block + 1) * BLOCK]
            for row in range(len(chosen)):
                first[row] = found[uint32(chosen[row])] + shift
        if sides[scale, 0] and sides[scale, 1]:
            for row in range(BLOCK):
                nan_low[row] = nan_high[row] + 1


@kernel
def score(layout: Layout, bins: np.ndarray) -> np.ndarray:
    """The sum of the trees for every row of these blocks, padding included."""
    scores, planes = np.zeros(len(bins) * BLOCK, np.float32), _byte_planes(layout.leaf_values)
    leaves = np.empty((TREES_PER_PASS, BLOCK), np.uint8)
    for block in range(len(bins)):
        own = scores[block * BLOCK : (block + 1) * BLOCK]
        _add_trees(layout.splits, layout.tree_starts, layout.leaf_values, planes, bins[block], leaves, own)
    return scores


@kernel(inline="always")
def _byte_planes(leaf_values: np.ndarray) -> np.ndarray:
    """For small trees, the first to fourth byte of each leaf's value, so that one shuffle looks up many rows."""
    trees, leaves = leaf_values.shape
    planes = np.zeros((trees if leaves <= RUN else 0, 4, RUN), np.uint8)
    for tree in range(len(planes)):
        for leaf in range(leaves):
            bits = np.float32(leaf_values[tree, leaf]).view(np.uint32)
            for plane in range(4):
                planes[tree, plane, leaf] = bits >> 8 * plane & 255
    return planes


@inner_kernel
def _add_trees(
    splits: np.ndarray,
    tree_starts: np.ndarray,
    leaf_values: np.ndarray,
    planes: np.ndarray,
    bins: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
) -> None:
    for first in range(0, len(leaf_values), TREES_PER_PASS):
        for tree in range(TREES_PER_PASS):
            _find_leaves(splits[tree_starts[first + tree] : tree_starts[first + tree + 1]], bins, leaves[tree])
        if len(planes):
            for row in range(0, BLOCK, LANES):
                _add_small_trees(planes[first:], leaves, scores, row)
            continue
        pass_values = leaf_values[first : first + TREES_PER_PASS]
        for row in range(BLOCK):
            total = scores[row]
            for tree in range(TREES_PER_PASS):
                total += pass_values[tree, leaves[tree, row]]
            scores[row] = total


@inner_kernel
def _bin_blocks(column: np.ndarray, thresholds: np.ndarray, size: int, counts: np.ndarray, bins: np.ndarray) -> None:
    """Count the thresholds under each value: all at once if few, or else whole runs and then the value's own run."""
    step = 1 if size <= _FEW else RUN
    for start in range(0, len(column), BLOCK):
        values, own = column[start:], bins[start:]
        for row in range(0, BLOCK, LANES):
            _count_steps(thresholds, size, step, values[row:], counts[row:])
        if step == RUN:
            for row in range(BLOCK):
                counts[row] = counts[row] * RUN + _count_under(thresholds, counts[row] * RUN, values[row])
        for row in range(BLOCK):
            own[row] = FIRST_BIN + (255 if np.isnan(values[row]) else counts[row])


@intrinsic
def _count_steps(_: Any, thresholds: Any, size: Any, step: Any, values: Any, counts: Any) -> tuple[Any, Callable]:
    """counts[:LANES] = (thresholds[step - 1 : size : step, None] < values[:LANES]).sum(axis=0)"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        table, size, step, source, target = _unpacked(context, builder, signature, arguments)
        words, rows = ir.VectorType(ir.IntType(32), LANES), _load(builder, source, ir.FloatType(), LANES)
        count = cgutils.alloca_once_value(builder, ir.Constant(words, None))
        with cgutils.for_range_slice(builder, builder.sub(step, step.type(1)), size, step) as (at, _):
            is_above = builder.fcmp_ordered(">", rows, _repeat(builder, builder.load(builder.gep(table, [at])), LANES))
            builder.store(builder.sub(builder.load(count), builder.sext(is_above, words)), count)
        _store(builder, builder.load(count), target)

    return types.void(thresholds, types.intp, types.intp, values, counts), generate


@intrinsic
def _add_small_trees(_: Any, planes: Any, leaves: Any, scores: Any, row: Any) -> tuple[Any, Callable]:
    """For each tree of a pass in turn: scores[row : row + LANES] += values[tree, leaves[tree, row : row + LANES]]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        tables, found, totals, row = _unpacked(context, builder, signature, arguments)
        byte, index, own = ir.IntType(8), ir.IntType(32), builder.gep(totals, [row])

        def shuffled(a: Any, b: Any, order: np.ndarray) -> Any:
            return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(index, len(order)), order.ravel().tolist()))

        def woven(a: Any, b: Any, width: int) -> Any:
            kind, count = ir.IntType(width), a.type.count * a.type.element.width // width
            a, b = (builder.bitcast(vector, ir.VectorType(kind, count)) for vector in (a, b))
            return shuffled(a, b, _weave(count, width))

        rows = _weave(LANES, 8)[::2][_weave(LANES, 16)[::2]]  # The order in which two weavings leave them.
        total = _load(builder, own, ir.FloatType(), LANES)
        total = shuffled(total, total, rows)
        for tree in range(TREES_PER_PASS):
            leaf = _load(builder, builder.gep(found, [builder.add(row, row.type(tree * BLOCK))]), byte, LANES)
            tables_of_tree = (builder.gep(tables, [index((4 * tree + plane) * RUN)]) for plane in range(4))
            parts = [_looked_up(context, builder, _load(builder, at, byte, RUN), leaf) for at in tables_of_tree]
            values = woven(woven(parts[0], parts[1], 8), woven(parts[2], parts[3], 8), 16)
            total = builder.fadd(total, builder.bitcast(values, total.type))
        _store(builder, shuffled(total, total, np.argsort(rows)), own)

    return types.void(planes, leaves, scores, types.intp), generate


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


def _weave(count: int, width: int) -> np.ndarray:
    """Takes from two vectors in turn, in the order of x86's unpacking, which never crosses a register's halves."""
    order = np.arange(count).reshape(-1, 2, 2, 64 // width).transpose(0, 2, 1, 3).ravel()
    return np.column_stack([order, order + count]).ravel()


def _looked_up(context: Any, builder: Any, table: Any, places: Any) -> Any:
    """`table[places]`, for vectors of bytes. It is one instruction with AVX2, which LLVM does not find by itself."""
    index = ir.IntType(32)
    if "+avx2" in context.codegen().magic_tuple()[2]:
        twice = builder.shuffle_vector(table, table, ir.Constant(ir.VectorType(index, LANES), list(range(LANES))))
        kind = ir.FunctionType(places.type, [places.type] * 2)
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pshuf.b"), [twice, places]
        )
    found = ir.Constant(places.type, None)
    for lane in map(index, range(LANES)):
        found = builder.insert_element(
            found, builder.extract_element(table, builder.extract_element(places, lane)), lane
        )
    return found


def _unpacked(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Each array as a pointer to its first element."""
    return [
        context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _store(builder: Any, vector: Any, pointer: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


def _load(builder: Any, pointer: Any, element: Any, count: int) -> Any:
    return builder.load(builder.bitcast(pointer, ir.VectorType(element, count).as_pointer()), align=1)


def _repeat(builder: Any, scalar: Any, count: int) -> Any:
    index = ir.IntType(32)
    vector = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, count), None), scalar, index(0))
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(index, count), None))
