"""Each traveller's events in order of time."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from altcg_core.data.bots import find_bots
from altcg_core.data.catalog import Catalog
from altcg_core.data.events import DAY
from altcg_core.data.logs import read_log
from altcg_core.lists.sparse import count_below, offsets_of, run_numbers
from altcg_core.reranking.keys import keys_of
from altcg_core.runtime.jit import kernel


class Journeys(NamedTuple):
    """Every traveller's events in order of time. Those of traveller `i` are `offsets[i]:offsets[i + 1]`."""

    keys: np.ndarray
    """The key of each traveller's user id, in rising order."""
    offsets: np.ndarray
    rows: np.ndarray
    times: np.ndarray
    types: np.ndarray
    stays: np.ndarray
    """For each event, its guests, its nights and the days until its check-in."""

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The number of the traveller with each key, or -1 for one who has no events."""
        if not len(self.keys):
            return np.full(len(keys), -1)
        indexes = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[indexes] == keys, indexes, -1)

    def travellers_of(self, events: np.ndarray) -> np.ndarray:
        """The number of the traveller who made each of these events."""
        return np.searchsorted(self.offsets, events, side="right") - 1

    def first_from(self, travellers: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The index of each traveller's first event at or after a time. Those before it are strictly earlier."""
        return _first_from(self.offsets, self.times, travellers.astype(np.int64), times)


def journeys_between(tables: Path, catalog: Catalog, start: datetime, stop: datetime) -> Journeys:
    """Read the events on the catalog's listings in `[start, stop)`, leaving out bots."""
    return journeys_and_sessions(tables, catalog, start, stop)[0]


def journeys_and_sessions(
    tables: Path, catalog: Catalog, start: datetime, stop: datetime
) -> tuple[Journeys, np.ndarray]:
    """The journeys of `[start, stop)`, and the number of each event's session."""
    columns = ["user_id", "listing_id", "timestamp", "event_type", "guests", "check_in", "check_out", "session"]
    table = read_log(tables, "events", columns, start, stop)
    keys, rows = keys_of(table["user_id"]), catalog.rows_of(table["listing_id"])
    times = table["timestamp"].cast(pa.int64()).to_numpy()
    order = np.lexsort((times, keys))
    order = order[rows[order] >= 0]
    travellers = run_numbers(keys[order])
    order = order[~find_bots(travellers, rows[order], times[order], len(catalog))[travellers]]

    check_in, check_out = (table[n].cast(pa.int32()).cast(pa.float32()).to_numpy() for n in ("check_in", "check_out"))
    stays = np.column_stack([table["guests"].to_numpy(), check_out - check_in, check_in - np.float32(times // DAY)])
    offsets, types = offsets_of(np.bincount(run_numbers(keys[order]))), table["event_type"].to_numpy()
    journeys = Journeys(keys[order[offsets[:-1]]], offsets, rows[order], times[order], types[order], stays[order])
    return journeys, table["session"].to_numpy()[order]


@kernel
def _first_from(offsets: np.ndarray, times: np.ndarray, travellers: np.ndarray, limits: np.ndarray) -> np.ndarray:
    found = np.zeros(len(travellers), np.int64)
    for i, traveller in enumerate(travellers):
        if traveller >= 0:
            start = offsets[traveller]
            found[i] = start + count_below(times[start : offsets[traveller + 1]], limits[i])
    return found
