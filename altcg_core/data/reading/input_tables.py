"""Finds each of the input's tables, and tells whose layout they have and whether they have changed."""

import hashlib
import json
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import cached_property
from pathlib import Path

from altcg_core.data.reading import airbnb
from altcg_core.data.reading.columns import COLUMNS, LOGS, NAMED_COLUMNS, name_key
from altcg_core.data.reading.locations.base import Location, Request
from altcg_core.data.reading.locations.files import FileHashes
from altcg_core.data.reading.locations.finding import configured_location, local_location
from altcg_core.data.reading.named_tables import named_tables
from altcg_core.data.reading.parts import SUPPORTED, format_of, is_readable, suffix_of
from altcg_core.data.reading.report import InputReport
from altcg_core.data.reading.settings import InputSettings, Layout
from altcg_core.data.reading.text_files import find_header, first_lines
from altcg_core.errors import AltcgError
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import read_json, write_json

_SIMULATED = "simulated.json"


@contextmanager
def open_input(
    data_dir: Path | None,
    settings: InputSettings,
    scratch: Path | None = None,
    since: date | None = None,
    tables: Collection[str] = (*COLUMNS, *NAMED_COLUMNS),
    hashes_file: Path | None = None,
) -> Iterator["InputTables"]:
    """One version of each table, which lasts for the block.

    Remote tables are copied under `scratch`, which is by default the system's temporary folder. Databases and lakes
    may leave out events and impressions before `since`. `hashes_file` remembers the hashes of untouched local files.
    """
    with _explained_os_errors():
        hashes = FileHashes((hashes_file and read_json(hashes_file)) or {})
        copies = tempfile.TemporaryDirectory(dir=scratch, prefix="altcg-input-")
    with copies:
        with _explained_os_errors():
            opened = InputTables(data_dir, settings, Path(copies.name).absolute(), since, tables, hashes)
        yield opened
    if hashes_file and hashes.to_remember:
        write_json(hashes_file, hashes.to_remember)


@contextmanager
def _explained_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AltcgError(f"Reading the input failed: {error}. Check the permissions and the free disk space.") from None


class InputTables:
    """The places where the user's tables lie. `open_input` makes it."""

    def __init__(
        self,
        data_dir: Path | None,
        settings: InputSettings,
        scratch: Path,
        since: date | None,
        tables: Collection[str],
        hashes: FileHashes,
    ) -> None:
        if data_dir is None and not settings.locates_catalog:
            raise AltcgError(
                "No data folder is known. Name one, as in `altcg run DATA_DIR`, or set `data` or input.listings.url "
                "in altcg.toml."
            )
        if data_dir and not data_dir.is_dir():
            problem = "is not a folder" if data_dir.exists() else "does not exist"
            raise AltcgError(f"{data_dir} {problem}. Give the folder that holds your listings and events files.")
        self.settings, self._data_dir, self._scratch, self._since, self._hashes = (
            settings, data_dir, scratch, since, hashes
        )  # fmt: skip
        self._entries = sorted(data_dir.iterdir()) if data_dir else []
        self._passed_over: list[Path] = []
        self.simulated = any(entry.name == _SIMULATED for entry in self._entries)
        self.notices: list[str] = []
        self.locations: dict[str, Location] = {}
        self._named_tables = named_tables(data_dir, settings) if NAMED_COLUMNS.keys() & tables else {}
        for table in (*(name for name in COLUMNS if name in tables), *self._named_tables):
            if location := self._locate(table):
                self.locations[table] = location
            elif table == "listings":
                raise AltcgError(
                    f"{data_dir} has no listings file. Add listings.csv ({SUPPORTED}), or name your file in "
                    "input.listings.path."
                )
            elif table in self._named_tables:
                raise AltcgError(f"There is no table {table.replace('.', '/')}. Say where it is in input.{table}.")

    @cached_property
    def layout(self) -> Layout:
        return self.settings.layout or airbnb.layout_of(self._first_names(self.locations["listings"]))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that decides what `read` writes. Moving or touching the folder does not change it."""
        with _explained_os_errors():
            versions = [(table, location.versions()) for table, location in self.locations.items()]
            state = [self.settings.identity(), self.simulated, self.notices, self.lookalikes, versions, str(self.since)]
        return hashlib.sha256(json.dumps(state, sort_keys=True, default=str).encode()).hexdigest()

    @property
    def since(self) -> date | None:
        """The day before which rows may be missing, or None if every table is whole. `fingerprint` settles it."""
        return self._since if any(location.left_out_rows for location in self.locations.values()) else None

    @cached_property
    def unread_files(self) -> list[str]:
        """The names in the data folder that look like data, and belong to no table."""
        read = [file.absolute() for location in self.locations.values() for file in location.local_files() or ()]
        used = {*self._passed_over, *read, *(parent for file in read for parent in file.parents)}
        return [
            entry.name
            for entry in self._entries
            if entry.absolute() not in used
            and entry not in used
            and entry.name != _SIMULATED
            and not entry.name.startswith((".", "_"))
            and (entry.is_dir() or is_readable(entry.name) or entry.name.lower().split(".")[0] in COLUMNS)
        ]

    @property
    def lookalikes(self) -> list[str]:
        """The unread files that are named like a table, and so were probably meant to be read."""
        stems = [table.rstrip("s") for table in (*COLUMNS, *NAMED_COLUMNS)]
        return [name for name in self.unread_files if any(stem in name.lower() for stem in stems)]

    def read(
        self, out: Path, threads: int, earlier: Iterable[Artifact] = (), code: str = "", served: Sequence[Path] = ()
    ) -> InputReport:
        """Writes the tables of `data.schema` into the existing folder `out`. One that is absent is written empty.

        What one of the `earlier` inputs read from the same files, with the same settings and version of the `code`,
        is taken over from there. `served` are files of the served log, whose lists are added to the impressions.
        """
        # DuckDB and Arrow load only now, so that importing the settings stays quick.
        from altcg_core.data.reading.reader import read_all

        with _explained_os_errors():
            return read_all(self, out, self._scratch, threads, earlier, code, served)

    def _request(self, table: str) -> Request:
        mapped = self.settings.table(table).columns
        names = [
            *self.settings.columns_of(table),
            *mapped.values(),
            *(n for names in airbnb.NAMES.get(table, {}).values() for n in names),
        ]
        # A nested field, such as `listing.id`, lies in the column that its name starts with.
        keys = {name_key(part) for name in names for part in (name, name.split(".")[0], name.split("_id")[0])}
        since = self._since if table in LOGS else None
        return Request(
            self._scratch / table, lambda n: name_key(n) in keys, mapped.get("timestamp", "timestamp"), since
        )

    def _locate(self, table: str) -> Location | None:
        configured = self.settings.table(table)
        if configured.url or configured.path:
            return configured_location(table, configured, self._data_dir, self._request(table), self._hashes)
        found = self._named(table, table)
        if not found and table == "events" and (reviews := self._named(table, "reviews", airbnb_only=True)):
            if list(map(name_key, self._first_names(reviews))) != ["listingid", "date"]:
                return reviews
            self.notices.append(f"Skipped {reviews.name}, a summary with no guests. Download reviews.csv.gz.")
        return found

    def _named(self, table: str, name: str, airbnb_only: bool = False) -> Location | None:
        """The data folder's entry of this name. With `airbnb_only`, other layouts have none."""
        named = self._named_tables.get(table) or [e for e in self._entries if e.name.lower().split(".")[0] == name]
        if not named or (airbnb_only and self.layout != "inside_airbnb"):
            return None
        # With nothing readable, events.avro is an error rather than a catalog that seems to have no events.
        paths = [path for path in named if path.is_dir() or is_readable(path.name)] or named
        # A workbook or an archive beside another file is what that file was made from.
        paths = [path for path in paths if suffix_of(path.name) not in (".xlsx", ".zip")] or paths
        # Inside Airbnb publishes a short listings.csv and reviews.csv beside the detailed .csv.gz files.
        if len(paths) == 2 and paths[1].name == f"{paths[0].name}.gz":
            detailed = local_location(paths[1], self._request(table), self._hashes)
            self.locations.setdefault("listings", detailed)  # The catalog is sought first, and tells the layout.
            if self.layout == "inside_airbnb":
                self._passed_over.append(paths[0])
                return detailed
        if len(paths) > 1:
            names = " and ".join(path.name for path in paths)
            raise AltcgError(f"{self._data_dir} has {names}. Keep one of them, or choose one in input.{table}.path.")
        return local_location(paths[0], self._request(table), self._hashes)

    def _first_names(self, location: Location) -> list[str]:
        """Enough of a table's column names to tell its layout. A damaged file is reported when it is read."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        encoding = self.settings.encoding
        for part in (part for name in location.names() for part in location.parts_of([name])[name]):
            match format_of(part, encoding):
                case "csv":
                    return find_header(part, encoding, [*COLUMNS["listings"], *airbnb.SIGNATURE]).names
                case "json":
                    return re.findall(r'"(\w+)"\s*:', "".join(first_lines(part, encoding)))
                case "parquet":
                    try:
                        return pq.read_schema(part.path).names
                    except pa.ArrowException:
                        return []
        return []
