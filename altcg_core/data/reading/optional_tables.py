"""Reads impressions, the calendar and production lists."""

from pathlib import Path

from altcg_core.data.reading.columns import REQUIRED
from altcg_core.data.reading.database import Connection, failure, identifier
from altcg_core.data.reading.raw import RawTable
from altcg_core.data.reading.repeats import without_repeats
from altcg_core.data.reading.settings import InputSettings
from altcg_core.data.reading.times import with_plausible_times
from altcg_core.data.reading.values import never_empty, typed_columns
from altcg_core.data.reading.writing import batches_of, select_list, write_table


def read_impressions(db: Connection, raw: RawTable, settings: InputSettings, target: Path) -> None:
    typed = typed_columns(db, raw, settings)
    # Sorted, so that neither the files' order nor the thread count shows in the result.
    order = dict.fromkeys(["user_id", "list_id", "position", "listing_id", *sorted(typed)])
    columns = select_list({name: typed[name] for name in order})
    checked = with_plausible_times(columns, "cells", raw.columns["timestamp"], settings)
    query = f"FROM ({checked}) WHERE {_is_complete(raw)} ORDER BY ALL"
    write_table("impressions", without_repeats(batches_of(db, query)), target)


def read_calendar(db: Connection, raw: RawTable, settings: InputSettings, target: Path) -> None:
    conflict = failure(
        f"{raw.columns['available'].label} is both true and false for ",
        "listing_id || ' on ' || date",
        ". Keep one row for each listing and date.",
    )
    query = f"""SELECT listing_id, date,
            CASE WHEN min(available) = max(available) THEN min(available) ELSE {conflict} END AS available
        FROM (SELECT {select_list(typed_columns(db, raw, settings))} FROM cells) WHERE {_is_complete(raw)}
        GROUP BY listing_id, date ORDER BY listing_id, date"""
    write_table("calendar", batches_of(db, query), target)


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
