"""Keeping up with the deployment, the block list and the user's files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from threading import Event, Thread

from altcg_core.config.edits import blocked_ids
from altcg_core.config.serving import ServingSettings
from altcg_core.errors import AltcgError
from altcg_core.publishing.availability import Availability
from altcg_core.publishing.deployment import Deployment, DeploymentHistory
from altcg_core.publishing.following import CatalogFollower
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.publication import Publication
from altcg_core.publishing.records import ListsRecord
from altcg_core.serving.answers import NotFoundError, ServedSystem, UnavailableError
from altcg_core.serving.queries import Query
from altcg_core.store.artifacts import Artifact, UnreadableError
from altcg_core.store.checksums import Stamps, stamps_of

_LOG = logging.getLogger("altcg.serving")
_FIRST_READ_SECONDS = 3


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

    def __init__(self, invocation: Invocation) -> None:
        self._invocation, self._home, self._project = invocation, invocation.home, invocation.project()
        self.live: dict[str, ServedSystem] = {}
        self.problems: dict[str, str] = {}
        self._opened: dict[str, _Opened] = {}
        self._damaged: dict[str, tuple[Stamps, Exception]] = {}
        self._deployment = DeploymentHistory.of(self._home).require_live(self._home)
        self._follower = CatalogFollower(self._project, self._deployment.declaration)
        self.default = self._deployment.declaration.default_system
        self._follow_deployment()
        if not self.live:
            raise AltcgError(next(iter(self.problems.values())))

    def of(self, system: str | None) -> ServedSystem:
        system = system or self.default
        if live := self.live.get(system):
            return live
        if system in self.problems:
            raise UnavailableError(f"The lists of {system} cannot be read. The service's log says why.")
        raise NotFoundError(f"No system {system[:100]!r} is published. Choose from {', '.join(sorted(self.live))}.")

    def refresh(self) -> None:
        """Publications and blocks go first, since a large catalog takes a while to read."""
        with self._noting_problems("the deployment"):
            self._follow_deployment()
        with self._noting_problems("the catalog"):
            self._follow_catalog()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Looks for changes in a thread. Small files are read before the first request, and large ones meanwhile."""
        refreshed, stop = Event(), Event()

        def watch() -> None:
            while not stop.is_set():
                self.refresh()
                refreshed.set()
                stop.wait(self._project.settings.of(ServingSettings).refresh_seconds)

        thread = Thread(target=watch, name="altcg-watcher", daemon=True)
        thread.start()
        refreshed.wait(_FIRST_READ_SECONDS)
        try:
            yield
        finally:
            stop.set()
            thread.join(_FIRST_READ_SECONDS)
            self._follower.close()

    def _follow_deployment(self) -> None:
        history = DeploymentHistory.of(self._home)
        if (deployment := history.require_live(self._home)).declaration != self._deployment.declaration:
            self._follower.close()
            with suppress(AltcgError):  # A faulty config file is noted below.
                self._project = self._invocation.project()
            self._follower = CatalogFollower(self._project, deployment.declaration)
        self._deployment, blocks = deployment, self._blocks(history, deployment)
        for system, record in deployment.lists.items():
            with self._noting_problems(system):
                self._update(record, blocks[system])
        if deployment.declaration.default_system in self.live or self.default not in deployment.lists:
            self.default = deployment.declaration.default_system
        for retired in self._opened.keys() - deployment.lists.keys():
            self._withdraw(retired)
            self.problems = {name: problem for name, problem in self.problems.items() if name != retired}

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
        # Kernels load on first use, and no traveller should wait for that.
        (example,) = publication.ids.ids_of([int((publication.listings.offsets[1:] > 0).argmax())])
        served = ServedSystem(publication, availability, self._follower.input)
        served.choose(example, Query(user_id="anyone"))
        publication.with_order_rules(stored := served.stored(publication.ids.row_of(example)), stored)
        self._serve(system, _Opened(publication, files, availability, stamp, blocked))

    def _open(self, name: str, files: Stamps) -> Publication:
        """Damaged files are not checked again until they change, since that reads them all."""
        if name in self._damaged and self._damaged[name][0] == files:
            raise self._damaged[name][1].with_traceback(None)
        try:
            with self._home.store.in_use():
                return Publication(self._home.store.get(name))
        except UnreadableError as error:
            self._damaged[name] = files, error
            raise

    def _follow_catalog(self) -> None:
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
        served = ServedSystem(opened.publication, opened.availability.without(blocked), self._follower.input)
        self._opened[system], self.live = opened, self.live | {system: served}

    def _withdraw(self, system: str) -> None:
        del self._opened[system]
        self.live = {name: served for name, served in self.live.items() if name != system}

    def _stamps(self, publication: str) -> Stamps:
        folder = self._home.store.folder / publication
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
