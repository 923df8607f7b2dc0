"""The assets of some systems, and the selections that runs make of them."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Any

import dagster as dg

from altcg_core.config.settings import Settings
from altcg_dagster.assets.data import add_data
from altcg_dagster.assets.factory import AssetFactory
from altcg_dagster.assets.keys import INPUT_SUMMARY, LIVE_LISTS, REPORT, STANDALONE, Namespace, system_key
from altcg_dagster.assets.publishing import add_live_lists, add_publication
from altcg_dagster.assets.study import add_study
from altcg_dagster.assets.systems import add_system
from altcg_dagster.llm import LlmServer
from altcg_dagster.resources import IO_MANAGER, LLM, RUN


def cutoff_partitions(first: date, last: date) -> dg.DailyPartitionsDefinition:
    """A partition for each cutoff from `first` to `last`. Like a log, it gains one each day."""
    return dg.DailyPartitionsDefinition(str(first), end_offset=(last - datetime.now(UTC).date()).days + 1)


def build_assets(
    settings: Settings,
    partitions: dg.PartitionsDefinition | None,
    systems: Sequence[str],
    others: Sequence[str] = (),
    namespace: Namespace = STANDALONE,
) -> list[dg.AssetsDefinition]:
    """`systems` are compared and published. `others` can be materialized beside them."""
    everyone = list(dict.fromkeys([*systems, *others]))
    factory = AssetFactory(partitions, everyone, namespace)
    add_data(factory)
    for system in everyone:
        add_system(factory, settings, system)
        add_publication(factory, settings, system)
    add_study(factory, systems)
    add_live_lists(factory, systems)
    return list(factory.assets.values())


def resources(altcg: Any, namespace: Namespace = STANDALONE, io_manager: dg.IOManager | None = None) -> dict[str, Any]:
    """The resources that the assets need. `altcg` gives each run its `RunContext`."""
    own = {RUN: altcg, LLM: LlmServer(), IO_MANAGER: io_manager or dg.InMemoryIOManager()}
    return {namespace.name(key): resource for key, resource in own.items()}


def assets_for(
    systems: Sequence[str], judged: bool, published: bool, namespace: Namespace = STANDALONE
) -> dg.AssetSelection:
    """All the assets that it takes to build these systems' lists, and perhaps to judge or publish them."""
    keys = [INPUT_SUMMARY, *(system_key(name, "mlflow_run" if judged else "lists") for name in systems)]
    return namespace.select(*keys, *[REPORT] * judged, *[LIVE_LISTS] * published).upstream()


def job(
    name: str, assets: dg.AssetSelection, description: str, namespace: Namespace = STANDALONE, priority: int = 0
) -> Any:
    """A job that runs in one process: each step uses every core already, and they share a loaded view."""
    return dg.define_asset_job(
        namespace.name(name),
        namespace.own_part(assets),
        description=description,
        executor_def=dg.in_process_executor,
        run_tags=namespace.tags | ({"dagster/priority": str(priority)} if priority else {}),
    )
