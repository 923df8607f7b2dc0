"""Materializing plans in this process."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from typing import Any

import dagster as dg
from dagster._core.errors import DagsterAssetCheckFailedError

from altcg_core.errors import AltcgError
from altcg_core.runtime.parallel import progress
from altcg_core.store.artifacts import Artifact
from altcg_dagster.assets import build_definitions
from altcg_dagster.assets.factory import system_key
from altcg_dagster.assets.publishing import GATE
from altcg_dagster.assets.study import FINDINGS
from altcg_dagster.instance import open_instance, process_tag
from altcg_dagster.plans import Plan
from altcg_dagster.resources import Context

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Pipeline:
    def __init__(self, context: Context, systems: Sequence[str], cutoffs: Sequence[date], instance: Any) -> None:
        self._instance, self._tell = instance, context.tell
        self._advance: Callable[[], object] = lambda: None
        self._failed: dict[dg.AssetKey, list[str]] = {}
        self.findings: Artifact | None = None
        """Of the last plan that judged any system."""
        self.artifacts: set[str] = set()
        self.mlflow_runs: set[str] = set()
        self.refused: dict[str, list[str]] = {}
        """Why the gate kept each of these systems from going live."""
        definitions = build_definitions(replace(context, asset_done=self._done), systems, min(cutoffs), max(cutoffs))
        self._job = definitions.resolve_implicit_global_asset_job_def()
        self.graph = self._job.asset_layer.asset_graph

    def materialize(self, plan: Plan) -> None:
        if plan.carried.notice:
            self._tell(plan.carried.notice)
        try:
            self._execute(plan)
        except DagsterAssetCheckFailedError:
            key, reasons = self._failed.popitem()
            refused = [name for name in plan.published if key == system_key(name, GATE)]
            if not refused:
                raise AltcgError(f"{key.to_user_string()} failed its checks. {' '.join(reasons)}") from None
            self.refused[refused[0]] = reasons
            # Gates come last, so only the other systems' publications are left to do.
            if others := [name for name in plan.published if name not in self.refused]:
                self.materialize(replace(plan, judged=(), published=others))

    def _execute(self, plan: Plan) -> None:
        keys, run_id = plan.assets(self.graph), str(uuid.uuid4())
        tags = plan.run_tags | process_tag(run_id)
        with progress(str(plan.cutoff), len(keys), "asset") as bar:
            self._advance = bar.update
            try:
                self._job.execute_in_process(
                    _QUIET, self._instance, str(plan.cutoff), asset_selection=keys, run_id=run_id, tags=tags
                )
            except dg.DagsterExecutionInterruptedError:
                raise KeyboardInterrupt from None
            finally:
                if (run := self._instance.get_run_by_id(run_id)) and not run.is_finished:
                    self._instance.report_run_canceled(run)

    def _done(self, key: dg.AssetKey, value: object, failures: list[str]) -> None:
        self._advance()
        if isinstance(value, Artifact):
            self.artifacts.add(value.name)
            self.findings = value if key == FINDINGS else self.findings
        elif isinstance(value, dict) and "mlflow_run_id" in value:
            self.mlflow_runs.add(value["mlflow_run_id"])
            self.artifacts.update([value["publication"]] if "publication" in value else [])
        if failures:
            self._failed[key] = failures


@contextmanager
def pipeline(context: Context, systems: Sequence[str], cutoffs: Sequence[date]) -> Iterator[Pipeline]:
    with open_instance(context.project.home) as instance:
        yield Pipeline(context, systems, cutoffs, instance)
