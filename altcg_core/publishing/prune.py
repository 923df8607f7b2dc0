"""`altcg prune`: removing from a home what nothing needs. It touches only what altcg made."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from altcg_core.config.operations import HomeSettings
from altcg_core.config.project import Project
from altcg_core.data.windows import MOST_FOLDS, TEST_DAYS, WindowSettings
from altcg_core.errors import AltcgError
from altcg_core.publishing.deployment import demo_folder
from altcg_core.publishing.erasure import files_to_erase
from altcg_core.publishing.following import kept_readings
from altcg_core.publishing.retention import Retention
from altcg_core.publishing.served_erasure import ServedErasure, expired_days
from altcg_core.stages.input import read_tables
from altcg_core.store.artifacts import INPUT, Artifact
from altcg_core.store.atomic import ANY_UNFINISHED
from altcg_core.store.disk import sizes_freed_by
from altcg_core.store.home import Home
from altcg_core.store.locks import abandoned_scratch, locked

CACHES = {"vectors": "*-vectors-*.sqlite*", "replies": "replies-*.sqlite*"}
_LONGEST_WRITE_SECONDS = 600
_HASH = "[0-9a-f]" * 20


@dataclass(frozen=True)
class Removal:
    """Files or folders that go together, and why."""

    reason: str
    paths: list[Path]
    artifact: Artifact | None = None
    """Where the paths are files of an artifact whose manifest stays."""
    rewrite: Callable[[], None] | None = None
    """Where the files stay, and lose only some rows."""

    def carry_out(self) -> None:
        if self.rewrite:
            return self.rewrite()
        if self.artifact:
            self.artifact.drop(path.relative_to(self.artifact.folder).as_posix() for path in self.paths)
        for path in self.paths:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


def prune(
    project: Project,
    tell: Callable[[str], None],
    dry_run: bool = False,
    caches: Collection[str] = (),
    erase_live: bool = False,
) -> dict[str, tuple[int, int]]:
    """Prunes the home, and returns the count and the bytes for each reason.

    Events that the live lists' input lacks are erased everywhere else. With `erase_live`, the data as it is now
    decides, for the live lists too.
    """
    home = project.home
    if not home.store.lock_file.exists():
        raise AltcgError(f"{home.folder} holds no store, so there is nothing to prune. Name the home with --home.")
    sizes, newest = Counter[str](), read_tables(project).name if erase_live else None
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(home.store.lock_file, wait=False))
        except BlockingIOError:
            tell("Waiting for the runs that are using this home.")
            stack.enter_context(locked(home.store.lock_file))
        kept = Retention(home, project.settings.of(HomeSettings).keep_cutoffs, newest)
        # Records go before what they point to, so a prune that is cut short leaves none dangling.
        removals = [Removal("old cutoffs", [record.file(home)]) for record in kept.spent_records]
        removals += [*_leftovers(project, kept, caches), *_old_snapshots(project, kept), *_unneeded(home, kept)]
        removals += _erasures(project, kept, erase_live, tell)
        removals = [removal for removal in removals if any(path.exists() for path in removal.paths)]
        reasons = {path: removal.reason for removal in removals for path in removal.paths if path.exists()}
        for reason, size in zip(reasons.values(), sizes_freed_by(reasons), strict=True):
            sizes[reason] += size
        for removal in () if dry_run else removals:
            removal.carry_out()
        for record in () if dry_run else kept.spent_records:
            with suppress(OSError):  # Its folders go once they are empty.
                record.file(home).parent.rmdir()
                record.file(home).parents[1].rmdir()
    return {reason: (count, sizes[reason]) for reason, count in Counter(own.reason for own in removals).items()}


def _leftovers(project: Project, kept: Retention, caches: Collection[str]) -> Iterator[Removal]:
    home, long_ago = project.home, time.time() - _LONGEST_WRITE_SECONDS
    stray = [file for file in home.folder.rglob(ANY_UNFINISHED) if file.is_file() and file.stat().st_mtime < long_ago]
    demos = sorted(file.parent for file in demo_folder(home).glob("????-??-??-seed-*/simulated.json"))[:-1]
    readings = kept_readings(home).glob(f"*-{_HASH}.arrays")
    found = {
        "unfinished work": [
            *abandoned_scratch(home.store.folder),
            *abandoned_scratch(project.snapshots.folder),
            *stray,
        ],
        "training checkpoints": list(home.cache.glob(f"checkpoints/*-{_HASH}.safetensors")),
        "readings of the catalog": [file for file in readings if file.stem not in kept.whole],
        "old days of the served log": expired_days(project),
        "data of earlier demos": [folder for folder in demos if str(folder) != project.settings.data],
        **{f"cached {name}": list(home.cache.glob(CACHES[name])) for name in caches},
    }
    return (Removal(reason, [path]) for reason, paths in found.items() for path in paths)


def _old_snapshots(project: Project, kept: Retention) -> list[Removal]:
    settings, snapshots = project.settings, project.snapshots.folders()
    if not snapshots:
        return []
    windows, newest = settings.of(WindowSettings), snapshots[-1][0]
    test_days, folds = windows.test_days or TEST_DAYS, MOST_FOLDS
    earliest_cutoff = min([newest - timedelta(test_days), *kept.cutoffs])
    earliest_fold = earliest_cutoff - timedelta(folds * (windows.label_days or test_days) + 1)
    horizon = min(earliest_fold, newest - timedelta(settings.of(HomeSettings).keep_snapshot_days))
    # A fold reads the snapshot in force, and compares it with the one before.
    return [Removal("catalog snapshots", [folder]) for day, folder in snapshots if day <= horizon][:-2]


def _unneeded(home: Home, kept: Retention) -> Iterator[Removal]:
    for folder in home.store.folders():
        if folder.name not in kept.manifests:
            yield Removal("artifacts that nothing needs", [folder])
        elif folder.name not in kept.whole and (artifact := kept.artifacts.get(folder.name)):
            yield Removal("artifacts cut to their manifest", [folder / name for name in artifact.checksums], artifact)


def _erasures(project: Project, kept: Retention, live_too: bool, tell: Callable[[str], None]) -> Iterator[Removal]:
    home = project.home
    if not (tables := kept.input and home.store.find(kept.input)):
        if kept.input:
            tell(
                "The live lists' input cannot be read, so nobody who has left it is erased. `altcg run` reads it again."
            )
        return
    if not kept.is_input_newest:
        tell("The last run read other input than the live lists. Nobody is erased on its word until it is published.")
    inputs = [home.store.find(name) for name, artifact in kept.artifacts.items() if artifact.kind == INPUT]
    served = ServedErasure(project, tables, list(filter(None, inputs)), live_too)
    yield Removal("travellers of the served log who have no events", served.files, rewrite=served.carry_out)
    erased = files_to_erase(tables, [artifact for name, artifact in kept.artifacts.items() if name in kept.whole])
    erased = {n: files for n, files in erased.items() if any((home.store.folder / n / f).exists() for f in files)}
    spared: set[str] = set()
    for system, publication in {}.items() if live_too else kept.live.items():
        if held := kept.read_with([publication]) & erased.keys():
            spared |= held
            tell(
                f"The live lists of {system} still hold events that the input no longer has. Publish again with "
                f"`altcg run --system {system}` and prune again, or erase them with `altcg prune --erase-live`."
            )
    for name in sorted(erased.keys() - spared):
        artifact = kept.artifacts[name]
        yield Removal("events that the input has lost", [artifact.folder / file for file in erased[name]], artifact)
