"""A catalog of one listing and some published ones, for the pipeline's rules and sources to run on."""

from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from altcg_core.data.amenities import AmenitySets, amenity_sets
from altcg_core.data.catalog import Catalog
from altcg_core.data.overrides import BLOCKED
from altcg_core.lists.sparse import Adjacency, offsets_of
from altcg_core.publishing.publication import plain_rows


class Excerpt(Catalog):
    """These rows of a published catalog, and last a listing that need not be in it.

    Its arrays are cut from the whole catalog's, which is much quicker than deriving them from a table again. So
    `table` holds only the columns that are read from it directly.
    """

    def __init__(self, whole: Catalog, rows: np.ndarray, listing: pa.Table) -> None:
        self._whole, self._rows, self._listing = whole, rows, listing
        self._file, self._arrays = None, {}

    def __len__(self) -> int:
        return len(self._rows) + 1

    @cached_property
    def table(self) -> pa.Table:  # type: ignore[override]
        wanted = ("listing_id", "latitude", "longitude", BLOCKED, *self._whole.own_columns)
        return pa.table({name: self.column(name) for name in wanted if name in self._whole.table.column_names})

    def column(self, name: str) -> pa.ChunkedArray:
        theirs = self._whole.column(name).take(self._rows)
        own = self._listing[name].cast(theirs.type).chunks if self._states(name) else [pa.nulls(1, theirs.type)]
        return pa.chunked_array([*theirs.chunks, *own], theirs.type)

    def columns(self, *names: str) -> pa.Table:
        both = [plain_rows(self._whole, self._rows), self._listing]
        return pa.concat_tables(both, promote_options="permissive").select(names)

    def number(self, name: str) -> np.ndarray:
        own = self._listing[name][0].as_py() if self._states(name) else np.nan
        return np.append(self._whole.number(name)[self._rows], np.float32(own))

    def codes(self, name: str) -> np.ndarray:
        if name.endswith("_id"):  # There are too many for a dictionary.
            return super().codes(name)
        known, own = codes_by_text(self._whole, name), -1
        if self._states(name):
            own = known.get(_lowered(self._listing[name])[0], len(known))
        return np.append(self._whole.codes(name)[self._rows], np.int32(own))

    @cached_property
    def amenities(self) -> AmenitySets:
        (theirs, columns), rows = self._whole.remembered("amenity columns", _amenities_by_name), self._rows
        names = set(_lowered(pc.list_flatten(self._listing["amenities"])))
        known = np.array(sorted(columns[name] for name in names & columns.keys()), np.int32)
        own = amenity_sets(sp.csr_array((np.ones(len(known), bool), known, [0, len(known)]), (1, len(columns))))
        rare_counts = theirs.rare_offsets[rows + 1] - theirs.rare_offsets[rows]
        return AmenitySets(
            np.append(theirs.sizes[rows], np.int32(len(names))),
            np.concatenate([theirs.bits[rows], own.bits]),
            offsets_of(np.append(rare_counts, len(own.rare))),
            np.append(Adjacency(theirs.rare_offsets, theirs.rare).of(rows), own.rare),
        )

    def _states(self, name: str) -> bool:
        return self._listing.schema.get_field_index(name) >= 0 and not self._listing[name].null_count


def codes_by_text(catalog: Catalog, name: str) -> dict[str, int]:
    """The code of each value of a column, in lower case and in the order of the codes."""
    return catalog.remembered(f"codes of {name}", partial(_codes_by_text, name))


def _codes_by_text(name: str, catalog: Catalog) -> dict[str, int]:
    codes = catalog.codes(name)
    examples = np.zeros(codes.max(initial=-1) + 2, np.int64)  # Missing values, whose code is -1, land in the last.
    examples[codes] = np.arange(len(codes))
    return {text: code for code, text in enumerate(_lowered(catalog.column(name).take(examples[:-1])))}


def _amenities_by_name(catalog: Catalog) -> tuple[AmenitySets, dict[str, int]]:
    matrix, names = catalog.amenity_matrix()
    return amenity_sets(matrix), {name: column for column, name in enumerate(names)}


def _lowered(texts: pa.ChunkedArray) -> list[str]:
    return pc.utf8_lower(texts.cast(pa.string())).to_pylist()
