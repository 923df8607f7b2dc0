"""The sensors that keep sinks up to date between refreshes."""

from collections.abc import Callable, Sequence

import dagster as dg

from altcg_core.publishing.delivery import sink_version
from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.publishing.invocation import Invocation
from altcg_dagster.assets.graph import job
from altcg_dagster.assets.keys import Namespace, sink_key


def sink_triggers(invoke: Callable[[], Invocation], names: Sequence[str], namespace: Namespace) -> dg.Definitions:
    if not names:
        return dg.Definitions()
    sinks, running = namespace.select(*map(sink_key, names)), dg.DefaultSensorStatus.RUNNING
    delivery = job("deliver", sinks, "Gives every sink the lists that are live now. It builds nothing.", namespace)

    @dg.sensor(
        name=namespace.name("outdated_sinks"),
        job=delivery,
        minimum_interval_seconds=60,
        default_status=running,
        description="Delivers again when a sink lacks the live lists, or a listing was blocked or left the catalog.",
    )
    def outdated_sinks(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        if not DeploymentHistory.of((invocation := invoke()).home).live:
            return dg.SensorResult(skip_reason="Nothing is published yet.")
        requests = []
        for name in invocation.project().settings.sinks.keys() & set(names):
            key, version = namespace.key(sink_key(name)), sink_version(invocation, name)
            last = context.instance.get_latest_materialization_event(key)
            held = last and last.asset_materialization and last.asset_materialization.metadata.get("version")
            if not held or held.value != version:
                requests.append(dg.RunRequest(f"{name} {version} {last and last.run_id}", asset_selection=[key]))
        return dg.SensorResult(requests, None if requests else "Every sink holds the live lists.")

    about = "Tries a failed delivery again every 10 minutes."
    retries = dg.AutomationConditionSensorDefinition(
        namespace.name("failed_deliveries"), target=sinks, default_status=running, description=about
    )
    return dg.Definitions(jobs=[delivery], sensors=[outdated_sinks, retries])
