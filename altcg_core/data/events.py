"""Events as integer arrays: the whole log once, and then any window of it."""

from dataclasses import dataclass, fields, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from altcg_core.data.bots import DAY as DAY
from altcg_core.data.bots import find_bots, shared_ids
from altcg_core.data.catalog import Catalog
from altcg_core.data.impressions import encode_impressions
from altcg_core.data.tables import run_numbers_of
from altcg_core.lists.sparse import group_by, run_numbers
from altcg_core.runtime.parallel import run_concurrently
from altcg_core.store.arrays import load_arrays, load_between, save_arrays

_LOG, _LOGGED_IDS = "log.parquet", "logged_ids.parquet"


@dataclass(frozen=True)
class Events:
    """One array for each column of the events, sorted by user, session and time. Users and sessions are numbers."""

    users: np.ndarray
    sessions: np.ndarray
    rows: np.ndarray
    """Each event's listing, as its row in the catalog."""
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


class Travellers(NamedTuple):
    """Who made each event of a window, once bots and shared ids are told apart from people."""

    numbers: np.ndarray
    is_human: np.ndarray
    counts: dict[str, int]


def microseconds(moment: datetime) -> int:
    """A UTC time as `Events.times` holds it."""
    return int(np.datetime64(moment, "us").astype(np.int64))


def encode_log(folder: Path, threads: int = 1) -> None:
    """Stores the events and impressions with integers for ids, so that no window has to touch text again."""

    def column(name: str) -> pa.ChunkedArray:
        return pq.read_table(folder / "events.parquet", columns=[name])[name]

    def listings() -> np.ndarray:
        shown = pq.read_table(folder / "impressions.parquet", columns=["listing_id"])["listing_id"]
        ids = pa.chunked_array([*column("listing_id").chunks, *shown.chunks], pa.string())
        coded = pc.dictionary_encode(ids).combine_chunks()
        pq.write_table(pa.table({"listing_id": coded.dictionary}), folder / _LOGGED_IDS, use_dictionary=False)
        of_events, of_impressions = np.split(coded.indices.to_numpy(), [len(ids) - len(shown)])
        encode_impressions(folder, of_impressions, column("user_id") if len(shown) else None)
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

    rows, columns = run_concurrently(threads, listings, others)
    Events(rows=rows, **columns).save(folder)


def logged_rows(folder: Path, catalog: Catalog) -> np.ndarray:
    """The catalog's row, or -1, for each listing number of the encoded log."""
    return catalog.rows_of(pq.read_table(folder / _LOGGED_IDS)["listing_id"])


def events_between(
    folder: Path, rows_of_logged: np.ndarray, catalog_size: int, start: datetime, stop: datetime
) -> tuple[Events, dict[str, int], np.ndarray]:
    """The catalog's events in `[start, stop)` without bots, counts of what was set aside, and the bots' numbers."""
    log = Events(**load_between(folder / _LOG, microseconds(start), microseconds(stop)))
    (travellers, human, counts), rows = travellers_of(log, catalog_size), rows_of_logged[log.rows]
    kept = np.flatnonzero(human & (rows >= 0))
    # Users are renumbered by where they first looked, which keeps a region's audiences together in memory.
    users = run_numbers(travellers[kept])
    first_rows = rows[kept[np.flatnonzero(np.diff(users, prepend=-1))]]
    order = kept[group_by(first_rows[users], int(rows.max(initial=0)) + 1).targets]
    events = replace(log, users=travellers, rows=rows).take(order)
    events = replace(events, users=run_numbers(events.users), sessions=run_numbers(events.sessions))
    bots = np.setdiff1d(log.users[~human], log.users[human]) if counts["shared_ids"] else np.unique(log.users[~human])
    return events, counts | {"events_outside_catalog": int(human.sum()) - len(kept)}, bots


def travellers_of(log: Events, catalog_size: int) -> Travellers:
    """Each session of an id that many visitors share becomes a traveller, and then bots are found."""
    numbers, shared = log.users, shared_ids(log.users, log.sessions)
    is_shared = np.isin(log.users, shared)
    if len(shared):
        numbers = run_numbers(np.where(is_shared, -1 - log.sessions, log.users))
    is_bot = find_bots(numbers, log.rows, log.times, catalog_size)
    is_human = ~is_bot[numbers]
    counts = {
        "crawlers": int(is_bot.sum()),
        "crawler_events": len(log) - int(is_human.sum()),
        "shared_ids": len(shared),
        "shared_id_events": int(is_shared.sum()),
    }
    return Travellers(numbers, is_human, counts)


def bot_notices(counts: dict[str, int], start: datetime, stop: datetime) -> list[str]:
    """What `travellers_of` found in a window, in words."""
    span, notices = f"From {start.date()} to {stop.date()}", []
    if counts["crawlers"]:
        notices.append(
            f"{span}, {counts['crawlers']:,} user(s) were set aside as bots or crawlers, for a reach or a pace far "
            f"beyond other users' ({counts['crawler_events']:,} events)."
        )
    if counts["shared_ids"]:
        notices.append(
            f"{span}, {counts['shared_ids']:,} user id(s) had so many sessions that they must be placeholders. Each of "
            f"their sessions counts as one traveller ({counts['shared_id_events']:,} events)."
        )
    return notices
