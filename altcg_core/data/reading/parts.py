"""The files that make up a table: which count, their formats, and the columns that their folders' names give."""

import csv
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import unquote

from altcg_core.data.reading import limits
from altcg_core.data.reading.connections.failures import explained_failures, needs_extra
from altcg_core.data.reading.text_files import COMPRESSIONS, first_lines
from altcg_core.errors import AltcgError

Format = Literal["csv", "json", "parquet"]

SUPPORTED = "CSV, TSV or JSON Lines (also as .gz, .bz2, .zst or .zip), Parquet or .xlsx"
_FORMATS: dict[str, Format] = {
    ".csv": "csv", ".tsv": "csv", ".txt": "csv", ".jsonl": "json", ".ndjson": "json", ".json": "json",
    ".parquet": "parquet", ".parq": "parquet", ".pq": "parquet",
}  # fmt: skip
_CONTAINERS = (".zip", ".xlsx")
# What Athena, Redshift and Hadoop write beside the data.
_BOOKKEEPING = (".metadata", "manifest", "manifest.csv", "manifest.json", "$folder$", ".crc")


@dataclass(frozen=True)
class Part:
    """One local file of a table."""

    path: Path
    label: str
    """How messages name it."""
    name: str
    """Its path from the table's own name down."""
    partition: dict[str, str | None] = field(default_factory=dict)
    """The columns that folders such as `snapshot_date=2024-01-01` give to all of its rows."""
    encoding: str | None = None
    """Set where altcg wrote the file, so that `input.encoding` does not apply."""


def suffix_of(name: str) -> str:
    """The extension that tells the format, behind any that tells the compression."""
    path = PurePosixPath(name.lower())
    return (path.with_suffix("") if path.suffix in COMPRESSIONS else path).suffix


def is_readable(name: str) -> bool:
    """Whether a file's name is that of a format that altcg reads, or names no format at all."""
    return suffix_of(name) in (*_FORMATS, *_CONTAINERS, "")


def data_names(folder: str, names: Iterable[str]) -> list[str]:
    """Those of a folder's files that hold rows, in order. The names are relative to it."""
    names = sorted(names)
    if any(name.startswith(".hoodie/") for name in names):
        raise AltcgError(f"{folder} is a Hudi table, whose files include deleted rows. Read it through a query.")
    # Spark and its kin leave markers, checksums and unfinished work, whose names start with _ or a dot.
    kept = [
        name
        for name in names
        if not any(step.startswith(("_", ".")) and "=" not in step for step in name.split("/"))
        and not name.lower().endswith(_BOOKKEEPING)
    ]
    if not kept:
        raise AltcgError(f"The folder {folder} holds no files. It needs parts in {SUPPORTED}.")
    return kept


def partition_of(name: str) -> dict[str, str | None]:
    """The columns in a part's path inside its table. DuckDB would also take them from the folders above the table."""
    pairs = [step.split("=", 1) for step in name.split("/")[:-1] if "=" in step]
    return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def format_of(part: Part, encoding: str) -> Format | None:
    """A part's format, or None if it is empty. Athena and BigQuery name no format, so there the first bytes do."""
    found = _FORMATS.get(suffix_of(part.path.name))
    with part.path.open("rb") as file:
        start = file.read(4)
    if start and (found == "parquet" or (not found and start == b"PAR1")):
        return "parquet"
    if not found and suffix_of(part.path.name) and not suffix_of(part.path.name)[1:2].isdigit():
        raise AltcgError(f"{part.label} is not in a format that altcg reads. Save it as {SUPPORTED}.")
    text = "".join(first_lines(part, encoding, most=None)).strip() if start else ""
    return (found or ("json" if text.startswith("{") else "csv")) if text else None


def unpacked(parts: Iterable[Part], scratch: Path, is_column: Callable[[str], bool]) -> list[Part]:
    """The parts, with each archive replaced by its files and each workbook by a CSV file.

    `is_column` tells the names of the table's columns, which show the sheet that holds it.
    """
    plain = []
    for number, part in enumerate(parts):
        suffix, folder = suffix_of(part.path.name), scratch / f"unpacked-{number}"
        if suffix in _CONTAINERS:
            folder.mkdir(parents=True, exist_ok=True)
            with explained_failures("read", part.label):
                if suffix == ".zip":
                    plain += unpacked(_extract(part, folder), folder, is_column)
                else:
                    plain.append(_sheet(part, folder, is_column))
        else:
            plain.append(part)
    return plain


def _extract(part: Part, folder: Path) -> list[Part]:
    with zipfile.ZipFile(part.path) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.MAX_TEXT_BYTES:
            raise AltcgError(f"{part.label} unpacks to over {limits.MAX_TEXT_BYTES / 1e9:g} GB, which is the limit.")
        names = data_names(part.label, (member.filename for member in archive.infolist() if not member.is_dir()))
        return [
            Part(
                Path(archive.extract(name, folder)),
                f"{part.label}/{name}",
                f"{part.name}/{name}",
                part.partition | partition_of(name),
            )
            for name in names
        ]


def _sheet(part: Part, folder: Path, is_column: Callable[[str], bool]) -> Part:
    with needs_extra("excel", f"Reading {part.label}"):
        from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(part.path) as workbook:
        sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names}
    columns = {
        name: max(sum(is_column(str(cell)) for cell in row) for row in islice(sheet.iter_rows(), limits.HEADER_LINES))
        for name, sheet in sheets.items()
        if sheet.height
    }
    fitting = [name for name in columns if columns[name] == max(columns.values())]
    if len(fitting) > 1:
        raise AltcgError(f"{part.label} has the sheets {', '.join(map(repr, fitting))}. Keep just the table's sheet.")
    with (folder / "sheet.csv").open("w", encoding="utf-8", newline="") as file:
        for name in fitting:
            csv.writer(file).writerows(map(_cell_text, row) for row in sheets[name].iter_rows())
    return replace(part, path=folder / "sheet.csv", encoding="utf-8")


def _cell_text(value: object) -> object:
    """A cell as CSV should hold it. A workbook holds every number as a float of 15 digits."""
    if not isinstance(value, float):
        return value
    # A fourth decimal keeps 1.125 from looking like a number with a thousands mark.
    return f"{value:.15g}" + ("0" if value != round(value, 2) and value == round(value, 3) else "")
