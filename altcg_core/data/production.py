"""The lists that the user's site shows today, as they stood at a cutoff."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from altcg_core.data.as_of import snapshot_days
from altcg_core.data.catalog import Catalog
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of
from altcg_core.store.arrays import load_arrays, save_arrays

_FILE = "production.parquet"


def store_production(tables: Path, folder: Path, catalog: Catalog, cutoff: datetime, undated_too: bool) -> None:
    """Stores the latest lists that are dated at or before the cutoff, as rows of the catalog.

    Undated lists could hold a history fold's labels, so they are used only with `undated_too`.
    """
    days = [day for day in snapshot_days(tables / _FILE) if day <= cutoff.date()]
    dated = pc.field("snapshot_date")
    table = pq.read_table(tables / _FILE, filters=dated == days[-1] if days else dated.is_null() & undated_too)
    references, rows = (catalog.rows_of(table[name]) for name in ("reference_id", "candidate_id"))
    known = (references >= 0) & (rows >= 0)
    order = np.flatnonzero(known)[np.lexsort((rows[known], table["rank"].to_numpy()[known], references[known]))]
    save_arrays(folder / _FILE, {"reference": references[order], "candidate": rows[order]})


def load_production(folder: Path, listings: int) -> Candidates:
    """The lists that `store_production` stored, with 1 / rank as the score."""
    pairs = load_arrays(folder / _FILE)
    offsets, rows = offsets_of(np.bincount(pairs["reference"], minlength=listings)), pairs["candidate"]
    lists = Candidates(np.arange(listings, dtype=np.int32), offsets, rows, rows, np.zeros(len(rows), np.uint8))
    return lists.with_scores(1 / (lists.positions + 1))
