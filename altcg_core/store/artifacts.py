"""Artifacts: folders that are named by what went into them, written once, and published by an atomic rename."""

import hashlib
import json
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from altcg_core.errors import AltcgError

FORMAT = 1
_MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Result:
    """What a stage says about the files that it wrote."""

    summary: dict[str, Any] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    preview: list[dict[str, Any]] = field(default_factory=list)
    curves: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Artifact:
    path: Path
    settings: dict[str, Any]
    inputs: dict[str, str]
    """The name of each artifact that this one was made from."""
    seconds: float
    result: Result
    reused: bool = True

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def kind(self) -> str:
        return self.name.rpartition("-")[0]

    def input(self, role: str) -> "Artifact":
        return open_artifact(self.path.with_name(self.inputs[role]))

    def lineage(self, found: dict[str, "Artifact"] | None = None) -> dict[str, "Artifact"]:
        """This artifact and all that it was made from, by name, inputs first."""
        found = {} if found is None else found
        for role, name in self.inputs.items():
            if name not in found:
                self.input(role).lineage(found)
        found[self.name] = self
        return found


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, name: str) -> Artifact:
        return open_artifact(self.folder / name)

    def build(
        self, kind: str, settings: Mapping[str, Any], inputs: Mapping[str, Artifact], write: Callable[[Path], Result]
    ) -> Artifact:
        """The artifact for these settings and inputs. `write` fills a folder, unless that was done before."""
        recipe = json.loads(
            json.dumps({"settings": settings, "inputs": {role: a.name for role, a in inputs.items()}}, default=str)
        )
        path = self.folder / f"{kind}-{digest([code_version(), recipe])}"
        if _is_whole(path):
            return open_artifact(path)
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=self.folder) as scratch:
            folder, start = Path(scratch) / kind, time.perf_counter()
            folder.mkdir()
            result = write(folder)
            seconds = time.perf_counter() - start
            manifest = {"format": FORMAT, **recipe, "seconds": seconds, "result": asdict(result)}
            (folder / _MANIFEST).write_text(json.dumps(manifest | {"files": _sizes(folder)}, default=str), "utf-8")
            if path.exists() and not _is_whole(path):
                shutil.rmtree(path)
            try:
                folder.rename(path)
            except OSError:
                if not _is_whole(path):  # Otherwise another run finished the same work first.
                    raise
        return open_artifact(path, reused=False)


def open_artifact(path: Path, reused: bool = True) -> Artifact:
    if not (path / _MANIFEST).exists():
        raise AltcgError(f"{path} is missing from the store. `altcg run` builds it again.")
    manifest = json.loads((path / _MANIFEST).read_text("utf-8"))
    if manifest["format"] > FORMAT:
        raise AltcgError(f"{path} has store format {manifest['format']}, and this altcg reads {FORMAT}. Upgrade altcg.")
    result = Result(**manifest["result"])
    return Artifact(path, manifest["settings"], manifest["inputs"], manifest["seconds"], result, reused)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


def _sizes(folder: Path) -> dict[str, int]:
    files = [file for file in folder.rglob("*") if file.is_file() and file.name != _MANIFEST]
    return {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}


def _is_whole(path: Path) -> bool:
    try:
        return bool(json.loads((path / _MANIFEST).read_text("utf-8"))["files"].items() <= _sizes(path).items())
    except (FileNotFoundError, ValueError):
        return False


@cache
def code_version() -> str:
    """Other code may give other results, so it reuses nothing."""
    files = sorted(file for file in Path(__file__).parents[1].rglob("*") if file.suffix in (".py", ".html"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
