"""From the user's tables to the `input` artifact."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

from altcg_core.config.project import Project
from altcg_core.data.as_of import stored_snapshots
from altcg_core.data.pace import Pace, pace_of
from altcg_core.data.reading import InputReport, InputSettings, open_input
from altcg_core.data.served_log import ServedLog, version_of
from altcg_core.data.windows import Timeline, WindowSettings, midnight
from altcg_core.runtime.code import code_version
from altcg_core.runtime.memory import trim_memory
from altcg_core.store.artifacts import INPUT, Artifact, BuildResult, Store, UnreadableError
from altcg_core.store.locks import reclaim_scratch, scratch_in

_REPORT, _HASHES = "report.json", "digests.json"
_EARLIER_INPUTS = 5
_MARGIN = timedelta(weeks=1)  # So that a day without events cannot be taken for the start of the log.


def read_tables(project: Project, since: date | None = None) -> Artifact:
    """The user's tables, read and checked. The summary's `since` is the first day read, or None for all.

    With `since`, databases and lakes leave out earlier events and impressions. The lists at the end of the data are
    still those of the whole log: where they need earlier events, the read is repeated from further back.
    """
    tables = _read(project, since)
    for _ in range(2):
        if not tables.result.summary["since"]:
            break
        days = timeline(project, tables)
        needed = _first_day_used(project, days.end.date(), days.pace)
        if since and since <= needed and days.first < days.end and days.first.date() <= needed:
            break
        since = needed - _MARGIN if since and since > needed else None
        tables = _read(project, since)
    return tables


def first_day_to_read(project: Project, cutoff: date) -> date:
    """The first day of events that this cutoff's folds need in a dense log, less a margin."""
    return _first_day_used(project, cutoff) - _MARGIN


def data_folder(project: Project) -> Path | None:
    """The data folder, or None where the settings locate the catalog and name no folder."""
    return (
        None if project.settings.data is None and project.settings.of(InputSettings).locates_catalog else project.data
    )


def report_of(data: Artifact) -> InputReport:
    """What was read and skipped to make an `input` artifact."""
    return InputReport.model_validate_json((data.path / _REPORT).read_text("utf-8"))


def timeline(project: Project, data: Artifact) -> Timeline:
    """The days that an `input` artifact's events cover."""
    report = report_of(data)
    return Timeline.of(report.first_event, report.last_event, project.settings.of(WindowSettings), pace_of(data.path))


def _read(project: Project, since: date | None) -> Artifact:
    settings, threads, store = project.settings.of(InputSettings), project.settings.threads, project.home.store

    def write(folder: Path) -> BuildResult:
        report = tables.read(folder, threads, _earlier_inputs(store), code_version(write), served)
        (folder / _REPORT).write_text(report.model_dump_json(), "utf-8")
        trim_memory()
        rows = {name: table.rows_kept for name, table in report.tables.items()}
        sizes = stored_snapshots(folder)
        files = {str(day): file.name for day, file in sizes if day}
        dated = {"snapshots": files, "distinct_listings": max(sizes.values())}
        kinds = {"simulated": report.simulated, "events_are_reviews": report.events_are_reviews}
        summary = {"rows": sum(rows.values()), **rows, **dated, **kinds, "since": tables.since}
        return BuildResult(summary, [*report.notices, *report.details])

    # Copies of remote tables hold travellers' ids, so they lie where a killed run's are found and removed.
    with store.in_use():
        reclaim_scratch(store.folder)
        with (
            scratch_in(store.folder) as scratch,
            open_input(
                data_folder(project), settings, scratch, since, hashes_file=project.home.cache / _HASHES
            ) as tables,
            ServedLog(project.home).reading() as served,
        ):
            used = {"fingerprint": tables.fingerprint} | ({"served": version_of(served)} if served else {})
            return store.build(INPUT, used, {}, write)


def _earlier_inputs(store: Store) -> Iterator[Artifact]:
    """The last few, from which unchanged files can be taken over."""
    folders = sorted(store.folder.glob(f"{INPUT}-*"), key=lambda folder: -folder.stat().st_mtime)
    for folder in folders[:_EARLIER_INPUTS]:
        with suppress(UnreadableError):
            yield store.get(folder.name)


def _first_day_used(project: Project, cutoff: date, pace: Pace | None = None) -> date:
    """The start of the earliest history fold that any system could learn from at this cutoff, in an endless log."""
    settings = project.settings
    rankers = [
        settings.for_system(name).rankers[system.ranker] for name, system in settings.systems.items() if system.ranker
    ]
    folds = max([2, *(ranker.folds for ranker in rankers)])  # A re-ranker uses two.
    endless = Timeline(midnight(date.min), midnight(cutoff), settings.of(WindowSettings), pace)
    return endless.window(cutoff, folds).start.date()
