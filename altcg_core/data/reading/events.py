"""Reads the event log: one sort in DuckDB, then duplicates and sessions from neighbouring rows."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from altcg_core.data.reading.columns import name_key
from altcg_core.data.reading.database import Connection, first_row, literal
from altcg_core.data.reading.raw import Column, RawTable
from altcg_core.data.reading.repeats import changes
from altcg_core.data.reading.settings import InputSettings
from altcg_core.data.reading.writing import batches_of, select_list, write_table
from altcg_core.data.schema import EventType

SORT_ORDER = ("user_id", "session_id", "timestamp", "listing_id", "event_type", "check_in", "check_out", "guests")
IGNORED = -1
LOGGED_OUT = " session "
"""Starts the stored `user_id` of a session that has no user. Real ids are trimmed, so none starts with a space."""


@dataclass(frozen=True)
class EventCounts:
    """What became of the log's rows."""

    ignored: int
    incomplete: int
    duplicates: int
    logged_out: int


def traveller(typed: dict[str, str]) -> str:
    """SQL for who made an event or saw a list: the user, or else the session of a logged-out visitor."""
    visitor = [f"{literal(LOGGED_OUT)} || {typed['session_id']}"] if "session_id" in typed else []
    return f"coalesce({', '.join([typed.get('user_id', 'NULL'), *visitor])})"


def read_events(
    db: Connection, raw: RawTable, typed: dict[str, str], are_reviews: bool, settings: InputSettings, target: Path
) -> EventCounts:
    """Writes `target`. `typed` holds the SQL for each of the table's columns."""
    default_type = EventType.BOOKING if are_reviews else EventType.VIEW
    typed = typed | {"user_id": traveller(typed), "event_type": f"{default_type:d}::TINYINT"}
    rows, ignored = "cells", 0
    if column := raw.columns.get("event_type"):
        typed["event_type"] = _event_type(db, column, settings)
        if "ignore" in settings.event_types.values():
            rows = f"(FROM cells WHERE {typed['event_type']} <> {IGNORED})"
            ignored = raw.rows - first_row(db, f"SELECT count(*) FROM {rows}")[0]
    # Absent columns stay out of the sort, which they would only widen.
    columns = select_list({name: typed[name] for name in SORT_ORDER if name in typed})
    query = f"FROM (SELECT {columns} FROM {rows}) WHERE user_id IS NOT NULL AND listing_id IS NOT NULL ORDER BY ALL"
    sessions = _Sessions(idle=None if are_reviews else timedelta(minutes=settings.session_idle_minutes))
    kept = write_table("events", map(sessions.number, filter(len, batches_of(db, query))), target)
    return EventCounts(ignored, raw.rows - ignored - sessions.rows, sessions.rows - kept, sessions.logged_out_rows)


def _event_type(db: Connection, column: Column, settings: InputSettings) -> str:
    codes = {kind.name.lower(): int(kind) for kind in EventType}
    known = {name_key(name): code for name, code in codes.items()}
    known |= {name_key(theirs): codes.get(ours, IGNORED) for theirs, ours in settings.event_types.items()}
    text = f"{column.sql}::VARCHAR"
    # A log has few spellings, so Python matches each once. Past the limit, some are certainly unknown.
    spellings = db.execute(f"SELECT DISTINCT {text} FROM cells WHERE {text} IS NOT NULL LIMIT 10000").fetchall()
    cases = [
        f"WHEN {text} = {literal(name)} THEN {known[name_key(name)]}"
        for (name,) in spellings
        if name_key(name) in known
    ]
    unknown = column.reject(f'is not an event type. In input.event_types, map it to {", ".join(codes)} or "ignore".')
    return f"(CASE {' '.join(cases)} WHEN {text} IS NULL THEN {EventType.VIEW:d} ELSE {unknown} END)::TINYINT"


@dataclass
class _Sessions:
    """Numbers the sessions of sorted batches, and drops their repeated rows."""

    idle: timedelta | None
    rows: int = 0
    logged_out_rows: int = 0
    last_row: pa.RecordBatch | None = None
    last_session: int = -1

    def number(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        changed = changes(batch, self.last_row)
        starts = changed["user_id"] | changed.get("session_id", False)
        if self.idle:
            before = (self.last_row or batch[:1])["timestamp"].to_numpy(zero_copy_only=False)
            paused = np.diff(batch["timestamp"].to_numpy(zero_copy_only=False), prepend=before) > np.timedelta64(
                self.idle
            )
            starts |= paused & (np.asarray(batch["session_id"].is_null()) if "session_id" in changed else True)
        sessions = self.last_session + np.cumsum(starts)
        self.rows, self.last_row, self.last_session = self.rows + len(batch), batch[-1:], sessions[-1]
        if batch["user_id"][0].as_py() < "!":  # They sort first.
            self.logged_out_rows += pc.starts_with(batch["user_id"], LOGGED_OUT).true_count
        is_new = np.logical_or.reduce([starts, *changed.values()])
        return batch.append_column("session", pa.array(sessions)).filter(is_new)
