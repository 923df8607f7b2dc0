"""The user's listings and calendar files, read again when they change, without a pipeline run."""

import tempfile
from collections.abc import Hashable
from pathlib import Path

from altcg_core.data.reading import InputSettings, TableSettings, input_fingerprint, read_input
from altcg_core.data.reading.columns import COLUMNS
from altcg_core.data.reading.files import find_files
from altcg_core.errors import AltcgError
from altcg_core.publishing.availability import Availability, read_availability
from altcg_core.publishing.publication import Publication

_WATCHED = ("listings", "calendar")


class SourceFiles:
    """The files as they stand when this is made. They are read at most once, and only if a publication lags them."""

    def __init__(self, folder: str | None, settings: InputSettings) -> None:
        self._folder, self._settings = Path(folder).absolute() if folder else None, settings
        self._fingerprint: str | None = None
        self._read: tempfile.TemporaryDirectory[str] | None = None
        self.version = self._version()

    def availability(self, publication: Publication) -> Availability:
        if not self._folder:
            return publication.availability
        self._fingerprint = self._fingerprint or input_fingerprint(self._folder, self._settings)
        if self._fingerprint == publication.fingerprint:
            return publication.availability
        self._read = self._read or self._read_tables(self._folder)
        found = read_availability(Path(self._read.name), publication.catalog, publication.rules)
        if found.listed.sum() < publication.availability.listed.sum() / 2:
            raise AltcgError(
                f"The listings file lacks over half of the listings that {publication.system} published, so it is "
                "taken to be cut short. If it is whole, publish it with `altcg run`."
            )
        return found

    def close(self) -> None:
        if self._read:
            self._read.cleanup()

    def _version(self) -> Hashable:
        try:
            sources = find_files(self._folder, self._settings).sources if self._folder else {}
            stats = {part: part.stat() for name in _WATCHED if name in sources for part in sources[name].parts}
        except (AltcgError, OSError) as error:
            return self._folder, str(error)
        files = [(part, stat.st_ino, stat.st_size, stat.st_mtime_ns) for part, stat in stats.items()]
        return self._settings.model_dump_json(), *files

    def _read_tables(self, folder: Path) -> "tempfile.TemporaryDirectory[str]":
        """The reader is pointed at an empty folder, so it reads just the tables that are named by path."""
        files = find_files(folder, self._settings)
        paths = {
            name: self._settings.table(name).model_copy(update={"path": str(files.sources[name].path)})
            for name in _WATCHED
            if name in files.sources
        }
        others = {"layout": files.layout} | {name: TableSettings() for name in COLUMNS if name not in _WATCHED}
        read = tempfile.TemporaryDirectory(prefix="altcg-live-")
        with tempfile.TemporaryDirectory() as empty:
            read_input(Path(empty), self._settings.model_copy(update=paths | others), Path(read.name), threads=1)
        if self._version() != self.version:
            raise AltcgError("The listings or the calendar changed while they were read. They will be read again.")
        return read
