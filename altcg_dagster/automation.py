"""What Dagster does by itself: the daily refresh, and the sensor that evaluates older cutoffs."""

import json
from collections.abc import Callable, Iterator
from datetime import date
from typing import Any

import dagster as dg

from altcg_core.config.operations import RefreshSettings
from altcg_core.config.project import Project
from altcg_core.publishing.backtests import backtests, due
from altcg_core.publishing.identities import work_identity
from altcg_core.publishing.versions import in_brief
from altcg_core.stages.input import read_tables
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import digest
from altcg_dagster.assets.input import INPUT, data_version
from altcg_dagster.instance import fail_abandoned_runs
from altcg_dagster.plans import Plan, refresh_plan
from altcg_dagster.storage import point_at

_NO_DATA = "No data folder is known. Set `data` in altcg.toml, or give one to `altcg run`."
_HOURLY = 3_600


def automated(definitions: dg.Definitions, open_project: Callable[[], Project]) -> dg.Definitions:
    """A daemon outlives the data and settings that it started with, so each tick opens the project anew."""
    graph, project = definitions.resolve_asset_graph(), open_project()
    settings, partitions = project.settings.of(RefreshSettings), graph.get(INPUT).partitions_def
    judging = Plan(date.today(), judged=project.kept_fresh()).assets(graph)
    backtest = dg.define_asset_job("backtest", judging, description="Builds and judges a cutoff. It publishes nothing.")
    # These hold every asset, since what is live may change while the daemon runs.
    refresh = dg.define_asset_job("refresh", description="The schedule picks the assets that each day needs.")
    evaluation = dg.define_asset_job("evaluation", description="The sensor picks the assets that judge what is live.")

    def request(plan: Plan, run_key: str | None = None) -> dg.RunRequest | dg.SkipReason:
        if partitions and not partitions.has_partition_key(str(plan.cutoff)):
            return dg.SkipReason(
                f"There is no partition {plan.cutoff}. Check the log's dates, or reload the definitions."
            )
        return dg.RunRequest(
            run_key, tags=plan.run_tags, asset_selection=plan.assets(graph), partition_key=str(plan.cutoff)
        )

    @dg.schedule(
        job=refresh,
        cron_schedule=settings.cron,
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING if settings.enabled else dg.DefaultScheduleStatus.STOPPED,
    )
    def daily_refresh(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Builds and publishes the lists of the end of the data, with earlier models where they are young enough."""
        if not (project := open_project()).settings.data:
            return dg.SkipReason(_NO_DATA)
        if context.instance_ref:
            fail_abandoned_runs(context.instance)
        with project.home.store.in_use():
            plan = refresh_plan(project, read_tables(project), graph, project.kept_fresh())
        if plan.carried.notice:
            context.log.info(plan.carried.notice)
        return request(plan)

    @dg.sensor(
        job=evaluation,
        minimum_interval_seconds=_HOURLY,
        default_status=dg.DefaultSensorStatus.RUNNING if settings.enabled else dg.DefaultSensorStatus.STOPPED,
    )
    def filled_test_windows(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Evaluates a cutoff once its test window has filled, and marks those whose input has changed as stale."""
        if not (project := open_project()).settings.data:
            return dg.SensorResult(skip_reason=_NO_DATA)
        marked, systems = json.loads(context.cursor or "{}"), project.kept_fresh()
        work = digest([work_identity(project, name) for name in systems])
        with project.home.store.in_use():
            tables = read_tables(project)
            stale = list(_mark_stale(project, tables, marked))
            requests = [
                request(Plan(cutoff, judged=systems), f"{cutoff} {work} {data_version(project, tables, cutoff)}")
                for cutoff in due(project, tables)
            ]
        runs: list[Any] = [found for found in requests if isinstance(found, dg.RunRequest)]
        return dg.SensorResult(runs, cursor=json.dumps(marked), asset_events=stale)

    triggers = dg.Definitions(
        jobs=[refresh, evaluation, backtest], schedules=[daily_refresh], sensors=[filled_test_windows]
    )
    return dg.Definitions.merge(definitions, triggers)


def _mark_stale(project: Project, tables: Artifact, marked: dict[str, str]) -> Iterator[dg.AssetMaterialization]:
    """Hands the new tables to each partition that they touch, so that Dagster shows what follows as unsynced."""
    for cutoff, backtest in backtests(project).items():
        changes = backtest.changes(project, tables)
        if changes and marked.get(str(cutoff)) != (version := data_version(project, tables, cutoff)):
            marked[str(cutoff)] = version
            point_at(project.home, INPUT, str(cutoff), tables)
            tags = {"dagster/data_version": version, "dagster/data_version_is_user_provided": "true"}
            yield dg.AssetMaterialization(INPUT, f"Changed: {in_brief(changes)}.", partition=str(cutoff), tags=tags)
