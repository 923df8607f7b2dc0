"""The readouts of the A/B tests that the settings name."""

from collections.abc import Callable
from typing import Any

import dagster as dg

from altcg_core.config.serving import ServingSettings
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.readouts import input_for_readouts, make_readout
from altcg_dagster.assets.factory import preview
from altcg_dagster.assets.keys import LIVE_LISTS, Namespace
from altcg_dagster.resources import IO_MANAGER
from altcg_dagster.tracking.readouts import figures_of, track_readout


def readout_assets(
    invoke: Callable[[], Invocation], namespace: Namespace, follows_refresh: bool = False
) -> list[dg.AssetsDefinition]:
    """They have no partitions. After a refresh one uses the input that the refresh read, and alone it reads anew."""
    live_lists = namespace.key(LIVE_LISTS)

    def asset(name: str) -> dg.AssetsDefinition:
        key = namespace.key(dg.AssetKey(["ab_tests", name.replace("-", "_")]))

        @dg.asset(
            key=key,
            deps=[live_lists],
            description=f"The readout of the A/B test `{name}`: its served lists, joined to what travellers did next.",
            group_name=namespace.group("ab_tests"),
            kinds={"duckdb", "mlflow"},
            tags=namespace.tags,
            check_specs=[dg.AssetCheckSpec("split", asset=key, description="The arms' sizes fit their shares.")],
            io_manager_key=namespace.name(IO_MANAGER),
        )
        def read_out(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
            project = (invocation := invoke()).project(undone_too=True)
            is_fresh = follows_refresh or live_lists in context.job_def.asset_layer.selected_asset_keys
            with project.home.store.in_use():
                readout = make_readout(project, input_for_readouts(invocation, is_fresh), name)
            metadata: dict[str, Any] = {
                "verdict": " ".join([readout.headline, *readout.sentences]),
                "rates": preview([rate.model_dump() for rate in readout.rates]),
                "mlflow_run": dg.MetadataValue.url(track_readout(project, readout)),
            }
            split = dg.AssetCheckResult(check_name="split", passed=readout.state != "invalid")
            return dg.MaterializeResult(metadata=metadata | figures_of(readout), check_results=[split])

        return read_out

    return [asset(name) for name in invoke().project(undone_too=True).settings.of(ServingSettings).ab_tests]
