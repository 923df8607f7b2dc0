"""The part of the input that one cutoff reads, and whether it has changed since."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.data.as_of import Snapshot, snapshots_in_force
from altcg_core.data.windows import TEST_DAYS, WindowSettings, midnight
from altcg_core.publishing.digests import UNDATED, Days, day_digests, only
from altcg_core.stages.cutoff import history_folds
from altcg_core.stages.folds import snapshots_of
from altcg_core.stages.input import report_of, timeline
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import digest

_LOGS = ("events", "impressions")


@dataclass(frozen=True)
class InputVersion:
    """A digest of each day of each table that a cutoff reads."""

    tables: dict[str, Days]
    firsts: dict[str, str]
    """The first day that each table holds, read or not."""
    end: str
    """The day after the log's last event."""

    @property
    def name(self) -> str:
        return digest(self.tables)

    def changes(self, now: "InputVersion", late_days: int = 0) -> list[str]:
        """The tables and days that differ now.

        Old days that have dropped off a sliding export do not count, nor do rows added to the last `late_days`.
        """
        recent = str(date.fromisoformat(self.end) - timedelta(days=late_days)) if late_days else None
        changed = []
        for table in sorted(self.tables | now.tables):
            before, after, first = self.tables.get(table, {}), now.tables.get(table, {}), now.firsts.get(table, "")
            slid = first > self.firsts.get(table, first)
            for day in sorted(before | after):
                old, new = before.get(day, [0, 0]), after.get(day, [0, 0])
                # A log's first day may be cut short, and the first snapshot stands in for those that are gone.
                dropped = slid and (day < first or (day == first and (table in _LOGS or day not in before)))
                late = recent and day >= recent and new[0] > old[0]
                if old != new and not (dropped or late):
                    changed.append(table if day == UNDATED else f"{table} of {day}")
        return changed


def version_of(
    project: Project, tables: Artifact, systems: Iterable[str], cutoff: date, judged: bool, folds_of: date | None = None
) -> InputVersion:
    """What these systems' models learn from. With `judged`, all else that the cutoff's lists and metrics read too.

    `folds_of` is the cutoff whose history folds stand in for this one's.
    """
    days, folds = timeline(project, tables), max(history_folds(project.settings, name) for name in systems)
    windows = [days.window(cutoff), *(days.window(folds_of or cutoff, fold) for fold in range(1, folds + 1))]
    start = str(min(window.start for window in windows).date())
    stop = str(cutoff + full_test_window(project.settings) if judged else cutoff)

    snapshots = snapshots_of(project, tables)
    in_force = {snapshot for window in windows for snapshot in _in_force(snapshots, window.cutoff.date())}
    read = {"listings": {str(snapshot.day): _digest_of(project, snapshot) for snapshot in in_force}}
    firsts = {"listings": str(snapshots[0].day)}
    for table in report_of(tables).tables.keys() - read:
        withheld = table == "calendar" and not (judged and cutoff >= days.end.date())
        if tables.result.summary[table] and not withheld:
            held = day_digests(project, tables.path / f"{table}.parquet")
            firsts[table] = min(held)
            if table in _LOGS:
                read[table] = only(held, lambda day: start <= day < stop)
            else:
                read[table] = only(held, lambda day: judged if day == UNDATED else day <= str(cutoff))
    return InputVersion(read, firsts, str(days.end.date()))


def full_test_window(settings: Settings) -> timedelta:
    return timedelta(days=settings.of(WindowSettings).test_days or TEST_DAYS)


def in_brief(changes: list[str]) -> str:
    """The first two changes, and a count of the others."""
    return ", ".join(changes[:2]) + (f" and {len(changes) - 2:,} more" if len(changes) > 2 else "")


def _in_force(snapshots: tuple[Snapshot, ...], day: date) -> list[Snapshot]:
    return _last_in_force(snapshots[: max(1, sum(snapshot.day <= day for snapshot in snapshots))])


@lru_cache(maxsize=256)
def _last_in_force(known: tuple[Snapshot, ...]) -> list[Snapshot]:
    # Cached, since it reads two catalogs' ids, and most folds of most cutoffs ask about the same two.
    return snapshots_in_force(list(known), midnight(known[-1].day))


def _digest_of(project: Project, snapshot: Snapshot) -> list[int]:
    held = day_digests(project, snapshot.file, snapshot.day)
    return held.get(str(snapshot.day)) or held[UNDATED]
