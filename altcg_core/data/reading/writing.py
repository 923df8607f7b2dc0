"""Writes rows with exactly the columns and types of `data.schema`."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from altcg_core.data.reading.database import Connection, identifier
from altcg_core.data.schema import schema_of
from altcg_core.data.tables import table_writer, with_coded_amenities

BATCH_ROWS = 125_000


def select_list(columns: dict[str, str]) -> str:
    """The part of a SELECT that gives each name its SQL."""
    return ", ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())


def absent_columns(db: Connection, table: str) -> dict[str, str]:
    """SQL for a null of the right type in each of the table's columns."""
    db.register("stored", schema_of(table).empty_table())
    return {name: f"NULL::{type_}" for name, type_, *_ in db.execute("DESCRIBE stored").fetchall()}


def batches_of(db: Connection, query: str, rows: int = BATCH_ROWS) -> Iterable[pa.RecordBatch]:
    """A query's result, a batch at a time."""
    return db.sql(query).to_arrow_reader(rows)


def write_table(table: str, batches: Iterable[pa.RecordBatch], target: Path, own: Iterable[pa.Field] = ()) -> int:
    """Writes a stored table, with nulls for the columns that the batches lack, and returns the number of rows.

    `own` are further columns. Arrow does the writing, because DuckDB marks a column with no nulls as NOT NULL.
    """
    schema, rows = with_coded_amenities(pa.schema([*schema_of(table), *own])), 0
    with table_writer(target, schema) as writer:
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
