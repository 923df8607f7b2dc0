"""One id at a time, in microseconds. `Catalog.rows_of` is for many ids, and reads the whole catalog."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from altcg_core.reranking.keys import key_of, keys_of, text_buffers


class Ids(NamedTuple):
    """A catalog's ids as arrays that can be mapped: their text by row, and their hashes for look-up."""

    offsets: np.ndarray
    characters: np.ndarray
    keys: np.ndarray
    """In rising order."""
    rows: np.ndarray
    """The row of each key."""

    @classmethod
    def of(cls, ids: pa.Array) -> "Ids":
        keys = keys_of(ids)
        rows = np.argsort(keys, kind="stable").astype(np.int32)
        return cls(*text_buffers(ids), keys[rows], rows)


class IdIndex:
    """Turns ids into catalog rows, and back."""

    def __init__(self, ids: Ids) -> None:
        # Indexing a memoryview is several times quicker than indexing an array.
        self._offsets, self._characters, self._keys, self._rows = (array.data for array in ids)

    def ids_of(self, rows: Iterable[int]) -> list[str]:
        offsets, characters = self._offsets, self._characters
        return [str(characters[offsets[row] : offsets[row + 1]], "utf-8") for row in rows]

    def row_of(self, listing_id: str) -> int:
        """-1 for an id that the catalog does not hold."""
        text = listing_id.encode(errors="replace")
        key = key_of(text)
        at = bisect_left(self._keys, key)
        while at < len(self._keys) and self._keys[at] == key:
            row = self._rows[at]
            if self._characters[self._offsets[row] : self._offsets[row + 1]] == text:
                return row
            at += 1
        return -1

    def split(self, values: Iterable[str]) -> list[str]:
        """The ids in these values. Each is an id, or else several joined by commas."""
        parts = (value.split(",") if "," in value and self.row_of(value) < 0 else [value] for value in values)
        return [one for part in parts for one in map(str.strip, part) if one]

    def rows_of(self, values: Iterable[str]) -> np.ndarray:
        """The rows of the ids in these values. Unknown ids are passed over."""
        return np.array([row for one in self.split(values) if (row := self.row_of(one)) >= 0], np.int32)
