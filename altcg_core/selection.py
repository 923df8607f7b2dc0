"""The one place where a list is ordered and cut: by falling score, and by rising row among equal scores."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from altcg_core.jit import kernel

_INSERTION_LIMIT = 20
_MAX_BUCKET_BITS = 12


class Workspace(NamedTuple):
    """A kernel writes one reference's candidates to `rows` and `scores`, then calls `keep_best`."""

    rows: np.ndarray
    scores: np.ndarray
    keys: np.ndarray
    spare: np.ndarray
    buckets: np.ndarray
    pending: np.ndarray


class Output(NamedTuple):
    offsets: np.ndarray
    rows: np.ndarray
    scores: np.ndarray


def workspace(most_candidates: int) -> Workspace:
    size = most_candidates + 1
    return Workspace(
        rows=np.empty(size, np.int32),
        scores=np.empty(size, np.float32),
        keys=np.empty(size, np.uint64),
        spare=np.empty(size, np.uint64),
        buckets=np.empty(2**_MAX_BUCKET_BITS + 1, np.uint32),
        pending=np.empty((size // _INSERTION_LIMIT + 1, 2), np.int64),
    )


def output(lists: int, most_pairs: int) -> Output:
    return Output(np.zeros(lists + 1, np.int64), np.empty(most_pairs, np.int32), np.empty(most_pairs, np.float32))


@kernel
def keep_best(space: Workspace, count: int, k: int, out: Output, index: int) -> None:
    """Write the best `k` of the workspace's first `count` candidates as list number `index`."""
    keys, rows, scores = space.keys, space.rows, space.scores
    for i in range(count):
        bits = np.float32(scores[i] + np.float32(0)).view(np.uint32)  # Adding zero makes -0.0 equal to 0.0.
        keys[i] = (uint64(_flip(bits)) << uint64(32)) | uint64(rows[i])
    kept = min(count, k)
    _sort_head(space, count, kept)
    start = out.offsets[index]
    kept_rows, kept_bits = out.rows[start:], out.scores[start:].view(np.uint32)
    for i in range(kept):
        kept_rows[i] = uint32(keys[i])
        kept_bits[i] = _flip(uint32(keys[i] >> uint64(32)))
    out.offsets[index + 1] = start + kept


@kernel(inline="always")
def _flip(bits: np.uint32) -> np.uint32:
    """Maps a float's bits to an integer that rises as the float falls, and back."""
    return uint32(bits if bits >> 31 else bits ^ 0x7FFFFFFF)


@kernel
def _sort_head(space: Workspace, count: int, wanted: int) -> None:
    """Bucket by leading bits until every bucket is small, leaving out those past `wanted`; then insertion sort."""
    keys, spare, buckets, pending = space.keys, space.spare, space.buckets, space.pending
    end, waiting = count, int(count > _INSERTION_LIMIT)
    pending[0, 0], pending[0, 1] = 0, count
    while waiting:
        waiting -= 1
        start, stop = pending[waiting, 0], pending[waiting, 1]
        part, scattered = keys[start:stop], spare[start:stop]
        low = high = part[0]
        for i in range(len(part)):
            low, high = min(low, part[i]), max(high, part[i])
        if low == high:
            continue
        shift = uint64(max(0, int(np.log2(float(high - low))) - min(int(np.log2(len(part))), _MAX_BUCKET_BITS - 2) - 1))
        used = int((high - low) >> shift) + 1
        buckets[:used] = 0
        for i in range(len(part)):
            buckets[(part[i] - low) >> shift] += 1
        filled = 0
        for bucket in range(used):
            size = int64(buckets[bucket])
            buckets[bucket] = filled
            if start + filled < wanted:
                if size > _INSERTION_LIMIT:
                    pending[waiting, 0], pending[waiting, 1] = start + filled, start + filled + size
                    waiting += 1
                if start + filled + size >= wanted:
                    end = start + filled + size
            filled += size
        for i in range(len(part)):
            bucket_of = (part[i] - low) >> shift
            scattered[buckets[bucket_of]] = part[i]
            buckets[bucket_of] += 1
        for i in range(len(part)):
            part[i] = scattered[i]
    for i in range(1, end):
        key, place = keys[i], uint64(i)
        while place and keys[place - uint64(1)] > key:
            keys[place] = keys[place - uint64(1)]
            place -= uint64(1)
        keys[place] = key
