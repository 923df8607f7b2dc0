"""Reads impressions and the calendar."""

from pathlib import Path

from altcg_core.data.reading.columns import COLUMNS, REQUIRED
from altcg_core.data.reading.database import Connection, failure, identifier
from altcg_core.data.reading.events import plausible_time
from altcg_core.data.reading.raw import RawTable
from altcg_core.data.reading.settings import InputSettings
from altcg_core.data.reading.values import typed_columns
from altcg_core.data.reading.writing import batches_of, select_list, write_table


def read_impressions(db: Connection, raw: RawTable, settings: InputSettings, target: Path) -> None:
    columns = {name: raw.columns[name].sql for name in COLUMNS["impressions"] if name in raw.columns}
    columns["timestamp"] = plausible_time(raw.columns["timestamp"], settings)
    # Sorted, so that neither the files' order nor the thread count shows in the result.
    order = ", ".join(map(identifier, dict.fromkeys(["list_id", "position", *columns])))
    query = f"SELECT DISTINCT {select_list(columns)} {_complete_rows(db, raw, settings)} ORDER BY {order}"
    write_table("impressions", batches_of(db, query), target)


def read_calendar(db: Connection, raw: RawTable, settings: InputSettings, target: Path) -> None:
    conflict = failure(
        f"{raw.columns['available'].label} is both true and false for ",
        "listing_id || ' on ' || date",
        ". Keep one row for each listing and date.",
    )
    query = f"""SELECT listing_id, date,
            CASE WHEN min(available) = max(available) THEN min(available) ELSE {conflict} END AS available
        {_complete_rows(db, raw, settings)} GROUP BY listing_id, date ORDER BY listing_id, date"""
    write_table("calendar", batches_of(db, query), target)


def _complete_rows(db: Connection, raw: RawTable, settings: InputSettings) -> str:
    complete = " AND ".join(f"{identifier(name)} IS NOT NULL" for name in REQUIRED[raw.name])
    return f"FROM (SELECT {select_list(typed_columns(db, raw, settings))} FROM cells) WHERE {complete}"
