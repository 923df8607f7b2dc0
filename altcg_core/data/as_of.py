"""Which listings existed at a cutoff, and what was known about them then."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from altcg_core.data.areas import in_some_areas
from altcg_core.data.catalog import IS_REFERENCE, ORDERED_BY, row_order
from altcg_core.data.events import DAY, microseconds
from altcg_core.data.overrides import with_overrides
from altcg_core.data.schema import LISTINGS, OUTCOME_COLUMNS, own_columns
from altcg_core.data.tables import read_coded, row_taker, table_writer
from altcg_core.data.windows import midnight
from altcg_core.runtime.parallel import in_parallel

CALENDAR_HORIZON = timedelta(days=365)
_ROW_GROUP, _COMPARED = 65_536, 20_000


@dataclass(frozen=True)
class Snapshot:
    """The catalog as it was on one day, and the file that holds it, perhaps with other days."""

    day: date
    file: Path


def snapshot_sizes(listings: Path) -> dict[date | None, int]:
    """The number of listings of each snapshot in a file. An undated catalog's day is None."""
    days = pq.read_table(listings, columns=["snapshot_date"])["snapshot_date"]
    return {row["values"]: row["counts"] for row in pc.value_counts(days).to_pylist()}


def snapshot_size(snapshot: Snapshot) -> int:
    """The number of listings in a snapshot."""
    return _read(snapshot, ["snapshot_date"]).num_rows


def snapshot_days(listings: Path) -> list[date]:
    """The days of a file's snapshots, in order. An undated file has none."""
    return sorted(filter(None, snapshot_sizes(listings)))


def snapshots_in_force(snapshots: list[Snapshot], cutoff: datetime) -> list[Snapshot]:
    """The snapshots that give the catalog at a cutoff: the latest one up to then, or else the earliest.

    Where the latest lacks most listings of the one before, the dates mark changes rather than whole catalogs,
    and all snapshots up to the cutoff are in force.
    """
    known = [snapshot for snapshot in snapshots if snapshot.day <= cutoff.date()]
    if len(known) < 2:
        return known or snapshots[:1]
    before, latest = (_read(snapshot, ["listing_id"])["listing_id"] for snapshot in known[-2:])
    sample = before.take(np.arange(0, len(before), -(-len(before) // _COMPARED))).combine_chunks()
    return known[-1:] if pc.sum(pc.is_in(latest, sample), min_count=0).as_py() >= len(sample) / 2 else known


def last_change(snapshots: list[Snapshot], until: datetime) -> datetime:
    """The latest moment, up to `until`, at which one of these snapshots was taken or one of their listings listed."""
    listed = pa.concat_tables(_read(snapshot, ["listed_at"]) for snapshot in snapshots)["listed_at"]
    latest = pc.max(listed.filter(pc.less_equal(listed, until))).as_py()
    return min(until, max(midnight(snapshots[-1].day), latest or datetime.min))


def write_catalog(
    file: Path,
    snapshots: list[Snapshot],
    calendar: Path | None,
    tables: Path,
    cutoff: datetime,
    known_until: datetime,
    threads: int,
    own_outcomes: Collection[str] = (),
    most_listings: int | None = None,
    seed: int = 0,
) -> list[str]:
    """Writes the listings as they were known at a cutoff, in row order, and returns notices.

    `calendar` is None where it was not yet known, and `tables` is the folder of the input as it was read.
    `known_until` is the cutoff, or later for the lists of a site. A catalog of over `most_listings` is cut to some
    whole areas, which `seed` chooses.
    """
    present, outcomes, notices = tables / "listings.parquet", (*OUTCOME_COLUMNS, *own_outcomes), []
    parts = [_with_columns_of(present, _read(snapshot), outcomes) for snapshot in reversed(snapshots)]
    table = pa.concat_tables(parts)
    ids, known = table["listing_id"].combine_chunks(), np.arange(table.num_rows)
    if len(snapshots) > 1:
        known = pc.index_in(pc.unique(ids), ids).to_numpy()
        notices.append("The snapshots hold changes rather than whole catalogs, so each listing's latest row is used.")
    known = known[~(table["listed_at"].to_numpy()[known] > np.datetime64(known_until))]
    if references := pq.read_table(tables / "references.parquet"):
        is_reference = pc.is_in(ids, references[0].combine_chunks())
    if most_listings and len(known) > most_listings:
        is_wanted = is_reference.to_numpy(zero_copy_only=False)[known] if references else np.ones(len(known))
        known = known[in_some_areas(table.select(ORDERED_BY).take(known), is_wanted, most_listings, seed)]
    order = known[row_order(table.select(ORDERED_BY).take(known)).to_numpy()]

    unreviewed = pc.equal(table["review_count"], 0).fill_null(False)
    replaced = {"rating": pc.if_else(unreviewed, None, table["rating"])}  # Exports write 0 for "no rating yet".
    if snapshots and snapshots[0].day > known_until.date():
        withheld = [name for name in outcomes if table[name].take(known).null_count < len(known)]
        replaced = {name: pa.nulls(table.num_rows, table[name].type) for name in outcomes}
        if withheld:
            notices.append(
                f"The catalog dates from {snapshots[0].day}. At earlier cutoffs {', '.join(withheld)} "
                "are withheld, because they record outcomes."
            )
    for name, values in replaced.items():
        table = table.set_column(table.schema.get_field_index(name), name, values)

    age_days = np.maximum(microseconds(cutoff) - table["listed_at"].cast(pa.int64()).to_numpy(), 0) / DAY
    table = table.append_column("age_days", pa.array(age_days.astype(np.float32), from_pandas=True))
    table = table.append_column("open_days", _open_days(calendar, ids, cutoff.date())).drop_columns("snapshot_date")
    if references:
        table = table.append_column(IS_REFERENCE, is_reference)
    table = with_overrides(table, pq.read_table(tables / "overrides.parquet"))
    blocks = [order[start : start + _ROW_GROUP] for start in range(0, len(order), _ROW_GROUP)]
    with table_writer(file, table.schema) as writer:
        for block in in_parallel(row_taker(table), blocks, threads, "catalog"):
            writer.write_table(block)
    return notices


def _read(snapshot: Snapshot, columns: list[str] | None = None) -> pa.Table:
    dated = pc.field("snapshot_date")
    return read_coded(snapshot.file, columns, dated.is_null() | (dated == snapshot.day))


def _with_columns_of(present: Path, table: pa.Table, outcomes: Collection[str]) -> pa.Table:
    """A kept snapshot may lack columns that are read now. Own ones take today's values, unless they are outcomes."""
    schema = pq.read_schema(present)
    own = own_columns(schema)
    table = table.drop_columns([name for name, kind in own_columns(table.schema).items() if own.get(name) != kind])
    if lacking := [name for name in own if name not in (*table.column_names, *outcomes)]:
        today = pq.read_table(present, columns=["listing_id", *lacking])
        today = today.take(pc.index_in(table["listing_id"], today["listing_id"].combine_chunks()))
        for name in lacking:
            table = table.append_column(name, today[name])
    for field in schema:
        if field.name not in table.column_names:
            table = table.append_column(field, pa.nulls(table.num_rows, field.type))
    return table.select([*LISTINGS.names, *own])


def _open_days(calendar: Path | None, ids: pa.Array, today: date) -> pa.Array:
    """Each listing's bookable days in the coming year, or null where the calendar says nothing about it."""
    if calendar is None:
        return pa.nulls(len(ids), pa.int64())
    ahead = (pc.field("date") >= today) & (pc.field("date") < today + CALENDAR_HORIZON)
    days = pq.read_table(calendar, columns=["listing_id", "available"], filters=ahead)
    totals = days.group_by("listing_id").aggregate([("available", "sum")])
    return totals["available_sum"].cast(pa.int64()).take(pc.index_in(ids, totals["listing_id"].combine_chunks()))
