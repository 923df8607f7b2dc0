"""Which listings existed at a cutoff, and what was known about them then."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from altcg_core.data.catalog import row_order
from altcg_core.data.events import DAY, microseconds
from altcg_core.data.schema import OUTCOME_COLUMNS

CALENDAR_HORIZON = timedelta(days=365)


@dataclass(frozen=True)
class Snapshot:
    day: date
    file: Path


def snapshot_days(listings: Path) -> list[date]:
    """In order. An undated catalog has none."""
    days = pq.read_table(listings, columns=["snapshot_date"])["snapshot_date"]
    return sorted(pc.unique(days).drop_null().to_pylist())


def snapshots_in_force(snapshots: list[Snapshot], cutoff: datetime) -> list[Snapshot]:
    """The latest one dated at or before the cutoff, or else the earliest.

    Where the latest lacks most listings of the one before, the dates mark changes rather than whole catalogs,
    and all snapshots up to the cutoff are in force.
    """
    known = [snapshot for snapshot in snapshots if snapshot.day <= cutoff.date()]
    if len(known) < 2:
        return known or snapshots[:1]
    before, latest = (_read(snapshot, ["listing_id"])["listing_id"] for snapshot in known[-2:])
    return known[-1:] if pc.mean(pc.is_in(before, latest.combine_chunks())).as_py() >= 0.5 else known


def catalog_as_of(snapshots: list[Snapshot], calendar: Path | None, cutoff: datetime) -> tuple[pa.Table, list[str]]:
    """The listings in row order, and notices. `calendar` is None where it was not yet known at the cutoff."""
    table, notices = pa.concat_tables([_read(snapshot) for snapshot in reversed(snapshots)]), []
    if len(snapshots) > 1:
        ids = table["listing_id"].combine_chunks()
        table = table.take(pc.index_in(pc.unique(ids), ids))
        notices.append("The snapshots hold changes rather than whole catalogs, so each listing's latest row is used.")
    table = table.filter(pc.field("listed_at").is_null() | (pc.field("listed_at") <= cutoff))
    table = table.take(row_order(table)).drop_columns("snapshot_date")

    unreviewed = pc.equal(table["review_count"], 0).fill_null(False)
    replaced = {"rating": pc.if_else(unreviewed, None, table["rating"])}  # Exports write 0 for "no rating yet".
    if snapshots[0].day > cutoff.date():
        withheld = [name for name in OUTCOME_COLUMNS if table[name].null_count < table.num_rows]
        replaced = {name: pa.nulls(table.num_rows, table[name].type) for name in OUTCOME_COLUMNS}
        if withheld:
            notices.append(
                f"The catalog dates from {snapshots[0].day}. At earlier cutoffs {', '.join(withheld)} "
                "are withheld, because they record outcomes."
            )
    for name, values in replaced.items():
        table = table.set_column(table.schema.get_field_index(name), name, values)

    age_days = (microseconds(cutoff) - table["listed_at"].cast(pa.int64()).to_numpy()) / DAY
    table = table.append_column("age_days", pa.array(age_days.astype(np.float32), from_pandas=True))
    return table.append_column("open_days", _open_days(calendar, table["listing_id"], cutoff.date())), notices


def _read(snapshot: Snapshot, columns: list[str] | None = None) -> pa.Table:
    dated = pc.field("snapshot_date")
    return pq.read_table(snapshot.file, columns=columns, filters=dated.is_null() | (dated == snapshot.day))


def _open_days(calendar: Path | None, ids: pa.ChunkedArray, today: date) -> pa.Array:
    """Null for a listing that the calendar says nothing about."""
    if calendar is None:
        return pa.nulls(len(ids), pa.int64())
    ahead = (pc.field("date") >= today) & (pc.field("date") < today + CALENDAR_HORIZON)
    days = pq.read_table(calendar, columns=["listing_id", "available"], filters=ahead)
    totals = days.group_by("listing_id").aggregate([("available", "sum")])
    return totals["available_sum"].cast(pa.int64()).take(pc.index_in(ids, totals["listing_id"].combine_chunks()))
