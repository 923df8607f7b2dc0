"""Works out how the segments of a log interleave. It reads their groups, and the rows of groups that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from altcg_core.data.logs import (
    EVENT_USERS,
    GROUP_KEYS,
    HOURS,
    INDEX,
    LISTING_NUMBERS,
    LOGGED_IDS,
    ORDER,
    LogIndex,
    Segment,
    Span,
)
from altcg_core.data.reading.database import Connection
from altcg_core.data.reading.logs.segments import (
    HOUR,
    SORT_ORDERS,
    hourly_totals,
    is_id,
    ranked,
    sorted_table,
    write_compact,
)
from altcg_core.data.reading.repeats import changes
from altcg_core.data.reading.writing import BATCH_ROWS
from altcg_core.lists.sparse import offsets_of, spans

_NO_HOURS = pa.schema(dict.fromkeys(("hour", "rows", "hashed", "first", "last"), pa.int64())).empty_table()


@dataclass(frozen=True)
class MergedLog:
    """A log whose order is stored. `write_index` finishes it."""

    folder: Path
    table: str
    segments: Sequence[Segment]
    users: pa.ChunkedArray
    """The distinct user ids, in order."""
    repeats: pa.Table | None
    """The rows that repeat a row of another segment."""
    hours: pa.Table
    """The `hourly_totals` of all rows but those."""

    def write_index(self, start_hour: int, stop_hour: int, idle: int | None) -> pa.Table:
        """Marks the rows outside these hours as strays, and returns the totals of the others."""
        hours = self.hours.filter((pc.field("hour") >= start_hour) & (pc.field("hour") < stop_hour))
        write_compact(hours, self.folder / self.table / HOURS)
        index = LogIndex(segments=list(self.segments), start=start_hour * HOUR, stop=stop_hour * HOUR, idle=idle)
        (self.folder / self.table / INDEX).write_text(index.model_dump_json())
        return hours

    def listings_left_out(self) -> pa.ChunkedArray:
        """The listing of each row of the segments that is a stray or a repeat."""
        index = LogIndex.model_validate_json((self.folder / self.table / INDEX).read_bytes())
        times = pc.field("timestamp").cast(pa.int64())
        within, ids = (times >= index.start) & (times < index.stop), []
        for segment in self.segments:
            has_undated = segment.read(self.folder, "hours", ["hour"])[0].null_count
            if has_undated or segment.first < index.start or segment.last >= index.stop:
                strays = segment.read(self.folder, "rows", ["timestamp", "listing_id"]).filter(
                    times.is_null() | ~within
                )
                ids += segment.read(self.folder, "listing_id", ["id"])[0].take(strays["listing_id"]).chunks
        return pa.chunked_array(
            ids + (self.repeats.filter(within)["listing_id"].chunks if self.repeats else []), pa.string()
        )


def merge(db: Connection, folder: Path, table: str, segments: Sequence[Segment]) -> MergedLog:
    """Stores the order of a log's rows."""
    (folder / table).mkdir(exist_ok=True)
    keys = ["user_id", GROUP_KEYS[table]]
    empty = pa.schema({**dict.fromkeys(keys, pa.string()), "rows": pa.int32()}).empty_table()
    by_segment = [segment.read(folder, "groups") for segment in segments]
    groups, counts = pa.concat_tables([empty, *by_segment]), np.array([len(own) for own in by_segment], np.int64)
    order, flags, users = _sorted_groups(db, groups.select(keys))

    # A group that only one segment has is one span. Any other is compared row by row, and each row is a span.
    numbers = np.cumsum(flags & Span.NEW_GROUP > 0, dtype=np.int32) - np.int32(1)
    is_shared, sizes = np.bincount(numbers)[numbers] > 1, groups["rows"].to_numpy()[order]
    owners, repeats = np.repeat(np.arange(len(segments), dtype=np.int32), counts)[order], None
    if is_shared.any():
        shared_numbers = np.full(len(order), -1, np.int32)
        shared_numbers[order[is_shared]] = numbers[is_shared]
        rows = _shared_rows(db, folder, table, segments, by_segment, np.split(shared_numbers, counts.cumsum()[:-1]))
        is_repeat, copies = _is_repeat(rows.drop_columns("segment")), np.where(is_shared, sizes, 1)
        repeats = rows.filter(is_repeat)
        for name in keys:
            of_group = order[np.searchsorted(numbers, repeats["group"].to_numpy())]
            repeats = repeats.append_column(name, groups[name].cast(pa.large_string()).take(of_group))
        starts, first_flags = offsets_of(copies)[:-1], flags
        is_shared, sizes, owners, flags = (
            np.repeat(a, copies) for a in (is_shared, sizes, owners, flags & Span.NO_KEY)
        )
        flags[starts], sizes[is_shared], owners[is_shared] = first_flags, 1, rows["segment"].to_numpy()
        flags[is_shared] |= is_repeat * np.int8(Span.REPEAT)
    write_compact(pa.table({"segment": owners, "rows": sizes, "flags": flags.astype(np.int8)}), folder / table / ORDER)

    hours = [segment.read(folder, "hours") for segment in segments]
    return MergedLog(folder, table, segments, users, repeats, _total_hours(db, table, hours, repeats))


def link(db: Connection, events: MergedLog, impressions: MergedLog) -> dict[str, pa.Table]:
    """Gives both logs one numbering of listings, and of users. Returns each log's number of rows for each listing."""
    logs, folder = (events, impressions), events.folder
    in_events = pc.index_in(impressions.users, events.users.combine_chunks()).fill_null(-1)
    write_compact(pa.table({"user": in_events}), folder / EVENT_USERS)

    empty = pa.schema({"id": pa.string(), "rows": pa.int32()}).empty_table()
    own = [pa.concat_tables([empty, *(s.read(folder, "listing_id") for s in log.segments)]) for log in logs]
    both = pa.concat_tables(own)
    # A dictionary may hold ids that no row has, and the numbers must not depend on how the rows were divided.
    coded = pc.dictionary_encode(pc.if_else(pc.greater(both["rows"], 0), both["id"], None)).combine_chunks()
    ranks, ids = ranked(db, coded.dictionary)
    write_compact(pa.table({"listing_id": ids}), folder / LOGGED_IDS)
    used, all_numbers = {}, ranks.take(coded.indices).fill_null(0).to_numpy()
    for log, listed, numbers in zip(logs, own, np.split(all_numbers, [len(own[0])]), strict=True):
        write_compact(pa.table({"number": numbers}), folder / log.table / LISTING_NUMBERS)
        sizes = np.bincount(numbers, listed["rows"].to_numpy(), len(ids))[: len(ids)].astype(np.int64)
        if left_out := log.listings_left_out():
            sizes -= np.bincount(pc.index_in(left_out, ids).to_numpy(), minlength=len(ids))
        used[log.table] = pa.table({"id": ids, "size": sizes}).filter(sizes > 0)
    return used


def _sorted_groups(db: Connection, keys: pa.Table) -> tuple[np.ndarray, np.ndarray, pa.ChunkedArray]:
    """The order of all segments' groups, the `Span` flags of each in that order, and the distinct users."""
    order, flags, users, last_row = [np.empty(0, np.int32)], [np.empty(0, np.int8)], [], None
    numbered = db.from_arrow(keys.append_column("place", pa.array(np.arange(len(keys), dtype=np.int32))))
    for batch in filter(len, numbered.order(", ".join(keys.column_names)).to_arrow_reader(BATCH_ROWS)):
        ids = batch.drop_columns("place")
        (is_new_user, is_new_key), last_row = changes(ids, last_row).values(), ids[-1:]
        found = {Span.NEW_USER: is_new_user, Span.NEW_GROUP: is_new_user | is_new_key, Span.NO_KEY: ids[1].is_null()}
        flags.append(np.bitwise_or.reduce([np.asarray(holds) * np.int8(flag) for flag, holds in found.items()]))
        order.append(batch["place"].to_numpy())
        users.append(ids[0].filter(is_new_user))
    return np.concatenate(order), np.concatenate(flags), pa.chunked_array(users, pa.string())


def _shared_rows(
    db: Connection,
    folder: Path,
    table: str,
    segments: Sequence[Segment],
    groups: Sequence[pa.Table],
    numbers: Sequence[np.ndarray],
) -> pa.Table:
    """The rows of the groups whose number is not -1, in order, with text for their ids."""
    parts = []
    for owner, (segment, own_groups, own_numbers) in enumerate(zip(segments, groups, numbers, strict=True)):
        if len(shared := np.flatnonzero(own_numbers >= 0)):
            sizes = own_groups["rows"].to_numpy()
            rows = segment.read(folder, "rows").take(spans(offsets_of(sizes)[shared], sizes[shared]))
            columns = {
                name: segment.read(folder, name, ["id"])[0].take(rows[name]) if is_id(name) else rows[name]
                for name in SORT_ORDERS[table][2:]
            }
            group = np.repeat(own_numbers[shared], sizes[shared])
            parts.append(pa.table({"group": group, **columns, "segment": np.full(len(rows), owner, np.int32)}))
    return sorted_table(db, pa.concat_tables(parts))


def _is_repeat(rows: pa.Table) -> np.ndarray:
    is_new, last_row = [], None
    for batch in filter(len, rows.to_batches()):
        is_new.append(np.logical_or.reduce([*changes(batch, last_row).values()]))
        last_row = batch[-1:]
    return ~np.concatenate(is_new)


def _total_hours(db: Connection, table: str, hours: list[pa.Table], repeats: pa.Table | None) -> pa.Table:
    if repeats:
        twice = hourly_totals(db, table, repeats, {})
        negated = {
            name: pc.negate(twice[name]) if name in ("rows", "hashed") else twice[name] for name in twice.column_names
        }
        hours = [*hours, pa.table(negated)]
    query = f"""SELECT hour, sum(rows)::BIGINT AS rows, ((sum(hashed) % {2**53} + {2**53}) % {2**53})::BIGINT AS hashed,
        min(first) AS first, max(last) AS last FROM hours GROUP BY ALL ORDER BY ALL"""
    joined = pa.concat_tables(own.cast(_NO_HOURS.schema) for own in [_NO_HOURS, *hours])
    return db.register("hours", joined).sql(query).to_arrow_table()
