"""Writes rows with exactly the columns and types of `data.schema`."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from altcg_core.data.reading.database import Connection, identifier
from altcg_core.data.schema import TABLES

BATCH_ROWS = 125_000
# Trying a dictionary on these doubles the time to write, and saves nothing.
MOSTLY_DISTINCT = {
    "listing_id",
    "user_id",
    "host_id",
    "session",
    "timestamp",
    "latitude",
    "longitude",
    "title",
    "description",
}


def select_list(columns: dict[str, str]) -> str:
    return ", ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())


def absent_columns(db: Connection, table: str) -> dict[str, str]:
    """SQL for a null of the right type in each of the table's columns."""
    db.register("stored", TABLES[table].empty_table())
    return {name: f"NULL::{type_}" for name, type_, *_ in db.execute("DESCRIBE stored").fetchall()}


def batches_of(db: Connection, query: str) -> Iterable[pa.RecordBatch]:
    return db.sql(query).to_arrow_reader(BATCH_ROWS)


def write_table(table: str, batches: Iterable[pa.RecordBatch], target: Path) -> int:
    """Returns the number of rows. Arrow does the writing, because DuckDB marks a column with no nulls as NOT NULL."""
    schema, rows = TABLES[table], 0
    repetitive = [*(name for name in schema.names if name not in MOSTLY_DISTINCT), "amenities.list.element"]
    with pq.ParquetWriter(target, schema, use_dictionary=repetitive) as writer:
        for batch in batches:
            arrays = [
                batch[field.name].cast(field.type)
                if field.name in batch.schema.names
                else pa.nulls(len(batch), field.type)
                for field in schema
            ]
            writer.write_batch(pa.record_batch(arrays, schema=schema))
            rows += len(batch)
    return rows
