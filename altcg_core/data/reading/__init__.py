"""Turns the user's tables, wherever they lie, into typed Parquet files, or says what is wrong with them.

`input_tables` finds the tables, and `locations` fetches them. `pieces` divides their files into sets that a later
reading can take over. `piece_reader` loads each other piece into DuckDB (`raw`), types it and writes it, and `reader`
puts the tables together and checks them. It may import `data.schema`, `data.tables`, `data.logs` and the layers below.
"""

from pathlib import Path

from altcg_core.data.reading.connections.urls import redacted_url, without_secrets
from altcg_core.data.reading.input_tables import open_input
from altcg_core.data.reading.report import InputReport, TableReport
from altcg_core.data.reading.settings import InputSettings, TableSettings

__all__ = [
    "InputReport",
    "InputSettings",
    "TableReport",
    "TableSettings",
    "input_fingerprint",
    "open_input",
    "read_input",
    "redacted_url",
    "without_secrets",
]


def read_input(data_dir: Path | None, settings: InputSettings, out: Path, threads: int) -> InputReport:
    """Writes the tables of `data.schema` into the existing folder `out`. One that is absent is written empty."""
    with open_input(data_dir, settings, out) as tables:
        return tables.read(out, threads)


def input_fingerprint(data_dir: Path | None, settings: InputSettings, hashes_file: Path | None = None) -> str:
    """A hash of everything that decides what `read_input` writes. For a database, it runs the queries."""
    with open_input(data_dir, settings, hashes_file=hashes_file) as tables:
        return tables.fingerprint
