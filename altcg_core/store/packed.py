"""Finished lists, in about four bytes a pair. One list is unpacked in a few microseconds, with nothing lost.

A list is a run of integers, written seven bits to a byte: one for its number of tags and how its scores are coded,
and then two for each pair. One holds the tag and how far the candidate's row lies from the reference's, which is little
because rows follow a map curve. The other holds the fall from the score before.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from altcg_core.lists.candidates import STEPS_A_UNIT, Candidates
from altcg_core.runtime.jit import kernel

BYTES_FILE = "packed.bytes"
_FURTHEST = 2**24 / float(STEPS_A_UNIT)
"""Up to this score, a float holds the number of steps exactly."""
_MOST_BYTES = 6
"""Of one integer."""


class Packed(NamedTuple):
    """Some lists: how many pairs and how many bytes each has, and those bytes."""

    lengths: np.ndarray
    sizes: np.ndarray
    contents: np.ndarray


def pack(lists: Candidates) -> Packed:
    steps = lists.scores.clip(-_FURTHEST, _FURTHEST) * STEPS_A_UNIT
    # The slate leaves whole steps. Any other score is kept as its bits.
    in_steps = bool(((steps == np.rint(steps)) & (np.abs(lists.scores) < _FURTHEST)).all())
    scores = steps.astype(np.int32) if in_steps else lists.scores.view(np.int32)
    return Packed(lists.lengths, *_pack(lists.references, lists.offsets, lists.rows, scores, lists.tags, in_steps))


def write_packed(folder: Path, parts: Iterable[Packed]) -> tuple[np.ndarray, np.ndarray]:
    """Writes lists end to end, and returns the length and the size of each."""
    lengths, sizes = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    # Plain writes, because a full disk ends a process that writes through a memory map.
    with (folder / BYTES_FILE).open("wb") as output:
        for part in parts:
            output.write(part.contents.data)
            lengths.append(part.lengths)
            sizes.append(part.sizes)
        output.write(bytes(1))  # So that a listing without a list has a header to read, even in an empty file.
    return np.concatenate(lengths), np.concatenate(sizes)


class PackedLists:
    """The lists that `write_packed` wrote, mapped into memory.

    List `i` lies at byte `starts[i]`, and its first `offsets[i + 1] - offsets[i]` pairs are read.
    """

    def __init__(self, folder: Path, starts: np.ndarray, offsets: np.ndarray) -> None:
        self._stored = np.asarray(np.memmap(folder / BYTES_FILE, mode="r")), starts, offsets

    def read(self, references: np.ndarray, places: np.ndarray | None = None) -> Candidates:
        """The lists of these rows, in any order. `places` are their numbers here, unless those are the rows."""
        references = references.astype(np.int32, copy=False)
        places = references if places is None else places.astype(np.int32)
        return Candidates(references, *_unpack(*self._stored, references, places))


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
    packed: np.ndarray, starts: np.ndarray, stored_offsets: np.ndarray, references: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    offsets = np.zeros(len(references) + 1, np.int64)
    for index, own in enumerate(places):
        offsets[index + 1] = offsets[index] + stored_offsets[own + 1] - stored_offsets[own]
    pairs = offsets[-1]
    rows, scores, tags = np.empty(pairs, np.int32), np.empty(pairs, np.float32), np.empty(pairs, np.uint8)
    for index, reference in enumerate(references):
        header, at = _get(packed, starts[places[index]])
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
