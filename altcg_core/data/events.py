"""Events as integer arrays, for any window of the log."""

from dataclasses import dataclass, fields, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from altcg_core.data.bots import DAY as DAY
from altcg_core.data.bots import find_bots, shared_ids
from altcg_core.data.catalog import Catalog
from altcg_core.data.logs import LOGGED_IDS, LogRows, read_columns
from altcg_core.data.logs import microseconds as microseconds
from altcg_core.lists.sparse import group_by, run_numbers
from altcg_core.store.arrays import load_arrays, save_arrays

_LOG = "log.parquet"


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

    @classmethod
    def logged(cls, folder: Path, start: datetime | None = None, stop: datetime | None = None) -> Self:
        """An input's events in `[start, stop)`. Their `rows` are the log's own numbers: see `logged_rows`."""
        log = LogRows(folder, "events", start, stop)
        nights = pc.subtract(*(log.column(name).cast(pa.int32()) for name in ("check_out", "check_in")))
        others = log.column("event_type"), log.column("guests"), nights.cast(pa.float32())
        return cls(log.users, log.sessions, log.rows, log.times, *map(np.array, others))


class Travellers(NamedTuple):
    """Who made each event of a window, once bots and shared ids are told apart from people."""

    numbers: np.ndarray
    is_human: np.ndarray
    counts: dict[str, int]


def logged_rows(folder: Path, catalog: Catalog) -> np.ndarray:
    """The catalog's row, or -1, for each listing number of an input's logs."""
    return catalog.rows_of(read_columns(folder / LOGGED_IDS)["listing_id"])


def events_between(
    folder: Path, rows_of_logged: np.ndarray, catalog_size: int, start: datetime, stop: datetime
) -> tuple[Events, dict[str, int], np.ndarray]:
    """The catalog's events in `[start, stop)` without bots, counts of what was set aside, and the bots' numbers."""
    log = Events.logged(folder, start, stop)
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
