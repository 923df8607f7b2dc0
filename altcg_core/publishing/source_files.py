"""The user's listings and calendar files, read again when they change, without a pipeline run."""

import tempfile
from collections.abc import Hashable
from pathlib import Path

from altcg_core.data.reading import InputSettings, input_fingerprint
from altcg_core.data.reading.watched import read_watched, watched_stamp
from altcg_core.errors import AltcgError
from altcg_core.publishing.availability import Availability, read_availability
from altcg_core.publishing.publication import Publication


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
            return watched_stamp(self._folder, self._settings) if self._folder else None
        except AltcgError as error:
            return self._folder, str(error)

    def _read_tables(self, folder: Path) -> "tempfile.TemporaryDirectory[str]":
        read = tempfile.TemporaryDirectory(prefix="altcg-live-")
        read_watched(folder, self._settings, Path(read.name))
        if self._version() != self.version:
            raise AltcgError("The listings or the calendar changed while they were read. They will be read again.")
        return read
