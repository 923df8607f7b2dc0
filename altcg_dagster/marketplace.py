"""All the Dagster definitions of one marketplace, for altcg's own code location or for another project's."""

import re
from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import dagster as dg

from altcg_core.config.settings import SettingsDict, as_stored
from altcg_core.errors import AltcgError
from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.plans import RunPlan
from altcg_core.publishing.records import records_of
from altcg_dagster.assets.ab_tests import readout_assets
from altcg_dagster.assets.graph import build_assets, resources
from altcg_dagster.assets.io_manager import HomeIOManager
from altcg_dagster.assets.keys import Namespace
from altcg_dagster.assets.sinks import sink_assets
from altcg_dagster.automation.sinks import sink_triggers
from altcg_dagster.automation.triggers import triggers
from altcg_dagster.resources import launched_run

_PREFIX_OF_HOME: dict[Path, tuple[str, ...]] = {}


def build_definitions(
    key_prefix: str | Sequence[str],
    *,
    home: str | PathLike[str],
    data: str | PathLike[str] | None = None,
    settings: SettingsDict | str | PathLike[str] | None = None,
    deps: Iterable[Any] = (),
) -> dg.Definitions:
    """One marketplace's assets, jobs, schedule and sensors, to merge into your own Dagster project's definitions.

    Every key and name starts with `key_prefix`. `home` is the marketplace's own folder for all that altcg stores.
    `data` is the data folder, and `deps` are your assets that write the input, as `dagster.asset` takes them.
    `settings` are a TOML file, or a dictionary that is nested as one.

    The assets have no partitions, so that any job of yours can hold them. The input is not read until something runs.
    """
    upstream = dg.AssetSpec("input", deps=[deps] if isinstance(deps, str) else deps).deps
    namespace, folder = Namespace(_checked(key_prefix), tuple(upstream)), Path(home).resolve()
    if (other := _PREFIX_OF_HOME.setdefault(folder, namespace.prefix)) != namespace.prefix:
        raise AltcgError(f"{folder} is the home of {'/'.join(other)} already. Give each marketplace its own.")
    config = Path(settings).resolve() if isinstance(settings, str | PathLike) else settings and as_stored(settings)
    if isinstance(config, dict) and isinstance(config.get("data"), str):
        config["data"] = str(Path(config["data"]).resolve())
    overrides = {"data": str(Path(data).resolve())} if data else {}

    def invoke() -> Invocation:
        invocation = Invocation.hosted(folder, config, overrides)
        history = DeploymentHistory.of(invocation.home)
        if history.live or "experiment" in invocation.declared(history).settings.get("tracking", {}):
            return invocation
        # It also names the registered models, so marketplaces that share an MLflow server must not share it.
        return invocation.changed({"tracking": {"experiment": "-".join(["altcg", *namespace.prefix])}})

    if not (plan := invoke().plan()).project.has_data:
        raise AltcgError(f"Nothing says where the input of {'/'.join(namespace.prefix)} is. Name its folder in `data`.")
    return definitions_of(invoke, plan, namespace)


def definitions_of(
    invoke: Callable[[], Invocation],
    plan: RunPlan,
    namespace: Namespace,
    partitions: dg.PartitionsDefinition | None = None,
    offered: Sequence[str] = (),
) -> dg.Definitions:
    """The graph shows the systems that are planned, live, tried in an experiment, defined by the user, or `offered`."""
    settings, base = plan.project.settings, plan.base
    tried = [record.system for record in records_of(plan.project.home) if plan.has_data_of(record)]
    in_use = [] if base and base.is_demo else [*(base.lists if base else ()), *tried]
    named = dict.fromkeys([*plan.systems, *offered, *in_use, *settings.given.get("systems", ())])
    systems = [name for name in named if name in settings.systems]
    pipeline = dg.Definitions(
        assets=[
            *build_assets(settings, partitions, plan.systems, systems, namespace),
            *sink_assets(invoke, namespace),
            *readout_assets(invoke, namespace),
        ],
        resources=resources(launched_run(invoke, systems, namespace), namespace, HomeIOManager(invoke, namespace)),
    )
    return dg.Definitions.merge(
        pipeline,
        triggers(invoke, plan.systems, partitions, namespace),
        sink_triggers(invoke, list(settings.sinks), namespace),
    )


def _checked(key_prefix: str | Sequence[str]) -> tuple[str, ...]:
    parts = tuple(key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix)
    if not parts or not all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", part) for part in parts):
        raise AltcgError(f"The key prefix {key_prefix!r} must be a letter, and then letters, digits or `_`.")
    return parts
