"""Reading a system's finished lists from a home."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from altcg_core.config.systems import MAX_LIST
from altcg_core.data.catalog import Catalog
from altcg_core.data.comparisons import distance_km
from altcg_core.data.list_tables import SHOWN, as_table
from altcg_core.errors import AltcgError
from altcg_core.lists.candidates import Candidates
from altcg_core.publishing.export import write_tables
from altcg_core.runtime.parallel import available_threads, in_parallel
from altcg_core.store.home import Home
from altcg_core.store.lists import StoredLists


class FinishedLists:
    """Lists are always read against the catalog that they were made from."""

    def __init__(self, home: Home, system: str | None = None, cutoff: date | None = None) -> None:
        self._store, self.built = home.store, home.find(system, cutoff)
        self.artifact = home.store.get(self.built.artifact)
        self.catalog = Catalog.load(self.artifact.input("graph").input("catalog").path)
        self.stored = StoredLists(self.artifact.path)
        self.sources: list[str] = self.artifact.result.summary["sources"]

    def export(self, file: Path, k: int | None = None) -> int:
        return write_tables(file, self.tables(k))

    def tables(self, k: int | None = None) -> Iterator[pa.Table]:
        def table(shard: np.ndarray) -> pa.Table:
            return as_table(self.stored.read(shard).head(k or MAX_LIST), self.catalog, self.sources)

        with self._store.in_use():
            yield from in_parallel(table, self.stored.shards, available_threads(), "export")

    def row_of(self, listing_id: str) -> np.ndarray:
        row = self.catalog.rows_of([listing_id]).copy()
        if row[0] < 0:
            example = self.catalog.ids[0].as_py()
            raise AltcgError(
                f"The catalog as of {self.built.cutoff} has no listing {listing_id!r}. Its ids look like {example!r}."
            )
        return row

    def list_of(self, listing_id: str, k: int) -> Candidates:
        row = self.row_of(listing_id)
        if not self.stored.holds(row)[0]:
            raise AltcgError(
                f"{listing_id!r} is in the catalog, but was not among the references at {self.built.cutoff}, so it "
                "has no list. Add it to the `references` table, or unset references.sample."
            )
        return self.stored.read(row).head(k)

    def similar(self, listing_id: str, k: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """The listing itself, and its alternatives."""
        lists = self.list_of(listing_id, k)
        own, *others = self.catalog.describe(np.concatenate([lists.references, lists.rows]), SHOWN).to_pylist()
        ranked = as_table(lists, self.catalog, self.sources).select(["rank", "score", "source"])
        ranked = ranked.append_column("distance_km", pa.array(distance_km(self.catalog, lists), from_pandas=True))
        return own, [listing | place for listing, place in zip(others, ranked.to_pylist(), strict=True)]
