"""What was shown to travellers in a window."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from altcg_core.data.logs import EVENT_USERS, LogRows, read_columns
from altcg_core.lists.sparse import offsets_of, run_numbers
from altcg_core.store.arrays import load_arrays, save_arrays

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


def impressions_between(
    folder: Path, rows_of_logged: np.ndarray, start: datetime, stop: datetime, bots: np.ndarray
) -> Impressions:
    """What an input says was shown in `[start, stop)`, except to the users whom its events number as in `bots`."""
    log = LogRows(folder, "impressions", start, stop)
    lists, rows = log.sessions, log.listings_as(rows_of_logged)
    places = np.arange(len(lists), dtype=np.int32) - offsets_of(np.bincount(lists)).astype(np.int32)[lists]
    kept = (rows >= 0) & (places < DEEPEST_PLACE)
    if len(bots):
        kept &= ~np.isin(read_columns(folder / EVENT_USERS)[0].to_numpy(), bots)[log.users]
    return Impressions(run_numbers(lists[kept]), rows[kept], places[kept], log.times[kept])
