"""Reads impressions, the calendar and production lists."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from altcg_core.data.reading.columns import COLUMNS, REQUIRED
from altcg_core.data.reading.database import Connection, identifier
from altcg_core.data.reading.raw import RawTable
from altcg_core.data.reading.repeats import changes, without_repeats
from altcg_core.data.reading.settings import InputSettings
from altcg_core.data.reading.times import with_plausible_times
from altcg_core.data.reading.values import never_empty, typed_columns
from altcg_core.data.reading.writing import batches_of, select_list, write_table
from altcg_core.errors import AltcgError


def read_impressions(db: Connection, raw: RawTable, settings: InputSettings, target: Path) -> None:
    typed = typed_columns(db, raw, settings)
    # Sorted, so that neither the files' order nor the thread count shows in the result.
    order = dict.fromkeys(["user_id", "list_id", "position", "listing_id", *sorted(typed)])
    columns = select_list({name: typed[name] for name in order})
    checked = with_plausible_times(columns, "cells", raw.columns["timestamp"], settings)
    query = f"FROM ({checked}) WHERE {_is_complete(raw)} ORDER BY ALL"
    write_table("impressions", without_repeats(batches_of(db, query)), target)


def read_calendar(db: Connection, raw: RawTable, settings: InputSettings, target: Path) -> None:
    typed = typed_columns(db, raw, settings)
    columns = select_list({name: typed[name] for name in COLUMNS["calendar"] if name in typed})
    query = f"FROM (SELECT {columns} FROM cells) WHERE {_is_complete(raw)} ORDER BY ALL"
    write_table(
        "calendar", _without_conflicts(raw, without_repeats(batches_of(db, query), REQUIRED["calendar"])), target
    )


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


def read_production(db: Connection, raw: RawTable, settings: InputSettings, target: Path) -> None:
    typed = typed_columns(db, raw, settings)
    if "snapshot_date" in typed:
        typed["snapshot_date"] = never_empty(raw.columns["snapshot_date"], typed["snapshot_date"])
    query = f"""SELECT * EXCLUDE (rank), min(rank) AS rank FROM (SELECT {select_list(typed)} FROM cells)
        WHERE {_is_complete(raw)} GROUP BY ALL ORDER BY ALL"""
    write_table("production", batches_of(db, query), target)


READERS = {"impressions": read_impressions, "calendar": read_calendar, "production": read_production}


def _is_complete(raw: RawTable) -> str:
    return " AND ".join(f"{identifier(name)} IS NOT NULL" for name in REQUIRED[raw.name])
