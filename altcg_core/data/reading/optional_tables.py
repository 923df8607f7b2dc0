"""Reads impressions, the calendar, production lists and references. Each reader returns the rows that it wrote."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from altcg_core.data.reading.columns import COLUMNS, REQUIRED
from altcg_core.data.reading.database import Connection, identifier
from altcg_core.data.reading.events import traveller
from altcg_core.data.reading.raw import RawTable
from altcg_core.data.reading.repeats import changes, without_repeats
from altcg_core.data.reading.values import never_empty
from altcg_core.data.reading.writing import batches_of, select_list, write_table
from altcg_core.errors import AltcgError


def read_impressions(db: Connection, raw: RawTable, typed: dict[str, str], target: Path) -> int:
    typed = typed | {"user_id": traveller(typed)}
    # Sorted, so that neither the files' order nor the thread count shows in the result.
    order = dict.fromkeys(["user_id", "list_id", "position", "listing_id", *sorted(typed)])
    query = _complete_rows(raw, {name: typed[name] for name in order})
    return write_table("impressions", without_repeats(batches_of(db, query)), target)


def read_calendar(db: Connection, raw: RawTable, typed: dict[str, str], target: Path) -> int:
    """Keeps one row for each listing and date: of those that differ only in the price or the nights, the lowest."""
    query = _complete_rows(raw, {name: typed[name] for name in COLUMNS["calendar"] if name in typed})
    days = without_repeats(batches_of(db, query), REQUIRED["calendar"])
    return write_table("calendar", _without_conflicts(raw, days), target)


def read_production(db: Connection, raw: RawTable, typed: dict[str, str], target: Path) -> int:
    if "snapshot_date" in typed:
        typed = typed | {"snapshot_date": never_empty(raw.columns["snapshot_date"], typed["snapshot_date"])}
    query = f"SELECT * EXCLUDE (rank), min(rank) AS rank FROM ({_complete_rows(raw, typed)}) GROUP BY ALL ORDER BY ALL"
    return write_table("production", batches_of(db, query), target)


def read_references(db: Connection, raw: RawTable, typed: dict[str, str], target: Path) -> int:
    if rows := write_table("references", without_repeats(batches_of(db, _complete_rows(raw, typed))), target):
        return rows
    raise AltcgError(
        f"{raw.location.label} names no listing. List those that need lists, or remove it to get lists for all."
    )


READERS = {
    "impressions": read_impressions,
    "calendar": read_calendar,
    "production": read_production,
    "references": read_references,
}


def _complete_rows(raw: RawTable, columns: dict[str, str]) -> str:
    """A query for the rows that have every required value, sorted by these columns."""
    is_complete = " AND ".join(f"{identifier(name)} IS NOT NULL" for name in REQUIRED[raw.name])
    return f"FROM (SELECT {select_list(columns)} FROM cells) WHERE {is_complete} ORDER BY ALL"


def _without_conflicts(raw: RawTable, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    last_row = None
    for batch in filter(len, batches):
        days = batch.select(["listing_id", "date"])
        is_new, last_row = np.logical_or(*changes(days, last_row).values()), days[-1:]
        if not is_new.all():
            listing, day = (column[int(is_new.argmin())].as_py() for column in days.columns)
            raise AltcgError(
                f"{raw.columns['available'].label} is both true and false for {f'{listing[:40]} on {day}'!r}. "
                "Keep one row for each listing and date."
            )
        yield batch
