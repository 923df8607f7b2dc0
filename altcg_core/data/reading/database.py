"""The DuckDB connection, SQL quoting, and the way that a query reports a bad value."""

import glob
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from altcg_core.errors import AltcgError

Connection = duckdb.DuckDBPyConnection

# Fences our own message inside DuckDB's error text, the rest of which may quote private values.
FENCE = "\x1e"


def connect(scratch: Path, threads: int, memory_gb: float) -> Connection:
    """An in-memory database in UTC that spills to `scratch`, and never downloads an extension."""
    db = duckdb.connect(
        config={
            "threads": threads,
            "memory_limit": f"{round(memory_gb * 1000)}MB",
            "temp_directory": str(scratch / "spill"),
            "autoinstall_known_extensions": False,
        }
    )
    db.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    return db


def literal(text: object) -> str:
    """Text as a SQL string."""
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    """A column's or table's name as SQL."""
    return '"' + name.replace('"', '""') + '"'


def path_literal(path: Path) -> str:
    """A file's path as SQL. DuckDB takes every path that it reads as a glob."""
    return literal(glob.escape(str(path.absolute())))


def parquet_scan(files: Iterable[Path]) -> str:
    """SQL for the rows of these Parquet files."""
    return f"read_parquet([{', '.join(map(path_literal, files))}], hive_partitioning = false)"


def is_numeric(type_: str) -> bool:
    """Whether one of DuckDB's types is a number."""
    return bool(re.fullmatch(r"U?[A-Z]*INT(EGER)?|FLOAT|DOUBLE|DECIMAL[^\]]*", type_))


def first_row(db: Connection, query: str) -> tuple[Any, ...]:
    """The first row of a query's result, which is empty if there is none."""
    rows = db.execute(query).fetchall()
    return rows[0] if rows else ()


def failure(before: str, example: str, after: str) -> str:
    """SQL that stops the query with a message around the SQL value `example`, so that one pass converts and checks."""
    fence = f"chr({ord(FENCE)})"
    quoted = f"to_json(left(({example})::VARCHAR, 60))::VARCHAR"
    return f"error(concat({fence}, {literal(before)}, {quoted}, {literal(after)}, {fence}))"


@contextmanager
def explained_errors(label: str) -> Iterator[None]:
    """Turns whatever DuckDB raises while reading a table into a message for the user."""
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        text = str(error)
        if FENCE in text:
            raise AltcgError(text.split(FENCE)[1]) from None
        if "No space left" in text or "max_temp_directory_size" in text:
            raise AltcgError(f"The disk filled up while {label} was read. Free some space in altcg's home.") from None
        if "Out of Memory" in text:
            raise AltcgError(
                f"Reading {label} ran out of memory. Raise input.memory_gb, or use fewer threads."
            ) from None
        if isinstance(error, OSError) and error.errno:
            raise
        line = re.search(r"\bline:? (\d+)", text, re.IGNORECASE)
        raise AltcgError(
            f"{label} could not be read{f' near line {line[1]}' if line else ''} ({type(error).__name__}). It is "
            "damaged, cut short, or not in the format that its extension names. Export it again."
        ) from None
