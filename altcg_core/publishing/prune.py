"""Choosing what to remove from a home, and removing it."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from altcg_core.config.housekeeping import HomeSettings
from altcg_core.config.project import Project
from altcg_core.data.windows import TEST_DAYS, WindowSettings
from altcg_core.errors import AltcgError
from altcg_core.publishing.erasure import files_to_erase
from altcg_core.publishing.needs import Needs
from altcg_core.store.artifacts import INPUT, Artifact
from altcg_core.store.atomic import UNFINISHED
from altcg_core.store.disk import size_of
from altcg_core.store.home import Home
from altcg_core.store.locks import abandoned_scratch, locked

CACHES = {"vectors": "*-vectors-*.sqlite*", "replies": "replies-*.sqlite*"}
_LONGEST_WRITE_SECONDS = 600


@dataclass(frozen=True)
class Removal:
    reason: str
    paths: list[Path]
    artifact: Artifact | None = None
    """Where the paths are files of an artifact whose manifest stays."""

    def carry_out(self) -> None:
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
    live: bool = False,
) -> dict[str, tuple[int, int]]:
    """Returns the count and the bytes for each reason. With `live`, lost travellers are erased from live lists too."""
    home = project.home
    if not home.store.lock_file.exists():
        raise AltcgError(f"{home.folder} holds no store, so there is nothing to prune. Name the home with --home.")
    counts, sizes = Counter[str](), Counter[str]()
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(home.store.lock_file, wait=False))
        except BlockingIOError:
            tell("Waiting for the runs that are using this home.")
            stack.enter_context(locked(home.store.lock_file))
        needs = Needs(home, project.settings.of(HomeSettings).keep_cutoffs)
        # Pointers go before what they point to, so a prune that is cut short leaves none dangling.
        removals = [*_old_days(home, needs), *_leftovers(project, caches), *_old_snapshots(project, needs)]
        for removal in [*removals, *_unneeded(home, needs), *_erasures(home, needs, live, tell)]:
            if present := [path for path in removal.paths if path.exists()]:
                counts[removal.reason] += 1
                sizes[removal.reason] += sum(map(size_of, present))
                if not dry_run:
                    removal.carry_out()
    return {reason: (count, sizes[reason]) for reason, count in counts.items()}


def _old_days(home: Home, needs: Needs) -> Iterator[Removal]:
    kept = {"cutoffs": needs.cutoffs, "partitions": needs.partitions}
    old = [
        folder for name, days in kept.items() for folder in home.folder.glob(f"{name}/*/") if folder.name not in days
    ]
    for day in sorted({folder.name for folder in old}):
        yield Removal("old cutoffs", [folder for folder in old if folder.name == day])


def _leftovers(project: Project, caches: Collection[str]) -> Iterator[Removal]:
    home, long_ago = project.home, time.time() - _LONGEST_WRITE_SECONDS
    stray = [file for file in home.folder.rglob(f"{UNFINISHED}*") if file.is_file() and file.stat().st_mtime < long_ago]
    demos = sorted(home.folder.glob("simulated/*/"))[:-1]
    found = {
        "unfinished work": [
            *abandoned_scratch(home.store.folder),
            *abandoned_scratch(project.snapshots.folder),
            *stray,
        ],
        "training checkpoints": list(home.cache.glob("checkpoints/[!.]*")),
        "data of earlier demos": [folder for folder in demos if str(folder) != project.settings.data],
        **{f"cached {name}": list(home.cache.glob(CACHES[name])) for name in caches},
    }
    return (Removal(reason, [path]) for reason, paths in found.items() for path in paths)


def _old_snapshots(project: Project, needs: Needs) -> Iterator[Removal]:
    settings, snapshots = project.settings, project.snapshots.folders()
    if not snapshots:
        return iter(())
    windows, newest = settings.of(WindowSettings), snapshots[-1][0]
    test_days = windows.test_days or TEST_DAYS
    folds = max(recipe.folds for name in settings.systems for recipe in settings.for_system(name).rankers.values())
    earliest_cutoff = min([newest - timedelta(test_days), *map(date.fromisoformat, needs.cutoffs)])
    earliest_fold = earliest_cutoff - timedelta(max(folds, 2) * (windows.label_days or test_days) + 1)
    horizon = min(earliest_fold, newest - timedelta(settings.of(HomeSettings).keep_snapshot_days))
    # A fold reads the snapshot in force, and compares it with the one before.
    return iter([Removal("catalog snapshots", [folder]) for day, folder in snapshots if day <= horizon][:-2])


def _unneeded(home: Home, needs: Needs) -> Iterator[Removal]:
    for folder in home.store.folders():
        is_input = folder.name.startswith(f"{INPUT}-")
        if folder.name not in needs.lineage or (is_input and folder.name not in needs.artifacts):
            yield Removal("artifacts that nothing needs", [folder])
    for name in sorted(needs.artifacts.keys() & needs.lineage - needs.whole):
        artifact = needs.artifacts[name]
        yield Removal("artifacts cut to their manifest", [artifact.folder / n for n in artifact.checksums], artifact)


def _erasures(home: Home, needs: Needs, live_too: bool, tell: Callable[[str], None]) -> Iterator[Removal]:
    if not (tables := home.store.find(home.store.last_input() or INPUT)):
        tell("The last input cannot be read, so no traveller who has left it is erased. `altcg run` reads it again.")
        return
    erased = files_to_erase(tables, [a for name, a in needs.artifacts.items() if name in needs.whole])
    erased = {n: files for n, files in erased.items() if any((home.store.folder / n / f).exists() for f in files)}
    spared: set[str] = set()
    for built in () if live_too else home.live_systems():
        if held := needs.read_with([built.artifact]) & erased.keys():
            spared |= held
            tell(
                f"The live lists of {built.system} still hold events that the input no longer has. Publish again with "
                f"`altcg run --system {built.system}` and prune again, or erase them with `altcg prune --erase-live`."
            )
    for name in sorted(erased.keys() - spared):
        artifact = needs.artifacts[name]
        yield Removal("events that the input has lost", [artifact.folder / file for file in erased[name]], artifact)
