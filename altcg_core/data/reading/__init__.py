"""Turns a folder of exports into typed Parquet tables, or says what is wrong with it."""

from pathlib import Path

from altcg_core.data.reading.files import input_fingerprint
from altcg_core.data.reading.report import InputReport, TableReport
from altcg_core.data.reading.settings import InputSettings, TableSettings

__all__ = ["InputReport", "InputSettings", "TableReport", "TableSettings", "input_fingerprint", "read_input"]


def read_input(data_dir: Path, settings: InputSettings, out: Path, threads: int) -> InputReport:
    """Write the tables of `data.schema` into the existing folder `out`. A table with no file is written empty."""
    # DuckDB and Arrow load only now, so that importing the settings stays quick.
    from altcg_core.data.reading.reader import read_folder

    return read_folder(data_dir, settings, out, threads)
