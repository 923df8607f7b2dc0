"""What all assets share: the cutoff partitions, reporting, and marking a failure in MLflow."""

import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

import dagster as dg
import pandas as pd

from altcg_core.config.project import Project
from altcg_core.store.artifacts import Artifact
from altcg_dagster.assets.checks import failures
from altcg_dagster.resources import Context
from altcg_dagster.storage import OPTIONAL
from altcg_dagster.tracking import Tracker
from altcg_dagster.tracking_store import TrackingError


@dataclass(frozen=True)
class Call:
    """One asset's turn in one run."""

    dagster: dg.AssetExecutionContext
    altcg: Context
    inputs: Mapping[str, Any]

    @property
    def project(self) -> Project:
        return self.altcg.project

    @property
    def cutoff(self) -> date:
        return date.fromisoformat(self.dagster.partition_key)

    @property
    def tags(self) -> Mapping[str, str]:
        return self.dagster.run.tags

    def built(self, systems: Sequence[str]) -> list[str]:
        """Those whose lists this run builds."""
        selected = self.dagster.job_def.asset_layer.selected_asset_keys
        return [name for name in systems if system_key(name, "lists") in selected]

    def among(self, names: Mapping[str, Any] | Sequence[str]) -> dict[str, Artifact]:
        return {name: self.inputs[name] for name in names}

    def tell(self, notice: str) -> None:
        self.dagster.log.warning(notice)
        self.altcg.tell(notice)


Build = Callable[[Call], Artifact | pd.DataFrame | dict[str, Any]]
"""Returns a stored artifact, a summary table, or just metadata."""
Check = Callable[[Call, Any], list[dg.AssetCheckResult]]


def system_key(system: str, *names: str) -> dg.AssetKey:
    return dg.AssetKey(["systems", system.replace("-", "_"), *names])


class AssetFactory:
    def __init__(self, partitions: dg.PartitionsDefinition, systems: Sequence[str]) -> None:
        self._partitions, self.systems = partitions, systems
        self.assets: dict[dg.AssetKey, dg.AssetsDefinition] = {}

    def add(
        self,
        key: dg.AssetKey,
        description: str,
        inputs: Mapping[str, dg.AssetKey],
        build: Build,
        check: Check | None = None,
        resources: Sequence[str] = (),
        optional: Collection[str] = (),
        version: Callable[[Call, Any], str] | None = None,
        priority: int | None = None,
        **options: Any,
    ) -> dg.AssetKey:
        """Systems share assets, so a key that is already there is left as it is."""
        if key in self.assets:
            return key

        def materialize(context: dg.AssetExecutionContext, **loaded: Any) -> Iterator[Any]:
            call = Call(context, context.resources.altcg, loaded)
            try:
                value = build(call)
                checks = check(call, value) if check else []
            except TrackingError:
                raise
            except Exception:
                self._record_failure(call, key)
                raise
            if failed := failures(checks):
                self._record_failure(call, key)
            # An artifact's name stands for its contents, so building the same one again makes nothing stale.
            named = version(call, value) if version else value.name if isinstance(value, Artifact) else None
            yield _output(value, _report(call, value), named)
            yield from checks
            call.altcg.asset_done(key, value, failed)

        self.assets[key] = dg.asset(
            key=key,
            description=description,
            ins={
                name: dg.AssetIn(upstream, metadata={OPTIONAL: name in optional}) for name, upstream in inputs.items()
            },
            partitions_def=self._partitions,
            group_name=key.path[key.path[0] == "systems"],
            op_tags={"dagster/priority": _priority(key, options.get("kinds", ())) if priority is None else priority},
            required_resource_keys={"altcg", *resources},
            **{"dagster_type": dg.Any, **options},
        )(_without_annotations(materialize))
        return key

    def _record_failure(self, call: Call, key: dg.AssetKey) -> None:
        graph = call.dagster.job_def.asset_layer.asset_graph
        affected = dg.AssetSelection.assets(key).downstream().resolve(graph)
        affected &= call.dagster.job_def.asset_layer.selected_asset_keys
        for system in self.systems:
            if any(a.has_prefix(system_key(system).path) for a in affected):
                with suppress(Exception):  # A tracking server that is down, or a full disk, must not hide the fault.
                    Tracker(call.project, system, call.cutoff, call.dagster.run.run_id).record_failure(
                        key.to_user_string()
                    )


def _priority(key: dg.AssetKey, kinds: Collection[str]) -> int:
    """The earliest fold goes first, and is finished before the next begins, so that its view is loaded just once."""
    if "mlflow" in kinds:  # If its server is down, all that can be computed is stored first.
        return -1
    return max(
        (int(name.removeprefix("history_")) for name in key.path if re.fullmatch(r"history_\d", name)), default=0
    )


def _without_annotations(function: Callable[..., Any]) -> Callable[..., Any]:
    del function.__annotations__["return"]  # Dagster would take it for the type of the asset.
    return function


def _output(value: Any, metadata: dict[str, Any], version: str | None) -> dg.Output[Any]:
    stored, named = None if isinstance(value, dict) else value, dg.DataVersion(version) if version else None
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # Of data versions.
        return dg.Output(stored, metadata=metadata, data_version=named)


def _report(call: Call, value: Artifact | pd.DataFrame | dict[str, Any]) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, pd.DataFrame):
        return {"dagster/row_count": len(value), "preview": _preview(value.to_dict("records"))}
    for notice in value.result.notices:
        call.tell(notice)
    metadata = {"dagster/row_count" if name == "rows" else name: fact for name, fact in value.result.summary.items()}
    metadata |= {"path": dg.MetadataValue.path(value.path), "seconds": round(value.seconds, 2), "reused": value.reused}
    return metadata | ({"preview": _preview(value.result.preview)} if value.result.preview else {})


def _preview(rows: list[dict[str, Any]]) -> dg.MetadataValue:
    """A table rather than Markdown, so that users' text stays text."""
    schema = dg.TableSchema([dg.TableColumn(name) for name in rows[0]])
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], schema=schema)
