"""A publication's lists, in about four bytes a pair. One list is unpacked in a few microseconds, with nothing lost.

A list is a run of integers, written seven bits to a byte: one for its number of tags and how its scores are coded,
and then two for each pair. One holds the tag and how far the candidate's row lies from the reference's, which is little
because rows follow a map curve. The other holds the fall from the score before.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numba import int64, uint64

from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of
from altcg_core.ranking.fairness import STEPS_A_UNIT
from altcg_core.runtime.jit import kernel

BYTES_FILE, _STARTS_FILE = "packed.bytes", "packed.starts.npy"
_FURTHEST = 2**24 / float(STEPS_A_UNIT)
"""Up to this score, a float holds the number of steps exactly."""
_MOST_BYTES = 6
"""Of one integer."""


def pack(lists: Candidates) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The references, the number of bytes of each one's list, and the bytes."""
    steps = lists.scores.clip(-_FURTHEST, _FURTHEST) * STEPS_A_UNIT
    # The slate leaves whole steps. Any other score is kept as its bits.
    in_steps = bool(((steps == np.rint(steps)) & (np.abs(lists.scores) < _FURTHEST)).all())
    scores = steps.astype(np.int32) if in_steps else lists.scores.view(np.int32)
    sizes, packed = _pack(lists.references, lists.offsets, lists.rows, scores, lists.tags, in_steps)
    return lists.references, sizes, packed


def write_packed(folder: Path, parts: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]], listings: int) -> None:
    """Writes what `pack` gave for rising references."""
    sizes = np.zeros(listings, np.int64)
    # Plain writes, because a full disk ends a process that writes through a memory map.
    with (folder / BYTES_FILE).open("wb") as output:
        for references, own_sizes, packed in parts:
            sizes[references] = own_sizes
            output.write(packed.data)
        output.write(bytes(1))  # So that a listing without a list has a header to read, even in an empty file.
    np.save(folder / _STARTS_FILE, offsets_of(sizes))


class PackedLists:
    """The lists that `write_packed` wrote, mapped into memory. `offsets` rises by each listing's length."""

    def __init__(self, folder: Path, offsets: np.ndarray) -> None:
        self._bytes = np.asarray(np.memmap(folder / BYTES_FILE, mode="r"))
        self._starts, self._offsets = np.asarray(np.load(folder / _STARTS_FILE, "r")), offsets

    def read(self, references: np.ndarray) -> Candidates:
        """The lists of these rows, in any order."""
        references = references.astype(np.int32, copy=False)
        return Candidates(references, *_unpack(self._bytes, self._starts, self._offsets, references))


@kernel
def _pack(
    references: np.ndarray, offsets: np.ndarray, rows: np.ndarray, scores: np.ndarray, tags: np.ndarray, in_steps: bool
) -> tuple[np.ndarray, np.ndarray]:
    sizes, packed = (
        np.empty(len(references), np.int64),
        np.empty(2 * _MOST_BYTES * (len(rows) + len(offsets)), np.uint8),
    )
    at = kinds = 0
    for tag in tags:
        kinds = max(kinds, tag + 1)
    for index, reference in enumerate(references):
        start, before = at, np.int64(0)
        at = _put(2 * kinds + in_steps, packed, at)
        for pair in range(offsets[index], offsets[index + 1]):
            at = _put(_folded(np.int64(rows[pair]) - reference) * kinds + tags[pair], packed, at)
            at, before = _put(_folded(before - scores[pair]), packed, at), np.int64(scores[pair])
        sizes[index] = at - start
    return sizes, packed[:at]


@kernel
def _unpack(
    packed: np.ndarray, starts: np.ndarray, stored_offsets: np.ndarray, references: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    offsets = np.zeros(len(references) + 1, np.int64)
    for index, reference in enumerate(references):
        offsets[index + 1] = offsets[index] + stored_offsets[reference + 1] - stored_offsets[reference]
    pairs = offsets[-1]
    rows, scores, tags = np.empty(pairs, np.int32), np.empty(pairs, np.float32), np.empty(pairs, np.uint8)
    for index, reference in enumerate(references):
        header, at = _get(packed, starts[reference])
        kinds, in_steps, score = uint64(header >> 1), header & 1, 0
        for pair in range(offsets[index], offsets[index + 1]):
            place, at = _get(packed, at)
            fall, at = _get(packed, at)
            rows[pair], tags[pair] = reference + _unfolded(int64(uint64(place) // kinds)), uint64(place) % kinds
            score -= _unfolded(fall)
            scores[pair] = np.float32(score) / STEPS_A_UNIT if in_steps else np.int32(score).view(np.float32)
    return offsets, rows, scores, tags


@kernel(inline="always")
def _folded(number: int) -> int:
    """Maps 0, -1, 1, -2, ... to 0, 1, 2, 3, ..."""
    return (number << 1) ^ (number >> 63)


@kernel(inline="always")
def _unfolded(number: int) -> int:
    return (number >> 1) ^ -(number & 1)


@kernel(inline="always")
def _put(number: int, packed: np.ndarray, at: int) -> int:
    """The high bit of a byte says that more follow. Returns the next free place."""
    left, place = number, at
    while left > 127:
        packed[place] = left & 127 | 128
        left, place = left >> 7, place + 1
    packed[place] = left
    return place + 1


@kernel(inline="always")
def _get(packed: np.ndarray, at: int) -> tuple[int, int]:
    number, shift, place = np.int64(0), 0, at
    while packed[place] > 127:
        number, shift, place = number | np.int64(packed[place] & 127) << shift, shift + 7, place + 1
    return int(number | np.int64(packed[place]) << shift), place + 1
