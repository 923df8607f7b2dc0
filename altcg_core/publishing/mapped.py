"""Groups of arrays as NumPy files that are memory-mapped, so that opening one costs nothing."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import xxhash

from altcg_core.reranking.journeys import Journeys

Group = TypeVar("Group", bound=NamedTuple)
_ALIGNMENT = 64


def file_of(folder: Path, kind: type, field: str) -> Path:
    return folder / f"{kind.__name__.lower()}.{field}.npy"


def save_group(folder: Path, group: NamedTuple) -> None:
    for field, values in group._asdict().items():
        np.save(file_of(folder, type(group), field), np.ascontiguousarray(values), allow_pickle=False)


def map_group(folder: Path, kind: type[Group], read_only: bool = False, absent: Group | None = None) -> Group:
    """Maps a group's arrays. `absent` supplies any whose file is not there.

    By default they are copy-on-write, because Numba would compile each kernel again for read-only ones.
    """

    def mapped(field: str) -> np.ndarray:
        if absent is not None and not file_of(folder, kind, field).exists():
            return getattr(absent, field)
        return np.asarray(np.load(file_of(folder, kind, field), "r" if read_only else "c"))

    make: Any = kind
    return make(*map(mapped, kind._fields))


def save_arrays_in_one(file: Path, arrays: Iterable[np.ndarray]) -> None:
    """NumPy's format for each, end to end, and then a checksum. So one rename can replace them all."""
    with file.open("w+b") as output:
        for values in arrays:
            np.lib.format.write_array(output, np.ascontiguousarray(values), (1, 0), allow_pickle=False)
            output.write(bytes(-output.tell() % _ALIGNMENT))
        output.seek(0)
        output.write(hashlib.file_digest(output, xxhash.xxh3_64).digest())  # type: ignore[arg-type]


def map_arrays_in_one(file: Path) -> Iterator[np.ndarray]:
    """Maps what `save_arrays_in_one` wrote. A damaged file raises `ValueError`."""
    with file.open("rb") as stored:
        whole, checksum = np.split(np.asarray(np.memmap(stored, np.uint8, "c")), [-8])
        if xxhash.xxh3_64_digest(whole.data) != checksum.tobytes():
            raise ValueError(f"{file} is damaged.")
        stored.seek(0)
        while stored.tell() < len(whole):
            np.lib.format.read_magic(stored)
            shape, _, kind = np.lib.format.read_array_header_1_0(stored)
            size = prod(shape) * kind.itemsize
            yield whole[stored.tell() : stored.tell() + size].view(kind).reshape(shape)
            stored.seek(size + -size % _ALIGNMENT, os.SEEK_CUR)


def map_journeys(folder: Path) -> Journeys:
    """Travellers' events, or nobody's once `altcg prune` has erased them."""
    if all(file_of(folder, Journeys, field).exists() for field in Journeys._fields):
        return map_group(folder, Journeys)
    keys, rows, times, types = (np.empty(0, kind) for kind in (np.int64, np.int32, np.int64, np.int8))
    return Journeys(keys, np.zeros(1, np.int64), rows, times, types, np.empty((0, 3), np.float32))
