"""Writes one segment of a log: its rows sorted and without repeats, and small tables that sum them up."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from altcg_core.data.logs import GROUP_KEYS, Segment
from altcg_core.data.reading.database import Connection, identifier
from altcg_core.data.reading.repeats import changes, without_repeats
from altcg_core.data.schema import TABLES

SORT_ORDERS = {
    "events": ("user_id", "session_id", "timestamp", "listing_id", "event_type", "check_in", "check_out", "guests"),
    "impressions": ("user_id", "list_id", "position", "listing_id", "reference_id", "session_id", "timestamp"),
}
"""All of a log's columns, so that neither the files' order nor the thread count shows in the result."""
HOUR = 3_600_000_000
_ROW_GROUP = 1 << 22


def is_id(name: str) -> bool:
    """Whether a log's column holds ids."""
    return name.endswith("_id")


def sorted_table(db: Connection, table: pa.Table) -> pa.Table:
    """The rows in the order of all columns, with nulls last."""
    filled = [name for name in table.column_names if table[name].null_count < len(table)]  # Others would slow it.
    if not filled:
        return table
    ordered = db.from_arrow(table.select(filled)).order(", ".join(map(identifier, filled))).to_arrow_table()
    return pa.table({name: (ordered if name in filled else table)[name] for name in table.column_names})


def ranked(db: Connection, texts: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, pa.Array]:
    """Each text's place among the distinct ones, or null, and those in order."""
    numbered = pa.table({"id": texts, "place": np.arange(len(texts), dtype=np.int32)}).drop_null()
    ranks, distinct, last_row = np.full(len(texts), -1, np.int32), list[pa.Array](), None
    for batch in filter(len, sorted_table(db, numbered).to_batches()):
        is_new, last_row = changes(batch.select(["id"]), last_row)["id"], batch.select(["id"])[-1:]
        ranks[batch["place"].to_numpy()] = sum(map(len, distinct)) - 1 + np.cumsum(is_new)
        distinct.append(batch["id"].filter(is_new).cast(pa.string()))
    return pa.array(ranks, mask=ranks < 0), pa.chunked_array(distinct, pa.string()).combine_chunks()


def write_segment(
    db: Connection, table: str, coded: pa.Table, dictionaries: Mapping[str, pa.Array], folder: Path, stem: str
) -> Segment:
    """Stores rows whose ids are codes into these sorted dictionaries. They have the columns of `SORT_ORDERS`."""
    rows = pa.Table.from_batches(without_repeats(sorted_table(db, coded).to_batches())).combine_chunks()
    hours = hourly_totals(db, table, rows, dictionaries)
    first, last = pc.min(hours["first"]).as_py(), pc.max(hours["last"]).as_py()
    listings = len(dictionaries["listing_id"])
    segment = Segment(stem=stem, rows=len(rows), listings=listings, first=first or 0, last=last or 0)

    keys = ["user_id", GROUP_KEYS[table]]
    starts = np.flatnonzero(np.logical_or(*changes(rows.select(keys).to_batches()[0], None).values()))
    groups = {name: dictionaries[name].take(rows[name].take(starts)) for name in keys}
    groups["rows"] = np.diff(starts, append=len(rows)).astype(np.int32)
    contents = {"groups": pa.table(groups), "rows": rows.drop_columns(keys), "hours": hours}
    contents |= {name: pa.table({"id": ids}) for name, ids in dictionaries.items() if name not in keys}
    counts = np.bincount(rows["listing_id"].to_numpy(), minlength=listings).astype(np.int32)
    contents["listing_id"] = contents["listing_id"].append_column("rows", pa.array(counts))
    for content, stored in contents.items():
        write_compact(stored, segment.file(folder, content))
    return segment


def hourly_totals(db: Connection, table: str, rows: pa.Table, dictionaries: Mapping[str, pa.Array]) -> pa.Table:
    """For each hour since 1970: its rows, the sum of their hashes, and their first and last time.

    `dictionaries` holds those of the columns that are codes rather than text.
    """
    columns, hashes = {name: rows[name] for name in TABLES[table].names if name in rows.column_names}, []
    for name in columns:
        if name in dictionaries:
            ids = db.from_arrow(pa.table({"id": dictionaries[name]}))
            columns[name] = ids.select("hash(id)").to_arrow_table()[0].take(rows[name])
        is_text = is_id(name) and name not in dictionaries
        hashes.append(f"CASE WHEN {name} IS NOT NULL THEN hash({name}) END" if is_text else identifier(name))
    # A hash of several columns is a weak mix of theirs, so it is hashed again before the sum.
    query = f"""SELECT (time - (time % {HOUR} + {HOUR}) % {HOUR}) // {HOUR} AS hour, count(*) AS rows,
            (sum(hashed) % {2**53})::BIGINT AS hashed, min(time) AS first, max(time) AS last
        FROM (SELECT epoch_us(timestamp) AS time, hash(hash({", ".join(hashes)})) AS hashed FROM segment)
        GROUP BY ALL ORDER BY ALL"""
    return db.register("segment", pa.table(columns)).sql(query).to_arrow_table()


def write_compact(table: pa.Table, file: Path) -> None:
    """Writes sorted texts and numbers in the encodings that are small and quick for them."""
    texts = [field.name for field in table.schema if pa.types.is_string(field.type)]
    encodings = {name: "DELTA_BYTE_ARRAY" if name in texts else "BYTE_STREAM_SPLIT" for name in table.column_names}
    options = {"use_dictionary": False, "column_encoding": encodings, "write_statistics": False}
    pq.write_table(table, file, _ROW_GROUP, compression="zstd", compression_level=1, **options)
