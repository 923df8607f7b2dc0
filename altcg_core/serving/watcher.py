"""Keeping up with the home's live pointers and the user's files."""

import logging
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from altcg_core.errors import AltcgError
from altcg_core.project import Project
from altcg_core.serving.answers import Live, NotFoundError
from altcg_core.serving.publication import Publication
from altcg_core.serving.queries import Query
from altcg_core.serving.settings import ServingSettings
from altcg_core.serving.source_files import SourceFiles
from altcg_core.store.home import Built

_LOG = logging.getLogger("altcg.serving")
_FIRST_READ_SECONDS = 3


class Watcher:
    """Whatever is new is made ready on the side, and then takes the old one's place in a single assignment."""

    def __init__(self, project: Project) -> None:
        self._home, self._settings = project.home, project.settings.of(ServingSettings)
        self.live: dict[str, Live] = {}
        self.problems: dict[str, str] = {}
        self._files: dict[Hashable, SourceFiles] = {}
        self._tried: dict[str, tuple[Built, Hashable]] = {}
        for built in self._home.live_systems():
            with self._noting_problems(built.system):
                self.live[built.system] = self._open(built)
        if not self.live:
            raise AltcgError(f"{self._home.folder} has no published lists. Publish some with `altcg run DATA_DIR`.")
        self.default = self._home.preferred(self.live)

    def of(self, system: str | None) -> Live:
        if live := self.live.get(system or self.default):
            return live
        raise NotFoundError(f"No system {str(system)[:100]!r} is published. Choose from {', '.join(self.live)}.")

    def refresh(self) -> None:
        pointers = {built.system: built for built in self._home.live_systems()}
        for built in pointers.values():
            live = self.live.get(built.system)
            state = built, self._files_of(live.publication).version if live else None
            if self._tried.get(built.system) != state:
                self._tried[built.system] = state
                with self._noting_problems(built.system):
                    self._update(built, live)
        if kept := {system: live for system, live in self.live.items() if system in pointers}:
            self.default = self._home.preferred(kept)
            self.live = kept
        self._tried = {system: state for system, state in self._tried.items() if system in pointers}
        self._keep_files({version for _, version in self._tried.values()})

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Small files are read before the first request. Large ones do not hold up the start."""
        refreshed, stop = Event(), Event()

        def watch() -> None:
            while not stop.is_set():
                with self._noting_problems("the home"):
                    self.refresh()
                refreshed.set()
                stop.wait(self._settings.refresh_seconds)

        thread = Thread(target=watch, name="altcg-watcher", daemon=True)
        thread.start()
        refreshed.wait(_FIRST_READ_SECONDS)
        try:
            yield
        finally:
            stop.set()
            thread.join(_FIRST_READ_SECONDS)
            self._keep_files(set())

    def _update(self, built: Built, live: Live | None) -> None:
        if live is None or live.publication.name != built.artifact:
            live = self._open(built)
        try:
            live = Live(live.publication, self._files_of(live.publication).availability(live.publication))
        finally:  # A faulty file must not hold back a new publication.
            self.live = self.live | {built.system: live}

    def _open(self, built: Built) -> Live:
        published = Publication(self._home.store.get(built.artifact))
        live = Live(published, published.availability)
        # Kernels load on first use, and no traveller should wait for that.
        (example,) = published.ids.ids_of([int((published.listings.offsets[1:] > 0).argmax())])
        live.choose(example, Query(user_id="anyone"))
        return live

    def _files_of(self, published: Publication) -> SourceFiles:
        """Systems that were built from the same files share one reading of them."""
        files = SourceFiles(self._settings.data or published.data, published.input)
        return self._files.setdefault(files.version, files)

    def _keep_files(self, versions: set[Hashable]) -> None:
        for version in self._files.keys() - versions:
            self._files.pop(version).close()

    @contextmanager
    def _noting_problems(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Whatever it is, the last good lists go on being served.
            if self.problems.get(subject) != str(error):
                _LOG.warning("Could not refresh %s: %s", subject, error, exc_info=not isinstance(error, AltcgError))
            self.problems = self.problems | {subject: str(error)}
        else:
            self.problems = {name: problem for name, problem in self.problems.items() if name != subject}
