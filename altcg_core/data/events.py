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
from altcg_core.sparse import group_by, run_numbers
from altcg_core.store.arrays import load_arrays, save_arrays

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
    def load(cls, folder: Path, where: pc.Expression | None = None) -> Self:
        return cls(**load_arrays(folder / _LOG, where))


def microseconds(moment: datetime) -> int:
    return int(np.datetime64(moment, "us").astype(np.int64))


def encode_log(folder: Path) -> None:
    """Turn the ids of `events.parquet` into integers once, so that no window has to touch text again."""

    def column(name: str) -> pa.ChunkedArray:
        return pq.read_table(folder / "events.parquet", columns=[name])[name]

    user_ids = column("user_id")
    users = np.zeros(len(user_ids), np.int32)
    if len(user_ids) > 1:
        np.cumsum(pc.not_equal(user_ids[1:], user_ids[:-1]).to_numpy(), out=users[1:])
    del user_ids
    listings = pc.dictionary_encode(column("listing_id")).combine_chunks()
    pq.write_table(pa.table({"listing_id": listings.dictionary}), folder / _LOGGED_IDS)
    nights = pc.subtract(column("check_out").cast(pa.int32()), column("check_in").cast(pa.int32()))
    Events(
        users=users,
        sessions=run_numbers(column("session").to_numpy()),
        rows=listings.indices.to_numpy(),
        times=column("timestamp").cast(pa.int64()).to_numpy(),
        types=column("event_type").to_numpy(),
        guests=column("guests").to_numpy(),
        nights=nights.cast(pa.float32()).to_numpy(),
    ).save(folder)


def events_between(folder: Path, catalog: Catalog, start: datetime, stop: datetime) -> tuple[Events, dict[str, int]]:
    """The catalog's events in `[start, stop)` without crawlers, and counts of what was set aside."""
    log = Events.load(folder, (pc.field("times") >= microseconds(start)) & (pc.field("times") < microseconds(stop)))
    crawlers = _crawlers(log)
    rows = catalog.rows_of(pq.read_table(folder / _LOGGED_IDS)["listing_id"])[log.rows]
    human = ~np.isin(log.users, crawlers)
    kept = np.flatnonzero(human & (rows >= 0))
    # Users are renumbered by where they first looked, which keeps a region's audiences together in memory.
    users = run_numbers(log.users[kept])
    first_rows = rows[kept[np.flatnonzero(np.diff(users, prepend=-1))]]
    events = replace(log, rows=rows).take(kept[group_by(first_rows[users], len(catalog)).targets])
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
