"""Keeping up with the home's live pointers and the user's files."""

import logging
from collections.abc import Hashable, Iterator, Set
from contextlib import contextmanager
from threading import Event, Thread

from altcg_core.config.project import Project
from altcg_core.config.serving import ServingSettings
from altcg_core.errors import AltcgError
from altcg_core.publishing.publication import Publication
from altcg_core.publishing.source_files import SourceFiles
from altcg_core.serving.answers import Live, NotFoundError, UnavailableError
from altcg_core.serving.queries import Query
from altcg_core.store.artifacts import Artifact
from altcg_core.store.checksums import Stamps, stamps_of
from altcg_core.store.home import Built
from altcg_core.store.pointers import require_sound_pointers

_LOG = logging.getLogger("altcg.serving")
_FIRST_READ_SECONDS = 3


class Watcher:
    """Whatever is new is made ready on the side, and then takes the old one's place in a single assignment."""

    def __init__(self, project: Project) -> None:
        self._home, self._settings = project.home, project.settings.of(ServingSettings)
        self.live: dict[str, Live] = {}
        self.problems: dict[str, str] = {}
        self._files: dict[Hashable, SourceFiles] = {}
        self._tried: dict[str, tuple[Built, Stamps, Stamps, Hashable]] = {}
        self._opened: dict[str, Stamps] = {}
        pointers = self._home.live_systems()
        for built in pointers:
            with self._noting_problems(built.system):
                self.live[built.system] = self._open(built)
        if not self.live:
            nothing = f"{self._home.folder} has no published lists. Publish some with `altcg run DATA_DIR`."
            raise AltcgError(next(iter(self.problems.values()), nothing))
        self.default = self._home.preferred([built.system for built in pointers])

    def of(self, system: str | None) -> Live:
        system = system or self.default
        if live := self.live.get(system):
            return live
        if system in self.problems:
            raise UnavailableError(f"The lists of {system} cannot be read. The service's log says why.")
        raise NotFoundError(f"No system {system[:100]!r} is published. Choose from {', '.join(self.live)}.")

    def refresh(self) -> None:
        pointers = {built.system: built for built in self._home.live_systems()}
        for built in pointers.values():
            live = self.live.get(built.system)
            served = self._stamps(live.publication.name) if live else {}
            state = built, self._stamps(built.artifact), served, live and self._files_of(live.publication).version
            if self._tried.get(built.system) != state:
                self._tried[built.system] = state
                with self._noting_problems(built.system):
                    self._update(built, live)
        with self._noting_problems("the pointers"):
            require_sound_pointers(self._home)  # Otherwise a damaged one would pass for a system that was withdrawn.
            self._keep_systems(pointers.keys())
        self._keep_files({state[-1] for state in self._tried.values()})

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
        if live is None or self._opened[built.system] != self._stamps(built.artifact):
            try:
                live = self._open(built)
            except Exception:
                if live and _is_overwritten(live.publication.artifact):
                    self.live = {system: other for system, other in self.live.items() if system != built.system}
                raise
        try:
            live = Live(live.publication, self._files_of(live.publication).availability(live.publication))
        finally:  # A faulty file must not hold back a new publication.
            self.live = self.live | {built.system: live}

    def _open(self, built: Built) -> Live:
        with self._home.store.in_use():
            stamps, published = self._stamps(built.artifact), Publication(self._home.store.get(built.artifact))
        live = Live(published, published.availability)
        # Kernels load on first use, and no traveller should wait for that.
        (example,) = published.ids.ids_of([int((published.listings.offsets[1:] > 0).argmax())])
        live.choose(example, Query(user_id="anyone"))
        self._opened[built.system] = stamps
        return live

    def _stamps(self, publication: str) -> Stamps:
        folder = self._home.store.folder / publication
        return stamps_of(folder, (file.name for file in folder.glob("[!.]*")))

    def _keep_systems(self, published: Set[str]) -> None:
        if choices := [system for system in (*self.live, self.default) if system in published]:
            self.default = self._home.preferred(choices)
            for gone in self._tried.keys() - published:
                del self._tried[gone]
                self.problems = {name: problem for name, problem in self.problems.items() if name != gone}
            self.live = {system: live for system, live in self.live.items() if system in published}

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


def _is_overwritten(served: Artifact) -> bool:
    """A mapped file shows what is written to it, but outlasts its removal."""
    return any((served.folder / name).exists() for name in served.damaged_files())
