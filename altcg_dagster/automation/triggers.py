"""The jobs, the schedule and the sensor. Each tick opens the home anew, since a daemon outlives a deployment."""

import json
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from typing import Any

import dagster as dg

from altcg_core.config.operations import RefreshSettings
from altcg_core.publishing.backtests import backtest_identity, backtests, changes_since, due
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.plans import RunPlan
from altcg_core.publishing.versions import full_test_window, in_brief, version_of
from altcg_core.stages.input import timeline
from altcg_core.store.artifacts import Artifact
from altcg_dagster.assets.graph import assets_for, job
from altcg_dagster.assets.keys import LIVE_LISTS, TABLES, Namespace
from altcg_dagster.automation.upstream import input_not_ready, new_input_sensor
from altcg_dagster.instance import fail_abandoned_runs
from altcg_dagster.resources import BACKTEST_JOB, EVALUATION_JOB, REFRESH_JOB, RUN

_HOURLY = 3_600


def triggers(
    invoke: Callable[[], Invocation],
    systems: Sequence[str],
    partitions: dg.PartitionsDefinition | None,
    namespace: Namespace,
) -> dg.Definitions:
    settings, named = invoke().project().settings.of(RefreshSettings), ", ".join(systems)
    judging = assets_for(systems, judged=True, published=False, namespace=namespace)
    publishing = assets_for(systems, judged=False, published=True, namespace=namespace)
    refresh = job(
        REFRESH_JOB,
        publishing | namespace.select(LIVE_LISTS).downstream(),
        f"Builds new lists of {named} and makes them live, if they pass the gate. At an earlier cutoff than the live "
        "one, or with any change of settings, it publishes nothing.",
        namespace,
        priority=1,  # It goes ahead of backfills in the queue.
    )
    backtest = job(
        BACKTEST_JOB,
        judging,
        f"Builds {named} at a cutoff, judges it on what happened next, and writes the report. Try other settings in "
        "the Launchpad, or backfill a range of cutoffs. It publishes nothing.",
        namespace,
    )
    evaluation = job(
        EVALUATION_JOB,
        judging,
        f"The sensor's backtest of {named}, as it is deployed. It publishes nothing.",
        namespace,
    )

    def request(cutoff: date, run_key: str | None = None) -> dg.RunRequest:
        if not partitions:
            return dg.RunRequest(run_key, {"resources": {namespace.name(RUN): {"config": {"cutoff": str(cutoff)}}}})
        if partitions.has_partition_key(str(cutoff)):
            return dg.RunRequest(run_key, partition_key=str(cutoff))
        # The log has outgrown the partitions that this daemon loaded. The run's own process loads them anew.
        return dg.RunRequest(run_key, tags={"dagster/partition": str(cutoff)})

    is_scheduled = settings.enabled and not namespace.upstream

    @dg.schedule(
        name=namespace.name("daily_refresh"),
        job=refresh,
        cron_schedule=settings.cron,
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING if is_scheduled else dg.DefaultScheduleStatus.STOPPED,
        description="Each day, builds lists from the newest data and publishes them through the gate.",
    )
    def daily_refresh(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if not (plan := invoke().plan()).may_publish:
            return dg.SkipReason("This server has other settings than the deployment.")
        if not partitions:
            return dg.RunRequest()  # The run finds the end of the data.
        if context.instance_ref:
            fail_abandoned_runs(context.instance)
        return request(timeline(plan.project, plan.read_recent()).end.date())

    @dg.sensor(
        name=namespace.name("filled_test_windows"),
        job=evaluation,
        minimum_interval_seconds=_HOURLY,
        default_status=dg.DefaultSensorStatus.RUNNING if settings.enabled else dg.DefaultSensorStatus.STOPPED,
        description="Judges a cutoff once its test window has filled, and marks those whose input changed as stale.",
    )
    def filled_test_windows(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        if reason := input_not_ready(context, namespace):
            return dg.SensorResult(skip_reason=reason)
        plan, marked = invoke().plan(), json.loads(context.cursor or "{}")
        with plan.project.home.store.in_use():
            live = [record.cutoff for record in plan.base.lists.values()] if plan.base else []
            earliest = min(
                [*backtests(plan), *(day - full_test_window(plan.project.settings) for day in live)], default=None
            )
            tables, identity = plan.read_recent(earliest), backtest_identity(plan.project.settings, plan.systems)
            runs = [request(day, f"{day} {identity} {_version(plan, tables, day)}") for day in due(plan, tables)]
            stale: list[Any] = _mark_stale(plan, tables, marked) if partitions else []
            waiting = None if runs else _reason_for_waiting(plan, tables)
        return dg.SensorResult(runs, waiting, cursor=json.dumps(marked), asset_events=stale)

    sensors = [filled_test_windows]
    sensors += [new_input_sensor(namespace, refresh, settings.enabled)] if namespace.upstream else []
    return dg.Definitions(jobs=[refresh, backtest, evaluation], schedules=[daily_refresh], sensors=sensors)


def _version(plan: RunPlan, tables: Artifact, cutoff: date) -> str:
    return version_of(plan.project, tables, plan.systems, cutoff, judged=True).name


def _mark_stale(plan: RunPlan, tables: Artifact, marked: dict[str, str]) -> list[dg.AssetMaterialization]:
    """Gives the input of each changed partition a new data version, so that Dagster shows what follows as unsynced."""
    events = []
    for cutoff, record in backtests(plan).items():
        changes = changes_since(record, plan.project, tables)
        if changes and marked.get(str(cutoff)) != (version := _version(plan, tables, cutoff)):
            marked[str(cutoff)] = version
            tags = {"dagster/data_version": version, "dagster/data_version_is_user_provided": "true"}
            events.append(
                dg.AssetMaterialization(TABLES, f"Changed: {in_brief(changes)}.", partition=str(cutoff), tags=tags)
            )
    return events


def _reason_for_waiting(plan: RunPlan, tables: Artifact) -> str:
    days, settings = timeline(plan.project, tables), plan.project.settings
    window, apart = full_test_window(settings), timedelta(settings.of(RefreshSettings).evaluate_days)
    judged = [day for day in backtests(plan) if day + window <= days.end.date()]
    following = max(judged) + apart if judged else days.first.date() + timedelta(1)
    return f"The log ends on {days.end.date()}. The next cutoff, {following}, needs it up to {following + window}."
