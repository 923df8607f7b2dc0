"""The home folder: the store, and the small files that point into it."""

import time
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
        named = self.last_run().get("systems", [DEFAULT_SYSTEM])
        preferred = sorted(named, key=lambda name: name != DEFAULT_SYSTEM)
        return next((latest[name] for name in [*preferred, DEFAULT_SYSTEM] if name in latest), matches[0])

    def live(self, system: str) -> Built | None:
        file = self.folder / "live" / f"{system}.json"
        return _read(file) if file.exists() else None

    def publish(self, system: str, cutoff: date, lists: Artifact) -> Built:
        """Make these lists live, unless those of a later cutoff are. Returns what is live afterwards."""
        with FileLock(self.folder / "publish.lock"):
            live = self.live(system)
            if live is None or (live.cutoff <= cutoff and live.artifact != lists.name):
                live = Built(system, cutoff, lists.name, time.time())
                _write(self.folder / "live" / f"{system}.json", live)
            return live


def _write(file: Path, built: Built) -> None:
    write_json(file, vars(built))


def _read(file: Path) -> Built:
    fields = read_json(file)
    return Built(**fields | {"cutoff": date.fromisoformat(fields["cutoff"])})
