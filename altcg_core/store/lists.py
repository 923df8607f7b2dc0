"""Candidate lists on disk: one Parquet file a shard, and an index of list lengths."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from altcg_core.candidates import Candidates
from altcg_core.parallel import in_parallel, shards
from altcg_core.sparse import offsets_of
from altcg_core.store.arrays import load_arrays, save_arrays

_INDEX = "index.parquet"


class StoredLists:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        index = load_arrays(folder / _INDEX)
        self.references, self.lengths = index["reference"], index["length"]
        self._starts = offsets_of(np.bincount(index["shard"]))

    @property
    def shards(self) -> list[np.ndarray]:
        return np.split(self.references, self._starts[1:-1]) if len(self.references) else []

    def read(self, references: np.ndarray) -> Candidates:
        """The lists of these references, which must be stored here and be in rising order."""
        places = np.searchsorted(self.references, references)
        shard_of = np.searchsorted(self._starts, places, side="right") - 1
        return Candidates.join([self._read(shard, places[shard_of == shard]) for shard in np.unique(shard_of)])

    def _read(self, shard: int, places: np.ndarray) -> Candidates:
        start, stop = self._starts[shard : shard + 2]
        pairs = load_arrays(self._folder / _shard_file(shard))
        offsets = offsets_of(self.lengths[start:stop])
        lists = Candidates(self.references[start:stop], offsets, pairs["candidate"], pairs["score"], pairs["tag"])
        return lists if len(places) == stop - start else lists.take(places - start)


def write_lists(
    folder: Path, references: np.ndarray, make: Callable[[np.ndarray], Candidates], threads: int, description: str
) -> StoredLists:
    """Make and store the lists a shard at a time, so that they are never all in memory."""
    parts = shards(references)

    def write(shard: int) -> np.ndarray:
        lists = make(parts[shard])
        save_arrays(folder / _shard_file(shard), {"candidate": lists.rows, "score": lists.scores, "tag": lists.tags})
        return lists.lengths

    lengths = np.concatenate([np.empty(0, np.int64), *in_parallel(write, range(len(parts)), threads, description)])
    shard_of = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    save_arrays(folder / _INDEX, {"reference": references, "length": lengths, "shard": shard_of})
    return StoredLists(folder)


def _shard_file(shard: int) -> str:
    return f"pairs-{shard:05d}.parquet"
