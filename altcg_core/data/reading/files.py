"""Decides which files hold each table, and in whose layout."""

import hashlib
import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from altcg_core.data.reading import airbnb
from altcg_core.data.reading.columns import COLUMNS
from altcg_core.data.reading.settings import InputSettings, Layout
from altcg_core.data.reading.text_files import find_header, first_lines
from altcg_core.errors import AltcgError
from altcg_core.store.atomic import read_json, write_json

TEXT_FORMATS = {".csv": "csv", ".tsv": "csv", ".txt": "csv", ".jsonl": "json", ".ndjson": "json", ".json": "json"}
FORMATS = {
    **TEXT_FORMATS,
    **{f"{suffix}.gz": name for suffix, name in TEXT_FORMATS.items()},
    ".parquet": "parquet",
    ".pq": "parquet",
}
SUPPORTED = "CSV, TSV or JSON Lines (also as .gz), or Parquet"
_SETTLING_SECONDS = 3


@dataclass(frozen=True)
class Source:
    """A table's file, or its folder and the parts in it."""

    path: Path
    parts: list[Path]
    format: str


@dataclass(frozen=True)
class InputFiles:
    layout: Layout
    sources: dict[str, Source]
    simulated: bool
    notices: list[str]


@contextmanager
def explained_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AltcgError(f"Reading the input failed: {error}. Check the permissions and the free disk space.") from None


def input_fingerprint(data_dir: Path, settings: InputSettings, known: Path | None = None) -> str:
    """A hash of everything that decides what `read_input` writes. Moving or touching the folder does not change it.

    `known` is a file in which to remember each part's hash, so that a part is read again only once it is touched.
    """
    with explained_os_errors():
        files = find_files(data_dir, settings)
        digests = _digests([part for source in files.sources.values() for part in source.parts], known)
        contents = [
            (table, str(part.relative_to(source.path.parent)), digests[part])
            for table, source in files.sources.items()
            for part in source.parts
        ]
    state = [settings.model_dump(mode="json", exclude={"memory_gb"}), files.simulated, files.notices, contents]
    return hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()


def find_files(data_dir: Path, settings: InputSettings) -> InputFiles:
    if not data_dir.is_dir():
        problem = "is not a folder" if data_dir.exists() else "does not exist"
        raise AltcgError(f"{data_dir} {problem}. Give the folder that holds your listings and events files.")
    found = {table: _candidates(data_dir, table, settings.table(table).path) for table in COLUMNS}
    if not found["listings"]:
        raise AltcgError(
            f"{data_dir} has no listings file. Add listings.csv ({SUPPORTED}), or name your file in "
            "input.listings.path."
        )
    layout = settings.layout or airbnb.layout_of(_first_names(found["listings"][0], settings))
    if layout == "inside_airbnb":
        found["events"] = found["events"] or _candidates(data_dir, "reviews", None)
        found = {table: _without_summary(sources) for table, sources in found.items()}
    for table, sources in found.items():
        if len(sources) > 1:
            names = " and ".join(source.path.name for source in sources)
            raise AltcgError(f"{data_dir} has {names}. Keep one of them, or choose one in input.{table}.path.")
    chosen = {table: sources[0] for table, sources in found.items() if sources}
    notices = []
    if (
        layout == "inside_airbnb"
        and "events" in chosen
        and _first_names(chosen["events"], settings) == ["listing_id", "date"]
    ):
        notices.append(f"Skipped {chosen.pop('events').path.name}, a summary with no guests. Download reviews.csv.gz.")
    return InputFiles(layout, chosen, simulated=(data_dir / "simulated.json").is_file(), notices=notices)


def _digests(parts: list[Path], known: Path | None) -> dict[Path, str]:
    before, after, digests = (known and read_json(known)) or {}, {}, {}
    for part in parts:
        stat = part.stat()
        stamp = f"{part.absolute()} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        # A file's times are coarse, so one that was written a moment ago could change again without a trace.
        is_settled = time.time() - stat.st_ctime > _SETTLING_SECONDS
        if stamp not in before:
            with part.open("rb") as file:
                before[stamp] = hashlib.file_digest(file, "sha256").hexdigest()
        digests[part] = before[stamp]
        if is_settled:
            after[stamp] = before[stamp]
    if known:
        write_json(known, after)
    return digests


def _format(path: Path) -> str | None:
    return next((name for suffix, name in FORMATS.items() if path.name.lower().endswith(suffix)), None)


def _candidates(data_dir: Path, name: str, configured: str | None) -> list[Source]:
    if configured:
        path = data_dir / Path(configured).expanduser()
        if not path.exists():
            raise AltcgError(f"{path} does not exist. Correct input.{name}.path, which is relative to the data folder.")
        return [_source(path)]
    named = [path for path in sorted(data_dir.iterdir()) if path.name.lower().split(".")[0] == name]
    readable = [path for path in named if path.is_dir() or _format(path)]
    # With nothing readable, events.xlsx is an error rather than a catalog that seems to have no events.
    return [_source(path) for path in readable or named]


def _source(path: Path) -> Source:
    parts = [path]
    if path.is_dir():
        # Spark and its kin leave markers and checksums, whose names start with _ or a dot.
        parts = [
            part
            for part in sorted(path.rglob("*"))
            if not part.is_dir() and not any(name.startswith(("_", ".")) for name in part.relative_to(path).parts)
        ]
    formats = set()
    for part in parts:
        if not (name := _format(part)):
            raise AltcgError(
                f"{part} is not in a format that altcg reads. Save it as {SUPPORTED}, with that extension."
            )
        formats.add(name)
    if len(formats) != 1:
        problem = "mixes file formats" if formats else "holds no files"
        raise AltcgError(f"The folder {path} {problem}. It needs parts in one format: {SUPPORTED}.")
    return Source(path, parts, formats.pop())


def _without_summary(sources: list[Source]) -> list[Source]:
    """Inside Airbnb publishes a short listings.csv and reviews.csv beside the detailed .csv.gz files."""
    names = {source.path.name for source in sources}
    return [source for source in sources if f"{source.path.name}.gz" not in names]


def _first_names(source: Source, settings: InputSettings) -> list[str]:
    """Enough of a table's column names to tell its layout. A damaged file is reported when it is read."""
    part = source.parts[0]
    if source.format == "csv":
        return find_header(part, settings.encoding, [*COLUMNS["listings"], *airbnb.SIGNATURE]).names
    if source.format == "json":
        return re.findall(r'"(\w+)"\s*:', "".join(first_lines(part, settings.encoding)))
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        return pq.read_schema(part).names
    except pa.ArrowException:
        return []
