"""Writing lists to a file."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq

from altcg_core.data.list_tables import COLUMNS
from altcg_core.errors import AltcgError
from altcg_core.store.atomic import replacing


def write_tables(file: Path, tables: Iterable[pa.Table]) -> int:
    """Returns the number of rows. An existing file is replaced only once the new one is whole."""
    kind, rows = file.suffix.lower(), 0
    if kind not in (".parquet", ".csv"):
        raise AltcgError(f"Cannot tell the format of {file}. End its name with .parquet or .csv.")
    with replacing(file) as unfinished:
        writer = csv.CSVWriter(unfinished, COLUMNS) if kind == ".csv" else pq.ParquetWriter(unfinished, COLUMNS)
        with writer:
            for table in tables:
                writer.write_table(_inert(table) if kind == ".csv" else table)
                rows += table.num_rows
    return rows


def _inert(table: pa.Table) -> pa.Table:
    """An apostrophe before any id that a spreadsheet would run as a formula. Negative numbers are harmless."""
    for index, name in enumerate(("reference_id", "candidate_id")):
        risky = pc.match_substring_regex(table[name], r"^([=+@\t\r]|-.*\D)")
        if pc.any(risky).as_py():
            quoted = pc.binary_join_element_wise("'", table[name], "")
            table = table.set_column(index, name, pc.if_else(risky, quoted, table[name]))
    return table
