"""The cutoffs that have been judged: which are done, which are stale, and which are due. And their report."""

from collections.abc import Mapping, Sequence
from datetime import date

import pandas as pd

from altcg_core.config.operations import RefreshSettings
from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.errors import AltcgError
from altcg_core.evaluation.settings import EvaluationSettings
from altcg_core.publishing.identities import settings_identity, training_identity
from altcg_core.publishing.plans import RunPlan
from altcg_core.publishing.readouts import kept_readouts
from altcg_core.publishing.records import ListsRecord, records_of
from altcg_core.publishing.versions import full_test_window, version_of
from altcg_core.runtime.code import code_version
from altcg_core.stages import ranking, report, study
from altcg_core.stages.input import timeline
from altcg_core.store.artifacts import PRUNED, Artifact
from altcg_core.store.atomic import digest


def backtest_identity(settings: Settings, systems: Sequence[str]) -> str:
    """All that the comparison of these systems depends on, besides the data."""
    own = {name: [settings_identity(settings, name), training_identity(settings, name)] for name in systems}
    return digest([own, settings.of(EvaluationSettings).identity(), code_version(ranking.finish, study.study)])


def backtests(plan: RunPlan) -> dict[date, ListsRecord]:
    """The latest record of each cutoff that was judged with the plan's settings and systems, in order."""
    wanted = {name: settings_identity(plan.project.settings, name) for name in plan.systems}
    judged = [record for record in records_of(plan.project.home) if record.backtest and plan.has_data_of(record)]
    own = [
        r for r in judged if set(r.declaration.systems) == set(wanted) and r.facts.get("settings") == wanted[r.system]
    ]
    return dict(sorted({record.cutoff: record for record in reversed(own)}.items()))


def changes_since(record: ListsRecord, project: Project, tables: Artifact) -> list[str]:
    """What is different now in the input that a backtest read. With any, it is stale."""
    if tables.name == record.input or not (record.backtest and record.backtest.read):
        return []
    return record.backtest.read.changes(version_of(project, tables, record.declaration.systems, record.cutoff, True))


def finished(plan: RunPlan, tables: Artifact) -> dict[date, ListsRecord]:
    """The cutoffs that a backfill would only repeat. Lists that were pruned on purpose stay so."""
    store, identity = plan.project.home.store, backtest_identity(plan.project.settings, plan.systems)
    kept = [r for r in records_of(plan.project.home, plan.experiment) if not (store.folder / r.lists / PRUNED).exists()]
    damaged = {record.cutoff for record in kept if not store.find(record.lists)}
    return {
        cutoff: record
        for cutoff, record in backtests(plan).items()
        if record.backtest and record.backtest.identity == identity and store.find(record.backtest.findings)
        if cutoff not in damaged and not changes_since(record, plan.project, tables)
    }


def due(plan: RunPlan, tables: Artifact) -> list[date]:
    """Cutoffs that were judged before their test window filled, and the latest full one unless a neighbour was."""
    days, window = timeline(plan.project, tables), full_test_window(plan.project.settings)
    latest, apart = days.end.date() - window, plan.project.settings.of(RefreshSettings).evaluate_days
    filled = {day: record for day, record in backtests(plan).items() if day <= latest}
    cutoffs = [day for day, record in filled.items() if day + window > record.log_end]
    if latest > days.first.date() and all((latest - day).days >= apart for day in filled):
        cutoffs.append(latest)
    return cutoffs


def metrics_table(judged: Mapping[str, Artifact]) -> pd.DataFrame:
    """The metrics of some stages, a row for each truth and metric."""
    rows = [
        (stage, truth, metric, float(value))
        for stage, artifact in judged.items()
        for truth, values in artifact.result.summary.items()
        for metric, value in values.items()
    ]
    return pd.DataFrame(rows, columns=["stage", "truth", "metric", "value"])


def report_on(project: Project, cutoff: date | None = None, experiment: str | None = None) -> Artifact:
    """The report of the last backtest that fits, with the trend over those of the same data and settings."""
    store, records = project.home.store, records_of(project.home)
    found = [(r, r.backtest, whole) for r in records if r.backtest and (whole := store.find(r.backtest.findings))]
    matches = [
        entry for entry in found if cutoff in (None, entry[0].cutoff) and experiment in (None, entry[0].experiment)
    ]
    if not matches:
        held = ", ".join(sorted({str(record.cutoff) for record, _, _ in found})) or "none yet"
        raise AltcgError(f"There is nothing to report for that. `altcg run` builds it. Cutoffs in the home: {held}.")
    same_data = [entry for entry in matches if entry[0].declaration.data == matches[0][0].declaration.data]
    chosen, backtest, findings = max(same_data, key=lambda entry: entry[2].result.summary["judged"] > 0)
    trend = {
        str(r.cutoff): other
        for r, _, other in reversed(found)
        if other.result.summary["judged"] and _is_like(r, chosen)
    }
    conversion = store.find(backtest.conversion) if backtest.conversion else None
    return report.report(
        project, chosen.cutoff, findings, conversion, dict(sorted(trend.items())), kept_readouts(project.home)
    )


def _is_like(one: ListsRecord, other: ListsRecord) -> bool:
    same_data = one.declaration.data == other.declaration.data or (one.follows_deployment and other.follows_deployment)
    return same_data and (one.system, one.facts.get("settings")) == (other.system, other.facts.get("settings"))
