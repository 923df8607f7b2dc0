"""Groups of arrays as NumPy files that are memory-mapped, so that opening one costs nothing."""

from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from altcg_core.reranking.journeys import Journeys

Group = TypeVar("Group", bound=NamedTuple)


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


def map_journeys(folder: Path) -> Journeys:
    """Travellers' events, or nobody's once `altcg prune` has erased them."""
    if all(file_of(folder, Journeys, field).exists() for field in Journeys._fields):
        return map_group(folder, Journeys)
    keys, rows, times, types = (np.empty(0, kind) for kind in (np.int64, np.int32, np.int64, np.int8))
    return Journeys(keys, np.zeros(1, np.int64), rows, times, types, np.empty((0, 3), np.float32))
