"""The sensor that refreshes the lists when another project's assets have written new input."""

from typing import Any

import dagster as dg

from altcg_dagster.assets.keys import LIVE_LISTS, Namespace


def new_input_sensor(namespace: Namespace, refresh: Any, is_enabled: bool) -> dg.SensorDefinition:
    """`refresh` is the job that it launches."""
    upstream, live_lists = [dep.asset_key for dep in namespace.upstream], namespace.key(LIVE_LISTS)

    @dg.sensor(
        name=namespace.name("new_input"),
        job=refresh,
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING if is_enabled else dg.DefaultSensorStatus.STOPPED,
        description="Refreshes the lists once the assets that make the input have been materialized again.",
    )
    def new_input(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if reason := input_not_ready(context, namespace):
            return dg.SkipReason(reason)
        written = [context.instance.fetch_materializations(key, limit=1).records[0] for key in upstream]
        newest, last = max(written, key=lambda record: record.storage_id), _last_run(context.instance, live_lists)
        if str(newest.storage_id) == context.cursor:
            return dg.SkipReason("The input has not been materialized since the last refresh.")
        if last and not last.is_finished:
            return dg.SkipReason("A refresh is under way.")
        context.update_cursor(str(newest.storage_id))
        if last and last.run_id == newest.run_id:
            return dg.SkipReason("The run that made the input also went on to the lists.")
        return dg.RunRequest()

    return new_input


def input_not_ready(context: dg.SensorEvaluationContext, namespace: Namespace) -> str | None:
    """Why what the project's assets write must not be read just now, if there is a reason."""
    for key in (dep.asset_key for dep in namespace.upstream):
        if not context.instance.get_latest_materialization_event(key):
            return f"{key.to_user_string()} has not been materialized yet."
        if (run := _last_run(context.instance, key)) and not run.is_finished:
            return f"A run is materializing {key.to_user_string()}."
        if failed := _failed_checks(context, key):
            return f"The blocking check {failed[0].to_user_string()} has failed."
    return None


def _last_run(instance: dg.DagsterInstance, key: dg.AssetKey) -> dg.DagsterRun | None:
    """The latest run that holds an asset, however far it has come."""
    planned = instance.get_latest_planned_materialization_info(key)
    return instance.get_run_by_id(planned.run_id) if planned else None


def _failed_checks(context: dg.SensorEvaluationContext, asset: dg.AssetKey) -> list[dg.AssetCheckKey]:
    assert context.repository_def
    graph = context.repository_def.asset_graph
    blocking = [key for key in graph.asset_check_keys if key.asset_key == asset and graph.get_check_spec(key).blocking]
    latest = {key: context.instance.get_latest_asset_check_evaluation_record(key) for key in blocking}
    results = {key: record.evaluation for key, record in latest.items() if record and record.evaluation}
    return [key for key, own in results.items() if not own.passed and own.severity == dg.AssetCheckSeverity.ERROR]
