"""The home folder: the store, and the small files that point into it."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from filelock import FileLock

from altcg_core.errors import AltcgError
from altcg_core.store.artifacts import Artifact, Store
from altcg_core.store.atomic import read_json, write_json
from altcg_core.store.snapshots import SnapshotHistory

DEFAULT_SYSTEM = "best"


@dataclass(frozen=True)
class Built:
    """One system's lists at one cutoff."""

    system: str
    cutoff: date
    artifact: str
    at: float
    simulated: bool = False
    """Stated for live lists only."""


class Home:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.store = Store(self.folder / "artifacts")
        self.snapshots = SnapshotHistory(self.folder / "snapshots")
        self.cache = self.folder / "cache"

    def last_run(self) -> dict[str, Any]:
        """The data folder, settings and systems of the last `altcg run`."""
        return read_json(self.folder / "last_run.json") or {}

    def remember(self, run: dict[str, Any]) -> None:
        write_json(self.folder / "last_run.json", run)

    def record(self, system: str, cutoff: date, lists: Artifact) -> None:
        _write(self.folder / "cutoffs" / str(cutoff) / f"{system}.json", Built(system, cutoff, lists.name, time.time()))

    def built(self) -> list[Built]:
        """The latest first."""
        return sorted(map(_read, self.folder.glob("cutoffs/*/*.json")), key=lambda built: -built.at)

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
        return [_read(file) for file in sorted(self.folder.glob("live/*.json"))]

    def live(self, system: str) -> Built | None:
        file = self._pointer(system)
        return _read(file) if file.exists() else None

    def outranking(self, system: str, cutoff: date, simulated: bool) -> Built | None:
        """What is live, if such lists may not replace it. Real data outranks simulated, and then the later cutoff."""
        live = self.live(system)
        return live if live and (not live.simulated, live.cutoff) > (not simulated, cutoff) else None

    def publish(self, system: str, cutoff: date, publication: Artifact) -> Built:
        """Make this publication live, unless what is live outranks it. Returns what is live afterwards."""
        simulated = publication.result.summary.get("simulated", False)
        with FileLock(self.folder / "publish.lock"):
            if kept := self.outranking(system, cutoff, simulated):
                return kept
            live = self.live(system)
            if live is None or live.artifact != publication.name:
                live = Built(system, cutoff, publication.name, time.time(), simulated)
                _write(self._pointer(system), live)
            for other in self.live_systems():
                if other.simulated and not simulated:  # What a demo left behind.
                    self._pointer(other.system).unlink()
            return live

    def _pointer(self, system: str) -> Path:
        return self.folder / "live" / f"{system}.json"


def _write(file: Path, built: Built) -> None:
    write_json(file, vars(built))


def _read(file: Path) -> Built:
    fields = read_json(file)
    return Built(**fields | {"cutoff": date.fromisoformat(fields["cutoff"])})
