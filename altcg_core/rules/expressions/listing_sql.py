"""Has DuckDB compute the parts of an expression that read one listing, or none."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

import duckdb
import pyarrow as pa

from altcg_core.data.schema import LISTINGS, own_fields

_NOT_PUBLISHED = ("description", "snapshot_date")


def columns_with(own: Mapping[str, str]) -> pa.Schema:
    """The columns that an expression may name, in a catalog that has these columns of its own."""
    built_in = [field for field in LISTINGS if field.name not in _NOT_PUBLISHED]
    fields = [*built_in, pa.field("age_days", pa.float32()), pa.field("open_days", pa.float32())]
    fields += own_fields(own)
    return pa.schema([field.with_type(pa.float64()) if field.type == pa.float32() else field for field in fields])


def as_written(column: pa.ChunkedArray, type_: pa.DataType) -> pa.ChunkedArray:
    """A stored column in its type here. A float32 goes through text, so that a rating of 4.7 equals 4.7."""
    return (column.cast(pa.string()) if column.type == pa.float32() else column).cast(type_)


def computed(parts: Sequence[str], listings: pa.Table) -> pa.Table:
    """A column for each part."""
    with _database().cursor() as db:
        db.register("listings", listings)
        select = ", ".join(f"{sql} AS part_{number}" for number, sql in enumerate(parts))
        return db.sql(f"SELECT {select} FROM listings").to_arrow_table()


def complaint(error: duckdb.Error) -> str:
    """The first sentence of DuckDB's message."""
    return re.sub(r"^\w+( \w+)? Error: ", "", str(error).splitlines()[0]).split(". ")[0].rstrip(".") + "."


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"enable_external_access": False, "autoload_known_extensions": False, "threads": 1})
