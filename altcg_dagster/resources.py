"""What every asset of a run is handed: the plan, and the work at the run's cutoff."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import dagster as dg

from altcg_core.config.edits import leaves, nested
from altcg_core.config.settings import as_stored
from altcg_core.publishing.backtests import finished
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.plans import RunPlan
from altcg_core.publishing.runs import CutoffRun
from altcg_core.stages.input import read_tables
from altcg_core.store.artifacts import Artifact
from altcg_dagster.assets.keys import LIVE_LISTS, system_of
from altcg_dagster.instance import process_tag
from altcg_dagster.launchpad import config_schema

REFRESH_JOB = "refresh"
_BACKFILL_TAG = "dagster/backfill"


@dataclass
class RunContext:
    """The resource `altcg`, for one Dagster run."""

    plan: RunPlan
    tables: Artifact | None = None
    """Input that a command has read already, so that all of its cutoffs see the same files."""
    tell: Callable[[str], None] = lambda _notice: None
    """Shows a notice to whoever started the run, besides Dagster's own log."""
    asset_done: Callable[[], object] = lambda: None
    carries: bool = False
    """Whether young models of earlier cutoffs stand in for training."""
    is_refresh: bool = False
    is_sampled: bool = False
    """Whether only a sample of the listings gets lists, which is enough to judge them."""
    judged_before: date | None = None
    """The cutoff that the same command has just judged, whose rankers this run may keep."""
    started: float = field(default_factory=time.time)
    failure: Exception | None = None
    """The first fault or refusal of the run. After one, nothing is published."""
    _runs: dict[str | None, CutoffRun] = field(default_factory=dict)

    def run(self, context: dg.AssetExecutionContext, system: str | None = None) -> CutoffRun:
        """The plan's work at the partition's cutoff. A selected system that the plan lacks is an experiment."""
        if (own := None if system in self.plan.systems else system) not in self._runs:
            plan = self.plan.as_experiment(systems=[own]) if own else self.plan
            cutoff, said = date.fromisoformat(context.partition_key), set[str]()

            def tell(notice: str) -> None:
                if notice not in said:
                    said.add(notice)
                    dg.get_dagster_logger().warning(notice)
                    self.tell(notice)

            self.tables = self.tables or (plan.read_recent(cutoff) if self.is_refresh else read_tables(plan.project))
            if _BACKFILL_TAG in context.run.tags and (done := finished(plan, self.tables).get(cutoff)):
                # What this cutoff reads is unchanged, and with the tables that it had, every step is found stored.
                self.tables = plan.project.home.store.find(done.input) or self.tables
            is_judged = any(key.path[-1] == "evaluation" for key in selected_assets(context))
            options = is_judged, self.carries, self.is_refresh, {"llm": context.resources.llm}
            self._runs[own] = CutoffRun(plan, self.tables, cutoff, tell, *options, self.is_sampled, self.judged_before)
        return self._runs[own]


def selected_assets(context: dg.AssetExecutionContext) -> set[dg.AssetKey]:
    """The assets that this Dagster run materializes."""
    return set(context.job_def.asset_layer.selected_asset_keys)


def launched_run(invoke: Callable[[], Invocation], systems: Sequence[str]) -> dg.ResourceDefinition:
    """The resource for runs that Dagster launches. Each opens the home anew, since a daemon outlives a deployment."""

    def invocation_for(config: dict[str, Any]) -> Invocation:
        return invoke().changed(as_stored(nested(leaves(config.get("settings", {})))))

    def checked(config: dict[str, Any]) -> dict[str, Any]:
        """A value out of range stops the launch, so that no partition is marked as failed."""
        if config.get("settings") or config.get("systems") or config.get("name"):
            invocation_for(config).plan(config.get("systems", ()), name=config.get("name"))
        return config

    schema = config_schema(invoke().project().settings, systems)

    @dg.resource(config_schema=schema)
    def altcg(context: dg.InitResourceContext) -> Iterator[RunContext]:
        config, run = context.resource_config, context.run
        assert run and context.instance
        context.instance.add_run_tags(run.run_id, process_tag(run.run_id))
        is_refresh, selected = run.job_name == REFRESH_JOB, run.asset_selection or ()
        publishes = (is_refresh or LIVE_LISTS in selected) and _BACKFILL_TAG not in run.tags
        chosen = [] if publishes or not run.job_name.startswith("__") else [system_of(key, systems) for key in selected]
        names = config.get("systems") or sorted(set(filter(None, chosen)))
        plan = invocation_for(config).plan(names, publishes and config.get("publish", False), config.get("name"))
        if not publishes or (leaves(config.get("settings", {})) and not plan.base and not plan.replaces_deployment):
            plan = plan.as_experiment()
        plan = replace(plan, force=config.get("force", False), retrain=config.get("retrain", False))
        with plan.project.home.store.in_use():
            yield RunContext(plan, carries=is_refresh, is_refresh=is_refresh)

    return altcg.configured(checked, schema, "The deployment's settings, with any changes from the Launchpad.")
