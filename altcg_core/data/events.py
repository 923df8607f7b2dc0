"""Events as integer arrays: the whole log once, and then any window of it."""

from dataclasses import dataclass, fields, replace
from datetime import datetime
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from altcg_core.data.catalog import Catalog
from altcg_core.data.impressions import encode_impressions
from altcg_core.data.tables import run_numbers_of
from altcg_core.lists.sparse import group_by, run_numbers
from altcg_core.runtime.parallel import together
from altcg_core.store.arrays import load_arrays, load_between, save_arrays

CRAWLER_LISTINGS = 1000
DAY = 86_400_000_000
_LOG, _LOGGED_IDS = "log.parquet", "logged_ids.parquet"


@dataclass(frozen=True)
class Events:
    """Sorted by user, session and time. Users and sessions are numbers that rise down the arrays."""

    users: np.ndarray
    sessions: np.ndarray
    rows: np.ndarray
    times: np.ndarray
    """Microseconds since 1970."""
    types: np.ndarray
    guests: np.ndarray
    nights: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    def save(self, folder: Path) -> None:
        save_arrays(folder / _LOG, vars(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**load_arrays(folder / _LOG))


def microseconds(moment: datetime) -> int:
    return int(np.datetime64(moment, "us").astype(np.int64))


def encode_log(folder: Path, threads: int = 1) -> None:
    """Turn the ids of the events and impressions into integers once, so that no window has to touch text again."""

    def column(name: str) -> pa.ChunkedArray:
        return pq.read_table(folder / "events.parquet", columns=[name])[name]

    def listings() -> np.ndarray:
        shown = pq.read_table(folder / "impressions.parquet", columns=["listing_id"])["listing_id"]
        ids = pa.chunked_array([*column("listing_id").chunks, *shown.chunks], pa.string())
        coded = pc.dictionary_encode(ids).combine_chunks()
        pq.write_table(pa.table({"listing_id": coded.dictionary}), folder / _LOGGED_IDS, use_dictionary=False)
        of_events, of_impressions = np.split(coded.indices.to_numpy(), [len(ids) - len(shown)])
        encode_impressions(folder, of_impressions)
        return of_events

    def others() -> dict[str, np.ndarray]:
        nights = pc.subtract(column("check_out").cast(pa.int32()), column("check_in").cast(pa.int32()))
        return {
            "users": run_numbers_of(column("user_id")),
            "sessions": run_numbers(column("session").to_numpy()),
            "times": column("timestamp").cast(pa.int64()).to_numpy(),
            "types": column("event_type").to_numpy(),
            "guests": column("guests").to_numpy(),
            "nights": nights.cast(pa.float32()).to_numpy(),
        }

    rows, columns = together(threads, listings, others)
    Events(rows=rows, **columns).save(folder)


def logged_rows(folder: Path, catalog: Catalog) -> np.ndarray:
    """The catalog's row, or -1, for each listing number of the encoded log."""
    return catalog.rows_of(pq.read_table(folder / _LOGGED_IDS)["listing_id"])


def events_between(
    folder: Path, rows_of_logged: np.ndarray, start: datetime, stop: datetime
) -> tuple[Events, dict[str, int]]:
    """The catalog's events in `[start, stop)` without crawlers, and counts of what was set aside."""
    log = Events(**load_between(folder / _LOG, microseconds(start), microseconds(stop)))
    crawlers, rows = _crawlers(log), rows_of_logged[log.rows]
    human = ~np.isin(log.users, crawlers)
    kept = np.flatnonzero(human & (rows >= 0))
    # Users are renumbered by where they first looked, which keeps a region's audiences together in memory.
    users = run_numbers(log.users[kept])
    first_rows = rows[kept[np.flatnonzero(np.diff(users, prepend=-1))]]
    events = replace(log, rows=rows).take(kept[group_by(first_rows[users], int(rows.max(initial=0)) + 1).targets])
    counts = {
        "crawlers": len(crawlers),
        "crawler_events": len(log) - int(human.sum()),
        "events_outside_catalog": int(human.sum()) - len(kept),
    }
    return replace(events, users=run_numbers(events.users), sessions=run_numbers(events.sessions)), counts


def count_crawlers(folder: Path) -> int:
    """Over the whole log."""
    return len(_crawlers(Events.load(folder)))


def _crawlers(log: Events) -> np.ndarray:
    busy = np.bincount(log.users)[log.users] > CRAWLER_LISTINGS
    pairs = np.unique(log.users[busy].astype(np.int64) << 32 | log.rows[busy])
    users, listings = np.unique(pairs >> 32, return_counts=True)
    return users[listings > CRAWLER_LISTINGS]
