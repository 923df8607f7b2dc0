"""Materializing the asset graph from the command line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

import dagster as dg
import pandas as pd
from filelock import FileLock

from altcg_core.options import known_name
from altcg_core.project import Project
from altcg_core.stages import data
from altcg_dagster.assets import build_definitions
from altcg_dagster.assets.factory import system_key
from altcg_dagster.instance import dagster_home
from altcg_dagster.resources import Context

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class Outcome:
    cutoff: date
    """The cutoff that the metrics belong to."""
    metrics: dict[str, pd.DataFrame]
    built: date
    simulated: bool


def run(project: Project, systems: Sequence[str], cutoff: date | None, tell: Callable[[str], None]) -> Outcome:
    """With no cutoff: evaluate at the latest one that has a full test window, then publish at the end of the data."""
    for system in systems:
        project.for_system(known_name(system, project.settings.systems, "system"))
    tables = data.read(project)
    days = data.timeline(project, tables)
    final = cutoff or days.end.date()
    backtest = None if cutoff else days.evaluation_cutoff()
    if not cutoff and not backtest and days.first < days.end:
        tell("The log is too short to hold a training window and a test window, so the lists are not evaluated.")
    first = min(days.first.date(), final)
    definitions = build_definitions(Context(project, tables, tell), systems, first, final)
    project.remember(systems, first)

    with FileLock(project.home.folder / "dagster.lock"):  # Two runs must not both set up a new instance.
        instance = dg.DagsterInstance.from_config(str(dagster_home(project.home)))
    with instance:
        judged = _materialize(definitions, instance, systems, backtest, publish=False) if backtest else None
        built = _materialize(definitions, instance, systems, final, publish=True)
    return Outcome(backtest or final, judged or built, final, tables.result.summary["simulated"])


def _materialize(
    definitions: dg.Definitions, instance: dg.DagsterInstance, systems: Sequence[str], cutoff: date, publish: bool
) -> dict[str, pd.DataFrame]:
    job = definitions.resolve_implicit_global_asset_job_def()
    unwanted = set() if publish else {system_key(system, "published") for system in systems}
    selection = [key for key in job.asset_layer.executable_asset_keys if key not in unwanted]
    result = job.execute_in_process(_QUIET, instance, partition_key=str(cutoff), asset_selection=selection)
    return {system: result.asset_value(system_key(system, "evaluation")) for system in systems}
