"""Writes lists as a Parquet or CSV file."""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq

from altcg_core.data.list_tables import COLUMNS
from altcg_core.errors import AltcgError
from altcg_core.store.disk import explaining_full_disk

SUFFIXES = (".parquet", ".csv")
UNFINISHED = ".altcg-unfinished"
"""In the name of a file or an object that is still being written."""
# An id of letters, digits and -_. calls no function and names no link, whatever it starts with.
_FORMULA = r"^([=+@\t\r]|-.*[^\pL\pN_.-])"
# Rows follow the map, so a column's lowest and highest value would help no reader. Scores hardly ever repeat.
_PARQUET = {"write_statistics": False, "use_dictionary": [name for name in COLUMNS.names if name != "score"]}


def write_tables(file: Path, tables: Iterable[pa.Table], on_escaped: Callable[[int], None] | None = None) -> int:
    """Writes a local file, and returns the number of rows. An existing file is replaced once the new one is whole."""
    if file.suffix.lower() not in SUFFIXES:
        raise AltcgError(f"Cannot tell the format of {file}. End its name with .parquet or .csv.")
    with explaining_full_disk(file.parent), _replacing(file) as unfinished, pa.OSFile(str(unfinished), "wb") as stream:
        return write_stream(stream, file, tables, on_escaped)


def write_stream(
    stream: pa.NativeFile, name: PurePath, tables: Iterable[pa.Table], on_escaped: Callable[[int], None] | None
) -> int:
    """Writes the format that `name` ends with, and returns the number of rows.

    In CSV, an id that a spreadsheet would run as a formula gets an apostrophe. `on_escaped` is told how many did.
    """
    is_csv, rows, escaped = name.suffix.lower() == ".csv", 0, set[str]()
    with csv.CSVWriter(stream, COLUMNS) if is_csv else pq.ParquetWriter(stream, COLUMNS, **_PARQUET) as writer:
        for table in tables:
            writer.write_table(_without_formulas(table, escaped) if is_csv else table)
            rows += table.num_rows
    if escaped and on_escaped:
        on_escaped(len(escaped))
    return rows


def _without_formulas(table: pa.Table, escaped: set[str]) -> pa.Table:
    """Adds the ids that it escapes to `escaped`."""
    for index, name in enumerate(("reference_id", "candidate_id")):
        risky = pc.match_substring_regex(table[name], _FORMULA)
        if pc.any(risky).as_py():
            escaped.update(table[name].filter(risky).unique().to_pylist())
            quoted = pc.binary_join_element_wise("'", table[name], "")
            table = table.set_column(index, name, pc.if_else(risky, quoted, table[name]))
    return table


@contextmanager
def _replacing(file: Path) -> Iterator[Path]:
    """A path that takes the file's place if the block succeeds.

    Its name is always the same, so a write takes over what a killed one left. A lock makes writers take turns.
    """
    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_name(f".{file.name}{UNFINISHED}")
    while True:
        with unfinished.open("ab") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            if not unfinished.exists() or not os.path.samestat(os.fstat(held.fileno()), unfinished.stat()):
                continue  # The writer before has renamed it.
            try:
                yield unfinished
                os.fsync(held)
            except BaseException:
                unfinished.unlink()
                raise
            unfinished.replace(file)
            return
