"""Materializing the asset graph from the command line."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import dagster as dg
import pandas as pd
from filelock import FileLock
from tqdm import tqdm

from altcg_core.estimate import estimated_seconds
from altcg_core.parallel import progress
from altcg_core.project import Project
from altcg_core.stages import data, report
from altcg_core.store.artifacts import Artifact
from altcg_dagster.assets import build_definitions
from altcg_dagster.assets.factory import system_key
from altcg_dagster.assets.folds import INPUT_SUMMARY
from altcg_dagster.assets.publishing import PUBLISHES
from altcg_dagster.instance import dagster_home
from altcg_dagster.resources import Context

_LONG_MINUTES = 2
_UNPUBLISHED = dg.AssetSelection.all() - dg.AssetSelection.tag(*PUBLISHES)
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}

Metrics = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Outcome:
    cutoff: date
    """The cutoff that the metrics belong to."""
    metrics: Metrics
    built: date
    simulated: bool
    report: Path


def run(
    project: Project, systems: Sequence[str], cutoff: date | None, tell: Callable[[str], None], live: Sequence[str] = ()
) -> Outcome:
    """With no cutoff: evaluate at the latest one that has a full test window, then publish at the end of the data.

    `live` names the systems to publish after such an evaluation. By default all are.
    """
    tables = _read(project, systems)
    days = data.timeline(project, tables)
    final, backtest = cutoff or days.end.date(), None if cutoff else days.evaluation_cutoff()
    if not cutoff and not backtest and days.first < days.end:
        tell("The log is too short to hold a training window and a test window, so the lists are not evaluated.")
    _announce(project, tables, systems, 2 if backtest else 1, tell)
    with _pipeline(Context(project, tables, tell), systems, [final]) as materialize:
        metrics = materialize(backtest, _UNPUBLISHED) if backtest else materialize(final, dg.AssetSelection.all())
        if backtest:
            published = [system_key(system, "published") for system in live or systems]
            materialize(final, dg.AssetSelection.assets(*published, INPUT_SUMMARY).upstream())
    return _outcome(project, tables, backtest or final, metrics, final)


def backtest(project: Project, systems: Sequence[str], cutoffs: Sequence[date], tell: Callable[[str], None]) -> Outcome:
    """Build and judge each cutoff, and publish none. With no cutoffs: the latest that has a full test window."""
    tables = _read(project, systems)
    days = data.timeline(project, tables)
    cutoffs = cutoffs or [days.evaluation_cutoff() or days.end.date()]
    _announce(project, tables, systems, len(cutoffs), tell)
    with _pipeline(Context(project, tables, tell), systems, cutoffs) as materialize:
        for cutoff in cutoffs:
            tell(f"Building {cutoff}.")
            metrics = materialize(cutoff, _UNPUBLISHED)
    return _outcome(project, tables, cutoffs[-1], metrics, cutoffs[-1])


def _read(project: Project, systems: Sequence[str]) -> Artifact:
    for system in systems:
        project.for_system(system)  # A mistyped name or setting is refused before any long work.
    return data.read(project)


def _announce(
    project: Project, tables: Artifact, systems: Sequence[str], cutoffs: int, tell: Callable[[str], None]
) -> None:
    listings, events = (tables.result.summary[name] for name in ("distinct_listings", "events"))
    minutes = estimated_seconds(project.settings, systems, listings, events, cutoffs) / 60
    if minutes >= _LONG_MINUTES:
        about = f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:.0f} hours"
        tell(f"{listings:,} listings and {events:,} events: expect roughly {about}, less what is stored already.")


@contextmanager
def _pipeline(
    context: Context, systems: Sequence[str], cutoffs: Sequence[date]
) -> Iterator[Callable[[date, dg.AssetSelection], Metrics]]:
    """A function that materializes one partition, and returns the metrics of the systems in it."""
    project = context.project
    first = min(data.timeline(project, context.data or data.read(project)).first.date(), *cutoffs)
    bars: list[tqdm] = []
    context = replace(context, asset_done=lambda: bars[-1].update())
    job = build_definitions(context, systems, first, max(cutoffs)).resolve_implicit_global_asset_job_def()
    project.remember(systems, first)
    with FileLock(project.home.folder / "dagster.lock"):  # Two runs must not both set up a new instance.
        instance = dg.DagsterInstance.from_config(str(dagster_home(project.home)))

    def materialize(cutoff: date, wanted: dg.AssetSelection) -> Metrics:
        keys = list(wanted.resolve(job.asset_layer.asset_graph))
        with progress(str(cutoff), len(keys), "asset") as bar:
            bars.append(bar)
            result = job.execute_in_process(_QUIET, instance, partition_key=str(cutoff), asset_selection=keys)
        evaluations = {system: system_key(system, "evaluation") for system in systems}
        return {system: result.asset_value(key) for system, key in evaluations.items() if key in keys}

    with instance:
        yield materialize


def _outcome(project: Project, tables: Artifact, cutoff: date, metrics: Metrics, built: date) -> Outcome:
    shown = project.home.folder / report.FILE
    report.copy_to(shown, report.report(project, cutoff))
    return Outcome(cutoff, metrics, built, tables.result.summary["simulated"], shown)
