"""The sinks that the settings name: places outside altcg that are given the live lists."""

import warnings
from collections.abc import Callable

import dagster as dg

from altcg_core.publishing.delivery import deliver_to_sink, sink_version
from altcg_core.publishing.invocation import Invocation
from altcg_dagster.assets.keys import LIVE_LISTS, Namespace, sink_key
from altcg_dagster.resources import IO_MANAGER

_Condition = dg.AutomationCondition
_RETRY = (_Condition.execution_failed() & _Condition.cron_tick_passed("*/10 * * * *")).with_label("retry")


def sink_assets(
    invoke: Callable[[], Invocation], namespace: Namespace, tell: Callable[[str], None] | None = None
) -> list[dg.AssetsDefinition]:
    """They have no partitions: whatever starts one, it delivers what is live at that moment, and builds nothing."""

    def asset(name: str) -> dg.AssetsDefinition:
        @dg.asset(
            key=namespace.key(sink_key(name)),
            deps=[namespace.key(LIVE_LISTS)],
            description=f"The live lists, delivered to `[sinks.{name}]`. A failed delivery is tried every 10 minutes.",
            group_name=namespace.group("publishing"),
            tags=namespace.tags,
            automation_condition=_RETRY & ~_Condition.in_progress(),
            io_manager_key=namespace.name(IO_MANAGER),
        )
        def delivered(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
            version = sink_version(invocation := invoke(), name)
            rows = deliver_to_sink(invocation, name, tell or context.log.warning)
            with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # Of data versions.
                return dg.MaterializeResult(
                    metadata={"dagster/row_count": rows, "version": version}, data_version=dg.DataVersion(version)
                )

        return delivered

    return [asset(name) for name in invoke().project().settings.sinks]
