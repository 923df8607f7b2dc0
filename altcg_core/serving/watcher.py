"""Keeping up with the deployment, the block list and the user's files."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import Event, RLock, Thread

from altcg_core.config.edits import blocked_ids
from altcg_core.config.serving import ServingSettings
from altcg_core.config.settings import read_config
from altcg_core.errors import AltcgError
from altcg_core.publishing.availability import Availability
from altcg_core.publishing.deployment import Deployment, DeploymentHistory
from altcg_core.publishing.following import CatalogFollower
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.publication import Publication
from altcg_core.publishing.records import ListsRecord
from altcg_core.serving.answers import NotFoundError, ServedSystem, UnavailableError
from altcg_core.store.artifacts import Artifact, UnreadableError
from altcg_core.store.atomic import digest
from altcg_core.store.checksums import Stamps, stamps_of

_LOG = logging.getLogger("altcg.serving")
_FIRST_READ_SECONDS, _CATCH_UP_SECONDS, _KEEP_REPLACED_SECONDS = 3, 5, 30


@dataclass(frozen=True)
class _Opened:
    """What a served system is made of, and the state of the files that each part was read from."""

    publication: Publication
    files: Stamps
    availability: Availability
    catalog_stamp: str | None
    blocked: frozenset[str]


class Watcher:
    """The systems that are served. What is new is made ready on the side, and swapped in by a single assignment.

    Whatever fails leaves the last good state in use, and is tried again at the next look.
    """

    def __init__(self, invocation: Invocation, warm_up: Callable[[ServedSystem], None]) -> None:
        """`warm_up` is handed each new publication before any request is."""
        self._invocation, self.home, self._warm_up = invocation, invocation.home, warm_up
        self._project, self._settings_source = invocation.project(undone_too=True), ""
        self.live: dict[str, ServedSystem] = {}
        self.default = ""
        self.problems: dict[str, str] = {}
        self._opened: dict[str, _Opened] = {}
        self._replaced: dict[str, tuple[float, ServedSystem]] = {}
        self._damaged: dict[str, tuple[Stamps, Exception]] = {}
        self._following: tuple[object, CatalogFollower] | None = None
        self._looking = RLock()

    @property
    def settings(self) -> ServingSettings:
        return self._project.settings.of(ServingSettings)

    def of(self, system: str | None) -> ServedSystem:
        system = system or self.default
        if live := self.live.get(system):
            return live
        if system in self.problems:
            raise UnavailableError(f"The lists of {system} cannot be read. /health says why.")
        if not self.live:
            raise UnavailableError("No lists are published yet. /health says why.")
        raise NotFoundError(f"No system {system[:100]!r} is published. Choose from {', '.join(sorted(self.live))}.")

    def as_served(self, system: str | None, version: str) -> ServedSystem:
        """The system as another process serves it, so that the two never disagree. Failing that, the newest state."""
        for catch_up in (self.open, self.refresh):  # The second may have to read the catalog.
            if (live := self.live.get(system or self.default)) and live.version == version:
                return live
            if replaced := self._replaced.get(version):
                return replaced[1]
            if not self._looking.acquire(timeout=_CATCH_UP_SECONDS if live else -1):
                break
            try:
                catch_up()
            finally:
                self._looking.release()
        return self.of(system)

    def open(self) -> None:
        """Takes up what is published, the settings and the blocks, but does not read the user's files."""
        with self._looking, self._noting_problems("the deployment"):
            self._follow_deployment()

    def refresh(self) -> None:
        """Publications and blocks go first, since a large catalog takes a while to read."""
        self.open()
        with self._looking, self._noting_problems("the catalog"):
            self._follow_catalog()
        recently = time.monotonic() - _KEEP_REPLACED_SECONDS
        self._replaced = {version: old for version, old in self._replaced.copy().items() if old[0] > recently}

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Looks for changes in a thread. Small files are read before the first request, and large ones meanwhile."""
        refreshed, stop = Event(), Event()

        def watch() -> None:
            while not stop.is_set():
                self.refresh()
                refreshed.set()
                stop.wait(self.settings.refresh_seconds)

        self.open()
        thread = Thread(target=watch, name="altcg-watcher", daemon=True)
        thread.start()
        refreshed.wait(_FIRST_READ_SECONDS)
        try:
            yield
        finally:
            stop.set()
            thread.join(_FIRST_READ_SECONDS)
            if self._following:
                self._following[1].close()

    @property
    def _follower(self) -> CatalogFollower:
        assert self._following
        return self._following[1]

    def _follow_deployment(self) -> None:
        history = DeploymentHistory.of(self.home)
        deployment = history.require_live(self.home)
        blocks = self._blocks(history, deployment)
        self._follow_settings(history)
        source = deployment.declaration, self.settings.data, self.settings.follow
        if not self._following or self._following[0] != source:
            if self._following:
                self._follower.close()
            self._following = source, CatalogFollower(self._project, deployment.declaration)
        for system, record in deployment.lists.items():
            with self._noting_problems(system):
                self._update(record, blocks[system])
        if deployment.declaration.default_system in self.live or self.default not in deployment.lists:
            self.default = deployment.declaration.default_system
        for retired in self._opened.keys() - deployment.lists.keys():
            self._withdraw(retired)
            self.problems = {name: problem for name, problem in self.problems.items() if name != retired}

    def _follow_settings(self, history: DeploymentHistory) -> None:
        """`[serving]` changes no list, so an edit of it holds at once, and a rollback does not undo it."""
        with self._noting_problems("the settings"):
            file = self._invocation.config
            source = digest([self._invocation.declared(history, True).settings, file and read_config(file)])
            if source != self._settings_source:
                self._project, self._settings_source = self._invocation.project(undone_too=True), source

    def _blocks(self, history: DeploymentHistory, deployment: Deployment) -> dict[str, frozenset[str]]:
        """While the config file cannot be read, every block that is known stays."""
        with self._noting_problems("the config file"):
            return {system: self._invocation.blocked(history, system) for system in deployment.lists}
        known = frozenset().union(*(opened.blocked for opened in self._opened.values()))
        return {system: known | blocked_ids(deployment.declaration.settings, system) for system in deployment.lists}

    def _update(self, record: ListsRecord, blocked: frozenset[str]) -> None:
        system, files = record.system, self._stamps(str(record.publication))
        if (opened := self._opened.get(system)) and opened.blocked != blocked:
            self._serve(system, replace(opened, blocked=blocked))
        if opened and opened.files == files:
            return
        try:
            publication = self._open(str(record.publication), files)
        except Exception:
            if (
                opened
                and opened.files != self._stamps(opened.publication.name)
                and _is_overwritten(opened.publication.artifact)
            ):
                self._withdraw(system)
            raise
        stamp, availability = self._follower.last_good(record.lists, publication.availability)
        self._warm_up(ServedSystem(publication, availability, self._follower.input))
        self._serve(system, _Opened(publication, files, availability, stamp, blocked))

    def _open(self, name: str, files: Stamps) -> Publication:
        """Damaged files are not checked again until they change, since that reads them all."""
        if name in self._damaged and self._damaged[name][0] == files:
            raise self._damaged[name][1].with_traceback(None)
        try:
            with self.home.store.in_use():
                return Publication(self.home.store.get(name))
        except UnreadableError as error:
            self._damaged[name] = files, error
            raise

    def _follow_catalog(self) -> None:
        if not self._opened:
            return
        stamp, failure = self._follower.stamp(), None
        for system, opened in list(self._opened.items()):
            if opened.catalog_stamp != stamp:
                own = opened.publication
                try:
                    found = self._follower.current(
                        own.artifact.inputs["lists"], own.catalog, own.rules, own.availability
                    )
                    self._serve(system, replace(opened, availability=found, catalog_stamp=stamp))
                except AltcgError as error:  # Another system may have been published from these files.
                    failure = error
        if failure:
            raise failure
        self._follower.close()

    def _serve(self, system: str, opened: _Opened) -> None:
        blocked = opened.publication.catalog.rows_of(sorted(opened.blocked))
        version = digest([system, opened.publication.name, opened.catalog_stamp, sorted(opened.blocked)])
        served = ServedSystem(opened.publication, opened.availability.without(blocked), self._follower.input, version)
        if old := self.live.get(system):
            self._replaced[old.version] = time.monotonic(), old
        self._opened[system], self.live = opened, self.live | {system: served}

    def _withdraw(self, system: str) -> None:
        del self._opened[system]
        self._replaced = {}
        self.live = {name: served for name, served in self.live.items() if name != system}

    def _stamps(self, publication: str) -> Stamps:
        folder = self.home.store.folder / publication
        return stamps_of(folder, (file.name for file in folder.glob("[!.]*")))

    @contextmanager
    def _noting_problems(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.problems.get(subject) != str(error):
                _LOG.warning("Could not refresh %s: %s", subject, error, exc_info=not isinstance(error, AltcgError))
            self.problems = self.problems | {subject: str(error)}
        else:
            self.problems = {name: problem for name, problem in self.problems.items() if name != subject}


def _is_overwritten(served: Artifact) -> bool:
    """A mapped file shows what is written to it, but outlasts its removal."""
    return any((served.folder / name).exists() for name in served.damaged_files())
