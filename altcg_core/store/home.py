"""The home folder: the store, and the small files that point into it."""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

from filelock import FileLock

from altcg_core.errors import AltcgError
from altcg_core.store.artifacts import Artifact, Store, UnreadableError
from altcg_core.store.atomic import read_all, read_json, write_json

DEFAULT_SYSTEM = "best"
HAS_USER_VECTORS = "lightgcn_model"
"""This model fits its own fold alone, and is kept only where `prune` can erase it."""
_MOST_PREVIOUS, _MOST_WITHDRAWN = 3, 10


@dataclass(frozen=True)
class Built:
    """One system's lists at one cutoff."""

    system: str
    cutoff: date
    artifact: str
    at: float
    simulated: bool = False
    """Stated for published lists only, as is `origin`."""
    origin: dict[str, Any] = field(default_factory=dict)
    """What the publish gate compares later lists with."""


@dataclass(frozen=True)
class Publications:
    """One system's, the latest first. They share a file, so that a rollback is a single rename."""

    live: Built
    previous: list[Built]
    withdrawn: list[Built]


class Home:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.store = Store(self.folder / "artifacts")
        self.cache = self.folder / "cache"

    def last_run(self) -> dict[str, Any]:
        """The data folder, settings and systems of the last `altcg run`."""
        return read_json(self.folder / "last_run.json") or {}

    def remember(self, run: dict[str, Any]) -> None:
        write_json(self.folder / "last_run.json", run)

    def record(self, system: str, cutoff: date, lists: Artifact) -> None:
        built = Built(system, cutoff, lists.name, time.time())
        write_json(self.folder / "cutoffs" / str(cutoff) / f"{system}.json", vars(built))

    def built(self) -> list[Built]:
        """The latest first."""
        return sorted(map(_built, read_all(self.folder.glob("cutoffs/*/*.json"))), key=lambda built: -built.at)

    def find(self, system: str | None = None, cutoff: date | None = None) -> Built:
        """With no cutoff, the last one built. With no system, `best` or else the first that the last run named."""
        everything = self.built()
        if not everything:
            raise AltcgError(f"{self.folder} holds no lists yet. Build them with `altcg run DATA_DIR`.")
        matches = [b for b in everything if system in (None, b.system) and cutoff in (None, b.cutoff)]
        if not matches:
            held = "; ".join(sorted(f"{built.system} at {built.cutoff}" for built in everything)[:20])
            wanted = " at ".join(str(part) for part in (system or "lists", cutoff) if part)
            raise AltcgError(f"{self.folder} holds no {wanted}. It holds {held}. `altcg run` builds others.")
        latest = {built.system: built for built in matches if built.cutoff == matches[0].cutoff}
        return latest[self.preferred(latest)]

    def preferred(self, systems: Collection[str]) -> str:
        named = sorted(self.last_run().get("systems", []), key=lambda name: name != DEFAULT_SYSTEM)
        return next(name for name in [*named, DEFAULT_SYSTEM, *systems] if name in systems)

    def live_systems(self) -> list[Built]:
        return [published.live for published in self.all_publications()]

    def live(self, system: str) -> Built | None:
        published = self.publications(system)
        return published.live if published else None

    def publications(self, system: str) -> Publications | None:
        fields = read_json(self._pointer(system))
        return _publications(fields) if fields else None

    def outranking(self, system: str, cutoff: date, simulated: bool) -> Built | None:
        """What is live, if such lists may not replace it. Real data outranks simulated, and then the later cutoff."""
        live = self.live(system)
        return live if live and (not live.simulated, live.cutoff) > (not simulated, cutoff) else None

    def publish(
        self,
        system: str,
        cutoff: date,
        publication: Artifact,
        origin: dict[str, Any] | None = None,
        force: bool = False,
    ) -> Built:
        """Make this publication live, unless what is live outranks it. Returns what is live afterwards."""
        simulated = publication.result.summary.get("simulated", False)
        new = Built(system, cutoff, publication.name, time.time(), simulated, origin or {})
        publication.make_durable()
        with self._publishing():
            if not force and (kept := self.outranking(system, cutoff, simulated)):
                return kept
            old = self.publications(system) or Publications(new, [], [])
            new = replace(new, at=old.live.at) if old.live.artifact == new.artifact else new
            earlier = [b for b in (old.live, *old.previous) if b.artifact != new.artifact and b.simulated <= simulated]
            withdrawn = [built for built in old.withdrawn if built.artifact != new.artifact]
            self._write(Publications(new, earlier[:_MOST_PREVIOUS], withdrawn))
            for other in self.live_systems():
                if other.simulated and not simulated:  # What a demo left behind.
                    self._pointer(other.system).unlink()
            return new

    def roll_back(self, system: str) -> Publications | None:
        """Withdraws what is live, and restores the latest earlier publication that is whole. None if there is none."""
        with self._publishing():
            old = self.publications(system)
            whole = [built for built in (old.previous if old else []) if self.store.find(built.artifact)]
            if not (old and whole):
                return None
            restored = Publications(whole[0], whole[1:], [old.live, *old.withdrawn][:_MOST_WITHDRAWN])
            self._write(restored)
            return restored

    def needed(self, previous: bool = True) -> set[str]:
        """The artifacts whose files must survive a prune: what is live, its predecessor, and models to carry over."""
        names = {name for record in read_all(self.folder.glob("models/*/*.json")) for name in record["models"].values()}
        for published in self.all_publications():
            for built in (published.live, *published.previous[:previous]):
                names.add(built.artifact)
                with suppress(UnreadableError):  # With a damaged manifest, there is no telling what it needs.
                    names.update(in_use(self.store.get(built.artifact)))
        return names

    def all_publications(self) -> list[Publications]:
        return [_publications(fields) for fields in read_all(sorted(self.folder.glob("live/*.json")))]

    def _publishing(self) -> FileLock:
        return FileLock(self.folder / "publish.lock")

    def _write(self, published: Publications) -> None:
        write_json(self._pointer(published.live.system), asdict(published))

    def _pointer(self, system: str) -> Path:
        return self.folder / "live" / f"{system}.json"


def is_model(kind: str) -> bool:
    """A model is used without the files that it learned from."""
    return kind in ("ranker", "reranker") or kind.endswith("_model")


def in_use(artifact: Artifact, found: dict[str, Artifact] | None = None) -> dict[str, Artifact]:
    """Lists or a publication, and what explaining them reads: their own fold and their models, but not the input."""
    found = {} if found is None else found
    found[artifact.name] = artifact
    for role, name in () if is_model(artifact.kind) else artifact.inputs.items():
        if name not in found and not name.startswith("input-"):
            in_use(artifact.input(role), found)
    return found


def _built(fields: dict[str, Any]) -> Built:
    return replace(Built(**fields), cutoff=date.fromisoformat(fields["cutoff"]))


def _publications(fields: dict[str, Any]) -> Publications:
    return Publications(_built(fields["live"]), *(list(map(_built, fields[key])) for key in ("previous", "withdrawn")))
