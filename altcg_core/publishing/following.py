"""Following the user's catalog and calendar between refreshes, for the service and for exports alike."""

import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from altcg_core.config.operations import PublishingSettings
from altcg_core.config.project import Project
from altcg_core.config.serving import ServingSettings
from altcg_core.data.catalog import Catalog
from altcg_core.data.reading import InputSettings
from altcg_core.data.reading.watched import read_watched, watched_stamp
from altcg_core.errors import AltcgError
from altcg_core.publishing.availability import Availability, read_availability
from altcg_core.publishing.mapped import map_arrays_in_one, save_arrays_in_one
from altcg_core.publishing.records import Declaration
from altcg_core.rules.hard import Rules
from altcg_core.store.atomic import replacing
from altcg_core.store.home import Home
from altcg_core.store.locks import locked

_LONG_READ_SECONDS, _PAUSE_FACTOR = 2, 10


class CatalogFollower:
    """The listings and calendar where a declaration says they lie.

    The last good reading for each set of lists is kept in the home. So every process gives the same answer while
    the files are faulty, and when they change, one reads them and the others map the result.
    """

    def __init__(self, project: Project, declaration: Declaration) -> None:
        folder = project.settings.of(ServingSettings).data or declaration.data
        self._folder, self.input = (
            Path(folder).absolute() if folder else None,
            InputSettings(**declaration.settings.get("input", {})),
        )
        # Lists made from tables in memory have none.
        self._has_source = project.settings.of(ServingSettings).follow and bool(folder or self.input.locates_catalog)
        self._home, self._limits = project.home, project.settings.of(PublishingSettings)
        self._tables: tuple[str, tempfile.TemporaryDirectory[str]] | None = None
        self._failure: tuple[str, float, Exception] | None = None

    def stamp(self, ask_now: bool = False) -> str:
        """A short text that changes when the tables do. Unless `ask_now`, a server's last answer may stand in."""
        return watched_stamp(self._folder, self.input, ask_now) if self._has_source else ""

    def last_good(self, lists: str, as_built: Availability) -> tuple[str | None, Availability]:
        """The last reading that was accepted for these lists, and the files' stamp then."""
        with suppress(OSError, ValueError):
            stamp, *arrays = map_arrays_in_one(self._kept(lists))
            return str(stamp[0]), Availability(*arrays)
        return None, as_built

    def current(self, lists: str, catalog: Catalog, rules: Rules, as_built: Availability) -> Availability:
        """What the files say now of the catalog of these lists. It refuses files that lack too much of it."""
        with ExitStack() as turn:
            with suppress(OSError):  # The home may be read-only.
                kept_readings(self._home).mkdir(parents=True, exist_ok=True)
                turn.enter_context(locked(kept_readings(self._home) / ".reading.lock"))
            stamp, (known, availability) = self.stamp(), self.last_good(lists, as_built)
            if stamp == known or not self._has_source:
                return availability
            found = read_availability(self._read(stamp), catalog, rules)
            was, left = as_built.listed.sum(), (found.listed & as_built.listed).sum()
            if self._limits.loses_too_many(was, left):
                raise AltcgError(
                    f"The catalog lacks {was - left:,} of the {was:,} listings that it had when the lists were built, "
                    "so it is taken to be cut short (publishing.max_shrinkage). If it is whole, run "
                    "`altcg refresh --force`."
                )
            with suppress(OSError, AltcgError):  # Or it may be full.
                with replacing(self._kept(lists)) as file:
                    save_arrays_in_one(file, [np.array([stamp]), *found])
                return self.last_good(lists, found)[1]
            return found

    def _kept(self, lists: str) -> Path:
        return kept_readings(self._home) / f"{lists}.arrays"

    def close(self) -> None:
        if self._tables:
            self._tables[1].cleanup()
        self._tables = None

    def _read(self, stamp: str) -> Path:
        """Systems share one reading. One that fails after a long time is not tried again at once."""
        if self._tables and self._tables[0] == stamp:
            return Path(self._tables[1].name)
        if self._failure and self._failure[0] == stamp and time.monotonic() < self._failure[1]:
            raise self._failure[2].with_traceback(None)
        self.close()
        tables, start = tempfile.TemporaryDirectory(prefix="altcg-live-"), time.monotonic()
        try:
            read_watched(self._folder, self.input, Path(tables.name))
            if self.stamp() != stamp:
                raise AltcgError("The listings or the calendar changed while they were read. They will be read again.")
        except Exception as error:
            tables.cleanup()
            if (took := time.monotonic() - start) > _LONG_READ_SECONDS:
                self._failure = stamp, time.monotonic() + _PAUSE_FACTOR * took, error
            raise
        self._tables = stamp, tables
        return Path(tables.name)


def kept_readings(home: Home) -> Path:
    """The folder that holds the last good reading of the catalog for each set of lists."""
    return home.cache / "availability"
