"""What the commands that build lists do: read the input, make plans, and materialize them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

import pandas as pd

from altcg_core.config.housekeeping import HomeSettings
from altcg_core.config.project import Project
from altcg_core.errors import AltcgError
from altcg_core.publishing.backtests import backtests, finished
from altcg_core.publishing.room import require_room
from altcg_core.stages import report
from altcg_core.stages.estimate import estimated_bytes, estimated_seconds
from altcg_core.stages.input import read_tables, timeline
from altcg_core.store.artifacts import Artifact
from altcg_core.store.disk import explaining_full_disk
from altcg_dagster.backfills import judge_cutoffs
from altcg_dagster.pipeline import pipeline
from altcg_dagster.plans import Plan, carried_to, refresh_plan
from altcg_dagster.resources import Context
from altcg_dagster.tables import FINISHED, metrics_table

ESTIMATE_ENDING = "less what is stored already."
_LONG_MINUTES = 2
_MOST_LISTINGS_SIDE_BY_SIDE = 200_000

Tell = Callable[[str], None]


@dataclass(frozen=True)
class Outcome:
    cutoff: date
    """The cutoff that the metrics belong to."""
    metrics: dict[str, pd.DataFrame]
    """Of each system's finished lists."""
    built: date
    simulated: bool
    report: Path
    artifacts: set[str] = field(default_factory=set)
    """All that the run built or found."""
    mlflow_runs: set[str] = field(default_factory=set)
    refused: dict[str, list[str]] = field(default_factory=dict)
    """Why the gate kept each of these systems from going live."""


def run(
    project: Project,
    systems: Sequence[str],
    cutoff: date | None,
    tell: Tell,
    live: Sequence[str] = (),
    retrain: bool = False,
    force: bool = False,
) -> Outcome:
    """With no cutoff: evaluate at the latest one that has a full test window, then publish at the end of the data.

    `live` names the systems to publish. By default all are.
    """
    with _reading(project, systems) as tables:
        days, live = timeline(project, tables), live or systems
        final, backtest = cutoff or days.end.date(), None if cutoff else days.evaluation_cutoff()
        if not cutoff and not backtest and days.first < days.end:
            tell("The log is too short to hold a training window and a test window, so the lists are not evaluated.")
        cutoffs = [backtest, final] if backtest else [final]
        _begin(project, tables, systems, cutoffs, tell)
        with pipeline(Context(project, tables, tell, force=force), systems, cutoffs) as steps:

            def plan(day: date, judged: Sequence[str], published: Sequence[str]) -> Plan:
                if cutoff or retrain:
                    return Plan(day, judged, published)
                carried = carried_to(project, tables, steps.graph, judged or published, day, bool(judged))
                return Plan(day, judged, published, carried)

            # Both are made first, so that the live lists never settle for the models of this run's own backtest.
            plans = [plan(backtest, systems, ()), plan(final, (), live)] if backtest else [plan(final, systems, live)]
            for made in plans:
                steps.materialize(made)
        assert steps.findings
        outcome = _outcome(project, cutoffs[0], systems, steps.findings)
        return replace(
            outcome, built=final, artifacts=steps.artifacts, mlflow_runs=steps.mlflow_runs, refused=steps.refused
        )


def refresh(
    project: Project, systems: Sequence[str], tell: Tell, retrain: bool = False, force: bool = False
) -> dict[str, list[str]]:
    """What the schedule does. Returns the gate's refusals."""
    with _reading(project, systems) as tables:
        cutoff = timeline(project, tables).end.date()
        _begin(project, tables, systems, [cutoff], tell)
        with pipeline(Context(project, tables, tell, force=force), systems, [cutoff]) as steps:
            steps.materialize(refresh_plan(project, tables, steps.graph, systems, retrain))
        return steps.refused


def backtest(
    project: Project, systems: Sequence[str], cutoffs: Sequence[date], tell: Tell, parallel: int | None = None
) -> Outcome:
    """Build and judge each cutoff, and publish none. With no cutoffs: the latest that has a full test window."""
    with _reading(project, systems) as tables:
        days = timeline(project, tables)
        cutoffs = cutoffs or [days.evaluation_cutoff() or days.end.date()]
        done = finished(project, tables, systems, cutoffs)
        if done:
            tell(f"{len(done):,} of {len(cutoffs):,} cutoffs are done, and what they read has not changed.")
        left = [cutoff for cutoff in cutoffs if cutoff not in done]
        _begin(project, tables, systems, left, tell, publishes=False)
        small = tables.result.summary["distinct_listings"] <= _MOST_LISTINGS_SIDE_BY_SIDE
        parallel = parallel or min(1 + small, project.settings.threads)
        judge_cutoffs(project, tables, systems, left, parallel, tell)
        last = backtests(project).get(cutoffs[-1])
        if not last or last.work.keys() != set(systems):
            raise AltcgError(f"Another run has judged {cutoffs[-1]} meanwhile. Give the same command again.")
        last.make_latest(project)
        return _outcome(project, last.cutoff, systems, project.home.store.get(last.findings))


@contextmanager
def _reading(project: Project, systems: Sequence[str]) -> Iterator[Artifact]:
    """No prune runs inside the block."""
    for system in systems:
        project.for_system(system)  # A mistyped name or setting is refused before any long work.
    with explaining_full_disk(project.home.folder), project.home.store.in_use():
        yield read_tables(project)


def _begin(
    project: Project,
    tables: Artifact,
    systems: Sequence[str],
    cutoffs: Sequence[date],
    tell: Tell,
    publishes: bool = True,
) -> None:
    listings, events, references = (tables.result.summary[n] for n in ("distinct_listings", "events", "references"))
    work = project.settings, systems, listings, events, len(cutoffs), references
    require_room(project.home.store, project.settings.of(HomeSettings), tables, estimated_bytes(*work))
    minutes = estimated_seconds(*work) / 60
    if minutes >= _LONG_MINUTES:
        about = f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:.0f} hours"
        tell(f"{listings:,} listings and {events:,} events: expect roughly {about}, {ESTIMATE_ENDING}")
    project.remember(systems, min([timeline(project, tables).first.date(), *cutoffs]), publishes)


def _outcome(project: Project, cutoff: date, systems: Sequence[str], found: Artifact) -> Outcome:
    shown = project.home.folder / report.FILE
    report.copy_to(shown, report.report(project, cutoff))
    metrics = {name: metrics_table({FINISHED: found.input(f"of {name}")}) for name in systems}
    simulated = found.input("truth").input("input").result.summary["simulated"]
    return Outcome(cutoff, metrics, cutoff, simulated, shown)
