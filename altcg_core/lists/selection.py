"""Top-k selection: the one place where a list is sorted and cut, by falling score and then by rising row."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64
from numba.cpython.unsafe.numbers import leading_zeros

from altcg_core.runtime.jit import inner_kernel, kernel

_SMALL_BUCKET = 20
_MAX_BUCKET_BITS = 12
_FEW = 12  # Where at most one candidate in so many is kept, most are dropped before the sort.
STACK_SHAPE = (24, 128)


class Workspace(NamedTuple):
    """Scratch arrays for choosing the top of one list.

    A kernel writes one reference's candidates to `rows` and `scores`, then calls `keep_best`. The rule filter uses
    `marks` and `stack`, and the rest belongs to the sort.
    """

    rows: np.ndarray
    scores: np.ndarray
    marks: np.ndarray
    stack: np.ndarray
    keys: np.ndarray
    spare: np.ndarray
    buckets: np.ndarray
    pending: np.ndarray


class OutputBuffer(NamedTuple):
    """The arrays to which `keep_best` appends finished lists. `Candidates.of` wraps them."""

    offsets: np.ndarray
    rows: np.ndarray
    scores: np.ndarray


def workspace(most_candidates: int) -> Workspace:
    """Allocate a `Workspace` for lists of up to this many candidates."""
    size = most_candidates + 1
    return Workspace(
        rows=np.empty(size, np.int32),
        scores=np.empty(size, np.float32),
        marks=np.empty(size, np.bool_),
        stack=np.empty(STACK_SHAPE),
        keys=np.empty(size, np.uint64),
        spare=np.empty(size, np.uint64),
        buckets=np.empty(2**_MAX_BUCKET_BITS + 1, np.uint32),
        pending=np.empty((size // _SMALL_BUCKET + 1, 2), np.int64),
    )


def output_buffer(lists: int, most_pairs: int) -> OutputBuffer:
    """Allocate an `OutputBuffer` for this many lists, and this many pairs in all."""
    return OutputBuffer(np.zeros(lists + 1, np.int64), np.empty(most_pairs, np.int32), np.empty(most_pairs, np.float32))


@inner_kernel
def keep_best(space: Workspace, count: int, k: int, out: OutputBuffer, index: int) -> None:
    """Write the best `k` of the workspace's first `count` candidates as list number `index`."""
    keys, rows, scores = space.keys, space.rows, space.scores
    for i in range(count):
        bits = np.float32(scores[i] + np.float32(0)).view(np.uint32)  # Adding zero makes -0.0 equal to 0.0.
        keys[i] = (uint64(_flip(bits)) << uint64(32)) | uint64(rows[i])
    kept = min(count, k)
    _sort_head(space, _contenders(keys, count, k, space.spare) if 0 < k <= count // _FEW else count, kept)
    start = out.offsets[index]
    kept_rows, kept_scores = out.rows[start:], out.scores[start:]
    for i in range(kept):
        kept_rows[i] = uint32(keys[i])
        kept_scores[i] = np.uint32(_flip(uint32(keys[i] >> uint64(32)))).view(np.float32)
    out.offsets[index + 1] = start + kept


@kernel(inline="always")
def _flip(bits: np.uint32) -> np.uint32:
    """Maps a float's bits to an integer that rises as the float falls, and back."""
    return uint32(bits if bits >> 31 else bits ^ 0x7FFFFFFF)


@inner_kernel
def _contenders(keys: np.ndarray, count: int, k: int, lowest: np.ndarray) -> int:
    """Moves the keys that may be among the lowest `k` to the front, and returns their number.

    The keys are dealt into `k` piles. None of those wanted is above the highest of the piles' lowest.
    """
    for pile in range(k):
        lowest[pile] = keys[pile]
    for start in range(k, count - k + 1, k):
        dealt = keys[start : start + k]
        for pile in range(k):
            lowest[pile] = min(lowest[pile], dealt[pile])
    bound = left = uint64(0)
    for pile in range(k):
        bound = max(bound, lowest[pile])
    for i in range(count):
        key = keys[i]
        keys[left] = key
        left += uint64(key <= bound)
    return int(int64(left))


@inner_kernel
def _sort_head(space: Workspace, count: int, wanted: int) -> None:
    """Sort the lowest `wanted` keys: a radix sort down to small buckets, and then an insertion sort."""
    keys, spare, ends, pending = space.keys, space.spare, space.buckets, space.pending
    needed, waiting = count, int(count > _SMALL_BUCKET)
    pending[0, 0], pending[0, 1] = 0, count
    while waiting:
        waiting -= 1
        start, stop = pending[waiting, 0], pending[waiting, 1]
        part = keys[start:stop]
        low = high = part[0]
        for i in range(len(part)):
            spare[i] = part[i]
            low, high = min(low, part[i]), max(high, part[i])
        if low == high:
            continue
        bucket_bits = min(_bit_length(uint64(len(part))), _MAX_BUCKET_BITS)
        shift = uint64(max(0, _bit_length(high - low) - bucket_bits))
        buckets, filled, largest = int64((high - low) >> shift) + 1, uint32(0), uint32(0)
        for bucket in range(buckets):
            ends[bucket] = 0
        for i in range(len(part)):
            ends[(spare[i] - low) >> shift] += uint32(1)
        for bucket in range(buckets):
            size = ends[bucket]
            ends[bucket], filled, largest = filled, uint32(filled + size), max(largest, size)
        for i in range(len(part)):
            key = spare[i]
            place = ends[(key - low) >> shift]
            part[place], ends[(key - low) >> shift] = key, place + uint32(1)
        if largest > _SMALL_BUCKET or stop > wanted:
            first = start
            for bucket in range(buckets):
                end = start + ends[bucket]
                if end - first > _SMALL_BUCKET:
                    pending[waiting, 0], pending[waiting, 1] = first, end
                    waiting += 1
                if end >= wanted:
                    needed = end
                    break
                first = end
    _insertion_sort(keys[:needed])


@inner_kernel
def _insertion_sort(keys: np.ndarray) -> None:
    """Sort in place. The three highest keys so far stay in registers, so a near miss costs no branch."""
    a = b = c = placed = uint64(0)
    for i in range(len(keys) + 3):
        key = keys[i] if i < len(keys) else ~uint64(0)
        lowest, a, b, c = min(key, a), min(max(key, a), b), min(max(key, b), c), max(key, c)
        if i >= 3:
            place = uint64(i - 3)
            if lowest < placed:
                while place and keys[place - uint64(1)] > lowest:
                    keys[place] = keys[place - uint64(1)]
                    place -= uint64(1)
            keys[place], placed = lowest, max(placed, lowest)


@kernel(inline="always")
def _bit_length(value: np.uint64) -> int:
    return 64 - int(np.int64(leading_zeros(value)))  # type: ignore[call-arg]
