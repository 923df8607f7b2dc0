"""Candidate lists on disk, with an index of their lengths.

Finished lists are many and are read several times, so they are packed into one file, which a publication shares.
Others repeat themselves more, and take less room as one Parquet file a shard.
"""

import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of
from altcg_core.runtime.parallel import shards
from altcg_core.runtime.workers import Workers
from altcg_core.store.arrays import load_arrays, save_arrays
from altcg_core.store.packed import Packed, PackedLists, pack, write_packed

ListMaker = Callable[[np.ndarray], Candidates]
"""From references in rising order to their lists."""

_INDEX = "index.parquet"


class StoredLists:
    """The lists of an artifact, read a shard at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        index = load_arrays(folder / _INDEX)
        self.references, self.lengths = index["reference"], index["length"]
        self._starts = offsets_of(np.bincount(index["shard"]))
        self.sizes = index.get("size")
        """The bytes of each list, where they are packed."""
        self._packed = None if self.sizes is None else (offsets_of(self.sizes), offsets_of(self.lengths))

    @property
    def shards(self) -> list[np.ndarray]:
        return np.split(self.references, self._starts[1:-1]) if len(self.references) else []

    def holds(self, references: np.ndarray) -> np.ndarray:
        if not len(self.references):
            return np.zeros(len(references), bool)
        return self.references.take(self._places(references), mode="clip") == references

    def read(self, references: np.ndarray) -> Candidates:
        """The lists of these references, which must be stored here and be in rising order."""
        if not self.holds(references).all():
            raise LookupError(f"{self._folder} lacks the lists of some of these listings.")
        places = self._places(references)
        if self._packed:  # Mapped anew each time, so that the pages of all shards never add up.
            return PackedLists(self._folder, *self._packed).read(references, places)
        shard_of = np.searchsorted(self._starts, places, side="right") - 1
        return Candidates.join([self._read(shard, places[shard_of == shard]) for shard in np.unique(shard_of)])

    def _places(self, references: np.ndarray) -> np.ndarray:
        # With any other type, NumPy would convert the whole index on each call.
        return np.searchsorted(self.references, references.astype(self.references.dtype))

    def _read(self, shard: int, places: np.ndarray) -> Candidates:
        start, stop = self._starts[shard : shard + 2]
        pairs = load_arrays(self._folder / _shard_file(shard))
        offsets = offsets_of(self.lengths[start:stop])
        lists = Candidates(self.references[start:stop], offsets, pairs["candidate"], pairs["score"], pairs["tag"])
        return lists if len(places) == stop - start else lists.take(places - start)


def write_lists(
    folder: Path, references: np.ndarray, make: ListMaker, workers: Workers, description: str, packed: bool = False
) -> StoredLists:
    """Makes and stores the references' lists a shard at a time, so that they are never all in memory."""
    parts = shards(references)
    index = {"reference": references, "shard": np.repeat(np.arange(len(parts)), [len(part) for part in parts])}
    if packed:
        index["length"], index["size"] = write_packed(
            folder, workers.map(partial(_packed_shard, make), parts, description, folder)
        )
    else:
        written = workers.map(partial(_write_shard, folder, make), list(enumerate(parts)), description, folder)
        index["length"] = np.concatenate([np.empty(0, np.int64), *written])
        for abandoned in folder.glob("*.part"):
            abandoned.unlink(missing_ok=True)
    save_arrays(folder / _INDEX, index)
    return StoredLists(folder)


def _packed_shard(make: ListMaker, references: np.ndarray) -> Packed:
    return pack(make(references))


def _write_shard(folder: Path, make: ListMaker, numbered: tuple[int, np.ndarray]) -> np.ndarray:
    # A worker that was given up for lost may still be writing the same shard, so each has a file of its own.
    lists, own = make(numbered[1]), folder / f"{uuid.uuid4().hex}.part"
    save_arrays(own, {"candidate": lists.rows, "score": lists.scores, "tag": lists.tags})
    own.replace(folder / _shard_file(numbered[0]))
    return lists.lengths


def _shard_file(shard: int) -> str:
    return f"pairs-{shard:05d}.parquet"
