"""Reads the tables besides the catalog and the events. Each reader returns the rows that it wrote."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from altcg_core.data.reading.columns import COLUMNS, REQUIRED
from altcg_core.data.reading.database import Connection, first_row, identifier
from altcg_core.data.reading.raw import RawTable
from altcg_core.data.reading.repeats import changes, without_repeats
from altcg_core.data.reading.values import never_empty
from altcg_core.data.reading.writing import batches_of, select_list, write_table
from altcg_core.data.schema import kind_of
from altcg_core.errors import AltcgError

_VECTORS_AT_ONCE = 8_192


def read_calendar(db: Connection, raw: RawTable, typed: dict[str, str], target: Path) -> int:
    """Keeps one row for each listing and date: of those that differ only in the price or the nights, the lowest."""
    query = _complete_rows(raw, {name: typed[name] for name in COLUMNS["calendar"] if name in typed})
    days = without_repeats(batches_of(db, query), REQUIRED["calendar"])
    return write_table("calendar", _without_conflicts(raw, days), target)


def read_candidates(db: Connection, raw: RawTable, typed: dict[str, str], target: Path) -> int:
    """Keeps one row for each pair and snapshot: the best rank and the highest score."""
    measures = {name: best for name, best in (("rank", "min"), ("score", "max")) if name in typed}
    if not measures:
        raise AltcgError(
            f"{raw.location.label} has no 'rank' or 'score' column, so its lists have no order. Add one, or give its "
            f"name in input.{raw.name}.columns."
        )
    names, bests = ", ".join(measures), ", ".join(f"{best}({name}) AS {name}" for name, best in measures.items())
    query = f"""SELECT * EXCLUDE ({names}), {bests} FROM ({_complete_rows(raw, _always_dated(raw, typed))})
        WHERE coalesce({names}) IS NOT NULL GROUP BY ALL ORDER BY ALL"""
    return write_table(raw.name, batches_of(db, query), target)


def read_overrides(db: Connection, raw: RawTable, typed: dict[str, str], target: Path) -> int:
    """Keeps one row for each pair. Where it is both pinned and blocked, it is blocked."""
    unknown = raw.columns["action"].reject("is neither pin nor block.")
    action = f"""CASE WHEN lower(action::VARCHAR) IN ('pin', 'pinned') THEN 'pin'
        WHEN lower(action::VARCHAR) IN ('block', 'blocked') THEN 'block' WHEN action IS NOT NULL THEN {unknown} END"""
    # A block that lost a cell must not be skipped as if it had never been asked for.
    filled = {name: never_empty(raw.columns[name], (typed | {"action": action})[name]) for name in REQUIRED[raw.name]}
    is_blank = " AND ".join(f"{name} IS NULL" for name in filled)
    query = f"""SELECT reference_id, candidate_id, min(action) AS action, min(rank) AS rank
        FROM (SELECT {select_list({"rank": "NULL::DOUBLE"} | typed | filled)} FROM cells WHERE NOT ({is_blank}))
        GROUP BY ALL ORDER BY reference_id, rank, candidate_id"""
    return write_table("overrides", batches_of(db, query), target)


def read_embeddings(db: Connection, raw: RawTable, typed: dict[str, str], target: Path) -> int:
    """The rows stay in the files' order, since sorting vectors is costly and they are looked up by id."""
    columns = {"snapshot_date": "NULL::DATE"} | _always_dated(raw, typed)
    db.execute(f"CREATE VIEW typed AS {_complete_rows(raw, columns, ordered=False)}")
    marks = "listing_id, snapshot_date, len(vector) AS width, hash(vector) AS mark"
    db.execute(f"CREATE TABLE marks AS SELECT {marks} FROM typed")
    widths = "min(width), max(width) FROM marks GROUP BY snapshot_date HAVING min(width) < max(width)"
    if found := first_row(db, f"SELECT {widths} LIMIT 1"):
        raise AltcgError(
            f"{raw.columns['vector'].label} has vectors of {found[0]:,} and of {found[1]:,} numbers. Export one "
            "model's vectors, each in full."
        )
    repeats = "listing_id FROM marks GROUP BY listing_id, snapshot_date HAVING min(mark) < max(mark)"
    if found := first_row(db, f"SELECT {repeats} ORDER BY ALL LIMIT 1"):
        raise AltcgError(
            f"{raw.location.label} has several vectors for listing_id {found[0]!r}. Keep one, or give each its own "
            "snapshot_date."
        )
    return write_table(raw.name, batches_of(db, "FROM typed", _VECTORS_AT_ONCE), target)


def read_references(db: Connection, raw: RawTable, typed: dict[str, str], target: Path) -> int:
    if rows := write_table("references", without_repeats(batches_of(db, _complete_rows(raw, typed))), target):
        return rows
    raise AltcgError(
        f"{raw.location.label} names no listing. List those that need lists, or remove it to get lists for all."
    )


READERS = {
    "calendar": read_calendar,
    "production": read_candidates,
    "references": read_references,
    "overrides": read_overrides,
    "candidates": read_candidates,
    "embeddings": read_embeddings,
}


def _always_dated(raw: RawTable, typed: dict[str, str]) -> dict[str, str]:
    """A table that has a `snapshot_date` needs one in every row."""
    if "snapshot_date" not in typed:
        return typed
    return typed | {"snapshot_date": never_empty(raw.columns["snapshot_date"], typed["snapshot_date"])}


def _complete_rows(raw: RawTable, columns: dict[str, str], ordered: bool = True) -> str:
    """A query for the rows that have every required value, sorted by these columns."""
    is_complete = " AND ".join(f"{identifier(name)} IS NOT NULL" for name in REQUIRED[kind_of(raw.name)])
    return f"FROM (SELECT {select_list(columns)} FROM cells) WHERE {is_complete} {'ORDER BY ALL' if ordered else ''}"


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
