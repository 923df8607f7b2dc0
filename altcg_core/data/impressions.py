"""What was shown to travellers in a window."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from altcg_core.data.tables import run_numbers_of
from altcg_core.lists.sparse import offsets_of, run_numbers
from altcg_core.store.arrays import load_arrays, load_between, save_arrays

DEEPEST_PLACE = 100  # Hardly anyone scrolls further, and the pairs of a list grow with the square of its length.
_FILE = "shown.parquet"
_NO_ROWS = partial(np.empty, 0, np.int32)


@dataclass(frozen=True)
class Impressions:
    """The listings in each list that was shown, sorted by list and place. Both are numbered from 0."""

    lists: np.ndarray = field(default_factory=_NO_ROWS)
    rows: np.ndarray = field(default_factory=_NO_ROWS)
    places: np.ndarray = field(default_factory=_NO_ROWS)
    times: np.ndarray = field(default_factory=partial(np.empty, 0, np.int64))

    def save(self, folder: Path) -> None:
        save_arrays(folder / _FILE, vars(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**load_arrays(folder / _FILE))


def encode_impressions(folder: Path, listings: np.ndarray, users_of_events: pa.ChunkedArray | None) -> None:
    """Stores the impressions as integers. `listings` numbers the listing of each row of `impressions.parquet`."""
    table = pq.read_table(folder / "impressions.parquet", columns=["user_id", "list_id", "timestamp"])
    lists, times = run_numbers_of(table["user_id"], table["list_id"]), table["timestamp"].cast(pa.int64()).to_numpy()
    # Events are sorted by user, so a user's number there is their place among the distinct ids.
    known = pc.unique(users_of_events) if users_of_events else pa.array([], pa.string())
    users = pc.index_in(table["user_id"], known).fill_null(-1).to_numpy()
    save_arrays(folder / _FILE, {"lists": lists, "rows": listings, "times": times, "users": users})


def impressions_between(
    folder: Path, rows_of_logged: np.ndarray, start: int, stop: int, bots: np.ndarray
) -> Impressions:
    """What was shown in `[start, stop)`, in microseconds since 1970, except to the users numbered in `bots`."""
    logged = load_between(folder / _FILE, start, stop)
    lists, rows = run_numbers(logged["lists"]), rows_of_logged[logged["rows"]]
    places = (np.arange(len(lists)) - offsets_of(np.bincount(lists))[lists]).astype(np.int32)
    kept = (rows >= 0) & (places < DEEPEST_PLACE) & ~np.isin(logged["users"], bots)
    return Impressions(run_numbers(lists[kept]), rows[kept], places[kept], logged["times"][kept])
