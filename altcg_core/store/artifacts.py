"""Artifacts: folders that are named by what went into them, written once, and published by an atomic rename."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from altcg_core.errors import AltcgError
from altcg_core.runtime.code import code_version
from altcg_core.store.atomic import digest, flush, read_json, warn_once, write_json
from altcg_core.store.checksums import checksums_of, damaged_files
from altcg_core.store.disk import explaining_full_disk
from altcg_core.store.locks import locked, reclaim_scratch, renaming_in, scratch_in

FORMAT = 2
MANIFEST, PRUNED = "manifest.json", "pruned.json"
INPUT = "input"
"""The kind that holds the user's tables."""
_NAME = re.compile(r".+-[0-9a-f]{20}")


class UnreadableError(AltcgError):
    """An artifact is missing, damaged or pruned."""


@dataclass(frozen=True)
class BuildResult:
    """What a stage says about the files that it wrote."""

    summary: dict[str, Any] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    preview: list[dict[str, Any]] = field(default_factory=list)
    curves: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Artifact:
    """One stored result: a folder of files, and a manifest that says how they were made."""

    folder: Path
    """Where it lies, whatever state it is in. Its files are read through `path`."""
    settings: dict[str, Any]
    inputs: dict[str, str]
    """The name of each artifact that this one was made from."""
    seconds: float
    result: BuildResult
    checksums: dict[str, str] = field(repr=False)
    reused: bool = True

    @cached_property
    def path(self) -> Path:
        """The folder, once its files are known to be as they were written."""
        if self.checksums and not self.kept_files():
            raise UnreadableError(
                f"`altcg prune` has removed the files of {self.folder}. `altcg run` builds them again."
            )
        if damaged := self.damaged_files():
            raise UnreadableError(f"{self.folder / damaged[0]} is damaged. `altcg run` builds it again.")
        return self.folder

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def kind(self) -> str:
        return self.name.rpartition("-")[0]

    def input(self, role: str) -> "Artifact":
        """The artifact that this one was made from, in this role."""
        return open_artifact(self.folder.with_name(self.inputs[role]))

    def lineage(self, found: dict[str, "Artifact"] | None = None) -> dict[str, "Artifact"]:
        """This artifact and all that it was made from, by name, inputs first. It needs their manifests only."""
        found = {} if found is None else found
        for role, name in self.inputs.items():
            if name not in found:
                self.input(role).lineage(found)
        found[self.name] = self
        return found

    def kept_files(self) -> dict[str, str]:
        """The checksums of the files that have not been pruned."""
        pruned = set((read_json(self.folder / PRUNED) or {}).get("files", ()))
        return {name: checksum for name, checksum in self.checksums.items() if name not in pruned}

    def damaged_files(self) -> list[str]:
        return damaged_files(self.folder, self.kept_files())

    def drop(self, names: Iterable[str]) -> None:
        """Removes files on purpose. What is left can still be read, and a run that asks for it builds it again."""
        pruned = {*names, *self.checksums.keys() - self.kept_files()}
        if pruned < self.checksums.keys():  # The rest must never look damaged. Otherwise room for the note comes first.
            write_json(self.folder / PRUNED, {"files": sorted(pruned)})
        for name in pruned:
            (self.folder / name).unlink(missing_ok=True)
        write_json(self.folder / PRUNED, {"files": sorted(pruned)})

    def make_durable(self) -> None:
        """Waits until it is on the disk. Other artifacts are built again if a power cut damages them."""
        flush([*(self.path / name for name in [*self.kept_files(), MANIFEST]), self.folder, self.folder.parent])


class Store:
    """A folder of artifacts."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.lock_file, self._format_file = folder, folder / ".use.lock", folder / ".format"
        _refuse_newer(folder, read_json(self._format_file) or {})

    def get(self, name: str) -> Artifact:
        return open_artifact(self.folder / name)

    def find(self, name: str) -> Artifact | None:
        """The artifact of this name, or None unless its files can be read."""
        try:
            artifact = self.get(name)
            return artifact if artifact.path else None
        except UnreadableError:
            return None

    def folders(self) -> list[Path]:
        """The folder of each artifact, whole or not. Any other folder is not altcg's."""
        return sorted(folder for folder in self.folder.glob("[!.]*/") if _NAME.fullmatch(folder.name))

    def mark_format(self) -> None:
        """Makes earlier releases of altcg refuse this store."""
        write_json(self._format_file, {"format": FORMAT})

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Any number may use the store at once. `altcg prune` waits for them all, and they wait for it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.lock_file, shared=True):
            yield

    def build(
        self,
        kind: str,
        settings: Mapping[str, Any],
        inputs: Mapping[str, Artifact],
        write: Callable[[Path], BuildResult],
        code: Iterable[Callable[..., Any]] = (),
    ) -> Artifact:
        """The artifact for these settings and inputs. `write` fills a folder, unless that was done before.

        Its name also covers all that the module of `write` imports. `code` adds what is looked up by name instead.
        """
        recipe = json.loads(
            json.dumps({"settings": settings, "inputs": {role: a.name for role, a in inputs.items()}}, default=str)
        )
        target = self.folder / f"{kind}-{digest([code_version(write, *code), recipe])}"
        with explaining_full_disk(self.folder), self.in_use():
            return self._complete(target) or self._make(target, kind, recipe, write)

    def _make(
        self, target: Path, kind: str, recipe: Mapping[str, Any], write: Callable[[Path], BuildResult]
    ) -> Artifact:
        if target.exists() and not (target / PRUNED).exists() and not self.find(target.name):
            warn_once(f"{target} is damaged, so it is built again.")
        reclaim_scratch(self.folder)
        self.mark_format()
        with scratch_in(self.folder) as scratch, explaining_full_disk(self.folder):
            _fill(scratch / kind, recipe, write)
            with renaming_in(self.folder):
                if not self._complete(target):  # Otherwise another run finished the same work first.
                    if target.exists():
                        target.rename(scratch / ".replaced")
                    (scratch / kind).rename(target)
        return open_artifact(target, reused=False)

    def _complete(self, folder: Path) -> Artifact | None:
        return None if (folder / PRUNED).exists() else self.find(folder.name)


def open_artifact(folder: Path, reused: bool = True) -> Artifact:
    """Reads an artifact's manifest. Its files are checked when they are first asked for."""
    if not folder.exists():
        raise UnreadableError(f"{folder} is missing from the store. `altcg run` builds it again.")
    try:
        _refuse_newer(folder, manifest := read_json(folder / MANIFEST))
        settings, inputs, seconds, files = (manifest[name] for name in ("settings", "inputs", "seconds", "files"))
        return Artifact(folder, settings, inputs, seconds, BuildResult(**manifest["result"]), files, reused)
    except (AttributeError, KeyError, TypeError):
        raise UnreadableError(f"{folder / MANIFEST} is damaged. `altcg run` builds it again.") from None


def _fill(folder: Path, recipe: Mapping[str, Any], write: Callable[[Path], BuildResult]) -> None:
    folder.mkdir()
    start = time.perf_counter()
    result = write(folder)
    manifest = {"format": FORMAT, **recipe, "seconds": time.perf_counter() - start, "result": asdict(result)}
    (folder / MANIFEST).write_text(json.dumps(manifest | {"files": checksums_of(folder)}, default=str, indent=1))


def _refuse_newer(folder: Path, stated: Mapping[str, Any]) -> None:
    if isinstance(found := stated.get("format"), int) and found > FORMAT:
        raise AltcgError(
            f"{folder} has store format {found}, and this altcg reads format {FORMAT}. "
            "Upgrade altcg, or name another home."
        )
