"""A team's own lists and vectors, as they stood at a cutoff.

The table `production` is such lists too. Each table is taken at its latest snapshot up to a given day.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from altcg_core.data.as_of import snapshot_days
from altcg_core.data.catalog import Catalog
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of
from altcg_core.store.arrays import load_arrays, save_arrays


@dataclass(frozen=True)
class OwnTables:
    """Where one fold finds the team's tables."""

    lists_folder: Path
    """Where `store_lists` wrote."""
    input_folder: Path
    until: date

    def lists(self, table: str, listings: int) -> Candidates | None:
        """A table of candidates, with a list for every listing. None if there is no such table."""
        file = self.lists_folder / f"{table}.parquet"
        return load_pairs(file, listings) if file.exists() else None

    def vectors(self, table: str, catalog: Catalog) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A table of embeddings in batches: catalog rows, and their vectors."""
        file = self.input_folder / f"{table}.parquet"
        stored, chosen = ds.dataset(file), _in_force(file, self.until, undated_too=True)
        rows, start = catalog.rows_of(stored.to_table(["listing_id"], chosen)[0]), 0
        for batch in filter(len, stored.to_batches(["vector"], chosen, batch_readahead=1)):
            own, start = rows[start : start + len(batch)], start + len(batch)
            yield own[own >= 0], batch[0].flatten().to_numpy().reshape(len(batch), -1)[own >= 0]


def store_lists(file: Path, folder: Path, catalog: Catalog, until: date, undated_too: bool) -> None:
    """Stores a table of candidates in `folder`, as rows of the catalog.

    Undated lists could hold a history fold's labels, so they are used only with `undated_too`.
    """
    table = pq.read_table(file, filters=_in_force(file, until, undated_too))
    references, rows = (catalog.rows_of(table[name]) for name in ("reference_id", "candidate_id"))
    save_pairs(folder / file.name, references, rows, table["score"].to_numpy(), table["rank"].to_numpy())


def save_pairs(
    file: Path, references: np.ndarray, rows: np.ndarray, scores: np.ndarray, ranks: np.ndarray | None = None
) -> int:
    """Stores the pairs of known listings by rank, and then by falling score. Returns their number.

    Scores are kept only if every pair has one, and they fall down every list.
    """
    known = np.flatnonzero((references >= 0) & (rows >= 0))
    keys = [rows, -scores, *([] if ranks is None else [ranks]), references]
    order = known[np.lexsort([key[known] for key in keys])]
    pairs, scores = {"reference": references[order], "candidate": rows[order]}, scores[order].astype(np.float32)
    rises = (np.diff(scores) > 0) & (np.diff(pairs["reference"]) == 0)
    save_arrays(file, pairs if rises.any() or np.isnan(scores).any() else pairs | {"score": scores})
    return len(order)


def load_pairs(file: Path, listings: int) -> Candidates:
    """The lists that `save_pairs` stored. Where it kept no scores, they are 1 / rank."""
    pairs = load_arrays(file)
    offsets, rows = offsets_of(np.bincount(pairs["reference"], minlength=listings)), pairs["candidate"]
    lists = Candidates(np.arange(listings, dtype=np.int32), offsets, rows, rows, np.zeros(len(rows), np.uint8))
    return lists.with_scores(pairs["score"] if "score" in pairs else 1 / (lists.positions + 1))


def _in_force(file: Path, until: date, undated_too: bool) -> pc.Expression:
    days, dated = [day for day in snapshot_days(file) if day <= until], pc.field("snapshot_date")
    return dated == days[-1] if days else dated.is_null() & undated_too
