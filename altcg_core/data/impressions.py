"""What was shown to travellers in a window."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from altcg_core.data.catalog import Catalog
from altcg_core.sparse import offsets_of, run_numbers
from altcg_core.store.arrays import load_arrays, save_arrays

DEEPEST_PLACE = 100  # Hardly anyone scrolls further, and the pairs of a list grow with the square of its length.
_FILE = "shown.parquet"
_NO_ROWS = partial(np.empty, 0, np.int32)


@dataclass(frozen=True)
class Impressions:
    """Sorted by list and place. Lists are numbered from 0, and so are the places in each."""

    lists: np.ndarray = field(default_factory=_NO_ROWS)
    rows: np.ndarray = field(default_factory=_NO_ROWS)
    places: np.ndarray = field(default_factory=_NO_ROWS)
    times: np.ndarray = field(default_factory=partial(np.empty, 0, np.int64))

    def save(self, folder: Path) -> None:
        save_arrays(folder / _FILE, vars(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**load_arrays(folder / _FILE))


def impressions_between(folder: Path, catalog: Catalog, start: datetime, stop: datetime) -> Impressions:
    order = ["user_id", "list_id", "position", "listing_id", "timestamp"]
    within = (pc.field("timestamp") >= start) & (pc.field("timestamp") < stop)
    table = pq.read_table(folder / "impressions.parquet", columns=order, filters=within)
    if not table.num_rows:
        return Impressions()
    table = table.sort_by([(name, "ascending") for name in order])
    changes = [pc.not_equal(table[name][1:], table[name][:-1]).to_numpy() for name in ("user_id", "list_id")]
    lists = np.concatenate([[0], np.cumsum(changes[0] | changes[1])])
    places = (np.arange(len(lists)) - offsets_of(np.bincount(lists))[lists]).astype(np.int32)
    rows, times = catalog.rows_of(table["listing_id"]), table["timestamp"].cast(pa.int64()).to_numpy()
    kept = (rows >= 0) & (places < DEEPEST_PLACE)
    return Impressions(run_numbers(lists[kept]), rows[kept], places[kept], times[kept])
