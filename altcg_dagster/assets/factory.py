"""What all assets share: the cutoff partitions, versions, metadata, and marking a failure in MLflow."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import dagster as dg
import pandas as pd

from altcg_core.publishing.runs import CutoffRun, RefusedError
from altcg_core.runtime.code import code_version
from altcg_core.store.artifacts import Artifact
from altcg_dagster.assets.keys import TABLES, Namespace, system_of
from altcg_dagster.resources import IO_MANAGER, LLM, RUN, Launch, RunContext
from altcg_dagster.tracking.runs import Tracker
from altcg_dagster.tracking.store import TrackingError


@dataclass
class AssetReport:
    """What an asset reports."""

    artifact: Artifact | None = None
    table: pd.DataFrame | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    version: str | None = None
    """Its data version, where that is not its artifact's name."""
    failures: Mapping[str, str] = field(default_factory=dict)
    """The reason of each of its checks that fails."""
    is_blocking: bool = True
    """Otherwise a failed check only warns."""


Build = Callable[[CutoffRun, RunContext], Artifact | AssetReport | None]
"""An asset's work. With None it is not materialized."""


class AssetFactory:
    """Collects the assets of one graph."""

    def __init__(
        self, partitions: dg.PartitionsDefinition | None, systems: Sequence[str], namespace: Namespace
    ) -> None:
        self._partitions, self._systems, self._namespace = partitions, systems, namespace
        self.assets: dict[dg.AssetKey, dg.AssetsDefinition] = {}

    def add(
        self,
        key: dg.AssetKey,
        description: str,
        deps: Iterable[dg.AssetKey],
        build: Build,
        code: Sequence[Callable[..., Any]] = (),
        checks: Mapping[str, str | None] = {},
        priority: int = 0,
        group_name: str | None = None,
        dagster_type: Any = dg.Any,
        **options: Any,
    ) -> dg.AssetKey:
        """`code` is what makes its result, and `checks` describes each of its checks. A key is added only once."""
        system, namespace = system_of(key, self._systems), self._namespace

        def materialize(context: dg.AssetExecutionContext) -> Iterator[Any]:
            resource = getattr(context.resources, namespace.name(RUN))
            altcg: RunContext = resource.context_for(Launch.of(context, namespace))
            try:
                made = build(run := altcg.run(key, system), altcg)
            except Exception as error:
                _record_failure(altcg, key, system, error)
                raise
            if outcome := AssetReport(made) if isinstance(made, Artifact) else made:
                yield _output(outcome, run)
                severity = dg.AssetCheckSeverity.ERROR if outcome.is_blocking else dg.AssetCheckSeverity.WARN
                for name in checks:
                    reason = outcome.failures.get(name)
                    yield dg.AssetCheckResult(check_name=name, passed=not reason, severity=severity, description=reason)
                if outcome.failures and outcome.is_blocking:
                    altcg.failure = altcg.failure or RefusedError({str(system): outcome.failures})
            altcg.asset_done()

        del materialize.__annotations__["return"]  # Dagster would take it for the type of the asset.
        if key not in self.assets:
            as_asset: Any = dg.asset(
                key=(prefixed := namespace.key(key)),
                description=description,
                deps=[*map(namespace.key, deps), *(namespace.upstream if key == TABLES else ())],
                partitions_def=self._partitions,
                code_version=code_version(*code) if code else None,
                check_specs=[
                    dg.AssetCheckSpec(n, asset=prefixed, description=d, blocking=True) for n, d in checks.items()
                ],
                op_tags={"dagster/priority": priority},
                required_resource_keys={namespace.name(RUN), namespace.name(LLM)},
                io_manager_key=namespace.name(IO_MANAGER),
                group_name=namespace.group(group_name or key.path[-2]),
                tags=namespace.tags,
                dagster_type=dagster_type,
                **options,
            )
            self.assets[key] = as_asset(materialize)
        return key


def tracker(run: CutoffRun, altcg: RunContext, system: str) -> Tracker:
    """What writes a system's MLflow run, in this Dagster run."""
    return Tracker(run, system, altcg.launch.run_id, altcg.started)


def preview(rows: list[dict[str, Any]]) -> dg.MetadataValue:
    """Rows as a table rather than Markdown, so that users' text stays text."""
    rounded = [{name: round(v, 4) if isinstance(v, float) else v for name, v in row.items()} for row in rows]
    schema = dg.TableSchema([dg.TableColumn(name) for name in rows[0]])
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rounded], schema=schema)


def _record_failure(altcg: RunContext, asset: dg.AssetKey, system: str | None, error: Exception) -> None:
    altcg.failure = altcg.failure or error
    if altcg.tables and not altcg.plan.is_trial and not isinstance(error, TrackingError | RefusedError):
        for name in [system] if system else altcg.plan.systems:
            with suppress(Exception):  # A tracking server that is down, or a full disk, must not hide the fault.
                tracker(altcg.run(asset, name), altcg, name).record_failure(asset.to_user_string())


def _output(outcome: AssetReport, run: CutoffRun) -> dg.Output[Any]:
    metadata, artifact = (
        outcome.metadata | {"experiment": run.plan.experiment, "cutoff": str(run.cutoff)},
        outcome.artifact,
    )
    if artifact:
        metadata |= {"dagster/row_count" if n == "rows" else n: fact for n, fact in artifact.result.summary.items()}
        metadata |= {"path": dg.MetadataValue.path(artifact.folder), "seconds": round(artifact.seconds, 2)}
        metadata |= {"reused": artifact.reused} | (
            {"preview": preview(rows)} if (rows := artifact.result.preview) else {}
        )
    # An artifact's name stands for its contents, so building the same one again makes nothing stale.
    version = outcome.version or (artifact and artifact.name)
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # Of data versions.
        return dg.Output(outcome.table, metadata=metadata, data_version=dg.DataVersion(version) if version else None)
