"""The listings of one moment, and the only mapping between public ids and rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy.sparse as sp

from altcg_core.data.amenities import AmenitySets, amenity_matrix, amenity_sets
from altcg_core.data.schema import LISTINGS, own_columns
from altcg_core.data.tables import read_coded
from altcg_core.lists.geo import curve_positions, unit_vectors
from altcg_core.lists.sparse import dense_ranks, offsets_of

FILE = "catalog.parquet"
PLACE_LEVELS = ("neighborhood", "city", "region", "country")
ORDERED_BY = ("latitude", "longitude", "market", *PLACE_LEVELS, "listing_id")
IS_REFERENCE = "is_reference"
_BULKY = ("title", "description", "amenities")
Derived = TypeVar("Derived")


def row_order(table: pa.Table) -> pa.Array:
    """The order of a catalog's rows: along a space-filling curve, then those without coordinates by place.

    The input's order plays no part.
    """
    latitude, longitude = (table[name].to_numpy() for name in ("latitude", "longitude"))
    unlocated = np.isnan(latitude)
    curve = pa.array(curve_positions(np.nan_to_num(latitude), np.nan_to_num(longitude)), mask=unlocated)
    places = {name: pc.utf8_lower(table[name]) for name in ("market", *reversed(PLACE_LEVELS))}
    keys = pa.table({"curve": curve, **places, "listing_id": table["listing_id"]}).combine_chunks()
    return pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names])


class Catalog:
    """The stored listing columns, with `age_days` and `open_days`, as arrays indexed by row."""

    def __init__(self, table: pa.Table, file: Path | None = None) -> None:
        self.table, self._file = table, file
        self._arrays: dict[tuple[str, ...], Any] = {}

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Open a stored catalog. Titles, descriptions and amenities stay on disk until they are asked for."""
        file = folder / FILE
        return cls(pq.read_table(file, columns=[n for n in pq.read_schema(file).names if n not in _BULKY]), file)

    def __len__(self) -> int:
        return self.table.num_rows

    def columns(self, *names: str) -> pa.Table:
        """Any columns, including the text that is not kept in memory. Stored amenities come as codes."""
        return read_coded(self._file, list(names)) if self._file else self.table.select(names)

    def batches(self, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
        """Any columns of all rows, a few at a time."""
        if self._file:
            stored = pq.ParquetFile(self._file, buffer_size=2**20)
            return stored.iter_batches(size, columns=list(names), use_threads=False)
        return iter(self.table.select(names).to_batches(size))

    def describe(self, rows: np.ndarray, names: Sequence[str]) -> pa.Table:
        """Any columns of a few rows, without reading those of all the others."""
        if not self._file:
            return self.table.select(names).take(rows)
        with pq.ParquetFile(self._file) as stored:
            sizes = np.array([stored.metadata.row_group(group).num_rows for group in range(stored.num_row_groups)])
            starts = offsets_of(sizes)
            groups, places = np.unique(np.searchsorted(starts, rows, side="right") - 1, return_inverse=True)
            within = rows - starts[groups][places] + offsets_of(sizes[groups])[places]
            return stored.read_row_groups(groups.tolist(), list(names)).take(within)

    @cached_property
    def references(self) -> np.ndarray:
        """The rows that need lists."""
        rows = np.arange(len(self), dtype=np.int32)
        return rows[self.table[IS_REFERENCE].to_numpy()] if IS_REFERENCE in self.table.column_names else rows

    @cached_property
    def own_columns(self) -> dict[str, str]:
        """The team's own columns, and whether each is a number, a category or a flag."""
        return own_columns(self.table.schema)

    @cached_property
    def ids(self) -> pa.Array:
        """The public id of each row."""
        return self.table["listing_id"].combine_chunks()

    def rows_of(self, ids: Sequence[str] | pa.Array | pa.ChunkedArray) -> np.ndarray:
        """The row of each public id, or -1 for one that the catalog does not hold."""
        if not len(ids):
            return np.empty(0, np.int32)
        wanted = ids if isinstance(ids, pa.Array | pa.ChunkedArray) else pa.array(ids, pa.string())
        return pc.index_in(wanted, self.ids).fill_null(-1).to_numpy()

    @cached_property
    def points(self) -> np.ndarray:
        """Each listing's position as a unit vector, NaN without coordinates."""
        return unit_vectors(self.table["latitude"].to_numpy(), self.table["longitude"].to_numpy())

    @cached_property
    def located(self) -> np.ndarray:
        """Whether each listing has coordinates."""
        return ~np.isnan(self.points[:, 0])

    def remembered(self, name: str, make: Callable[["Catalog"], Derived]) -> Derived:
        """Something derived from this catalog, which `make` computes on first use."""
        if (name,) not in self._arrays:
            self._arrays[name,] = make(self)
        return self._arrays[name,]

    def number(self, name: str) -> np.ndarray:
        """A numeric or true-or-false column as float32, NaN where missing."""
        if ("number", name) not in self._arrays:
            self._arrays["number", name] = np.array(self.column(name).cast(pa.float32()).to_numpy())
        return self._arrays["number", name]

    def codes(self, name: str) -> np.ndarray:
        """A text or true-or-false column as integers, -1 where missing. Letter case is ignored, except in ids."""
        if ("codes", name) not in self._arrays:
            encoded = pc.dictionary_encode(self.column(name).cast(pa.string())).combine_chunks()
            codes = encoded.indices
            if not name.endswith("_id"):
                codes = pc.dictionary_encode(pc.utf8_lower(encoded.dictionary)).indices.take(codes)
            self._arrays["codes", name] = np.array(codes.fill_null(-1).to_numpy())
        return self._arrays["codes", name]

    def column(self, name: str) -> pa.ChunkedArray:
        """A column that is kept in memory. A catalog that was stored before it existed has no value in it."""
        if name in self.table.column_names:
            return self.table[name]
        return pa.chunked_array([pa.nulls(len(self), LISTINGS.field(name).type)])

    def any_column(self, name: str) -> pa.ChunkedArray:
        """Like `column`, but text that is not in memory is read."""
        return self.columns(name)[0] if name in _BULKY else self.column(name)

    def place(self, level: str) -> np.ndarray:
        """Codes for one of `PLACE_LEVELS` that tell apart places of one name, such as two cities called Paris."""
        if ("place", level) not in self._arrays:
            key = np.zeros(len(self), np.int64)
            for name in PLACE_LEVELS[PLACE_LEVELS.index(level) :]:
                key = dense_ranks(key) if key.max(initial=0) >= 2**31 else key  # So that it cannot overflow.
                key = key * (self.codes(name).max(initial=0) + 2) + self.codes(name) + 1
            self._arrays["place", level] = np.where(self.codes(level) >= 0, dense_ranks(key), -1).astype(np.int32)
        return self._arrays["place", level]

    def amenity_matrix(self) -> tuple[sp.csr_array, list[str]]:
        """A listings-by-amenities matrix of ones, and the name of each column."""
        return amenity_matrix(self.columns("amenities")["amenities"])

    @cached_property
    def amenities(self) -> AmenitySets:
        """Each listing's amenities, packed for quick overlaps."""
        return amenity_sets(self.amenity_matrix()[0])
