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
from altcg_core.stages.input import read_tables, timeline
from altcg_core.store.artifacts import Artifact
from altcg_dagster.assets.keys import LIVE_LISTS, TRUTH, Namespace, is_of_backtest, system_of
from altcg_dagster.instance import process_tag
from altcg_dagster.launchpad import config_schema
from altcg_dagster.llm import LlmServer

RUN, LLM, IO_MANAGER = "altcg", "llm", "altcg_io_manager"
"""The keys of the resources, without a namespace's prefix."""
JOBS = REFRESH_JOB, BACKTEST_JOB, EVALUATION_JOB = "refresh", "backtest", "evaluation"


@dataclass(frozen=True)
class Launch:
    """What Dagster was asked to do in one run."""

    run_id: str
    job: str | None
    """Which of `JOBS` it is, or None for a selection of assets or a job of the user's."""
    selected: set[dg.AssetKey]
    cutoff: date | None
    """With none, each asset takes the latest that suits it."""
    is_backfill: bool
    llm: LlmServer

    @classmethod
    def of(cls, context: dg.AssetExecutionContext, namespace: Namespace) -> "Launch":
        # An asset of another project's may give the run a partition, which is then no cutoff.
        cutoff = date.fromisoformat(context.partition_key) if context.assets_def.partitions_def else None
        return cls(
            context.run.run_id,
            next((name for name in JOBS if namespace.name(name) == context.run.job_name), None),
            namespace.without_prefix(context.job_def.asset_layer.selected_asset_keys),
            cutoff,
            bool(cutoff) and "dagster/backfill" in context.run.tags,
            getattr(context.resources, namespace.name(LLM)),
        )

    @property
    def judges(self) -> bool:
        return any(is_of_backtest(key) for key in self.selected - {TRUTH})

    @property
    def is_refresh(self) -> bool:
        """Whether it is the job `refresh`, or like it publishes at the end of the data."""
        return self.job == REFRESH_JOB or (LIVE_LISTS in self.selected and not self.cutoff)


@dataclass
class RunContext:
    """What the assets of one Dagster run share."""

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
    launch: Launch = field(init=False, repr=False)
    _runs: dict[tuple[str | None, bool], CutoffRun] = field(default_factory=dict)

    def context_for(self, launch: Launch) -> "RunContext":
        """Itself. A command has planned its run already, and hands this over as the resource `altcg`."""
        self.launch = launch
        return self

    def run(self, asset: dg.AssetKey, system: str | None = None) -> CutoffRun:
        """The plan's work at an asset's cutoff. A selected system that the plan lacks is an experiment.

        A run that has no cutoff, and both judges and publishes, works at two, as `altcg run` does.
        """
        launch, own = self.launch, None if system in self.plan.systems else system
        judges = launch.judges
        if not launch.cutoff and LIVE_LISTS in launch.selected:
            judges = is_of_backtest(asset)
        if (own, judges) not in self._runs:
            self._runs[own, judges] = self._start(self.plan.as_experiment(systems=[own]) if own else self.plan, judges)
        return self._runs[own, judges]

    def _start(self, plan: RunPlan, judges: bool) -> CutoffRun:
        launch, said = self.launch, set[str]()

        def tell(notice: str) -> None:
            if notice not in said:
                said.add(notice)
                dg.get_dagster_logger().warning(notice)
                self.tell(notice)

        if not self.tables:
            is_recent_enough = self.is_refresh and not launch.judges
            self.tables = plan.read_recent(launch.cutoff) if is_recent_enough else read_tables(plan.project)
        days = timeline(plan.project, self.tables)
        cutoff = launch.cutoff or (judges and days.evaluation_cutoff()) or days.end.date()
        if launch.is_backfill and (done := finished(plan, self.tables).get(cutoff)):
            # What this cutoff reads is unchanged, and with the tables that it had, every step is found stored.
            self.tables = plan.project.home.store.find(done.input) or self.tables
        is_sampled, judged_before = self.is_sampled, self.judged_before
        if launch.judges and not launch.cutoff and LIVE_LISTS in launch.selected and days.evaluation_cutoff():
            is_sampled, judged_before = judges, None if judges else days.evaluation_cutoff()
        only_judges = judges and not (launch.cutoff and LIVE_LISTS in launch.selected)
        options = self.carries, self.is_refresh, {"llm": launch.llm}, is_sampled, judged_before, only_judges
        return CutoffRun(plan, self.tables, cutoff, tell, judges, *options)


@dataclass
class LaunchedRun:
    """The resource `altcg` of a run that Dagster launched. Its plan waits until an asset knows what is selected."""

    invocation: Invocation
    config: dict[str, Any]
    systems: Sequence[str]
    """Those that the graph shows."""
    _context: RunContext | None = None

    def context_for(self, launch: Launch) -> RunContext:
        if cutoff := self.config.get("cutoff"):
            launch = replace(launch, cutoff=date.fromisoformat(cutoff))
        self._context = self._context or RunContext(
            self._plan(launch), carries=launch.is_refresh, is_refresh=launch.is_refresh
        )
        return self._context.context_for(launch)

    def _plan(self, launch: Launch) -> RunPlan:
        config = self.config
        publishes = (launch.is_refresh or LIVE_LISTS in launch.selected) and not launch.is_backfill
        chosen = [] if publishes or launch.job else [system_of(key, self.systems) for key in launch.selected]
        names = config.get("systems") or sorted(set(filter(None, chosen)))
        plan = self.invocation.plan(names, publishes and config.get("publish", False), config.get("name"))
        if not publishes or (leaves(config.get("settings", {})) and not plan.base and not plan.replaces_deployment):
            plan = plan.as_experiment()
        return replace(plan, force=config.get("force", False), retrain=config.get("retrain", False))


def launched_run(
    invoke: Callable[[], Invocation], systems: Sequence[str], namespace: Namespace
) -> dg.ResourceDefinition:
    """The resource for runs that Dagster launches. Each opens the home anew, since a daemon outlives a deployment."""

    def invocation_for(config: dict[str, Any]) -> Invocation:
        return invoke().changed(as_stored(nested(leaves(config.get("settings", {})))))

    def checked(config: dict[str, Any]) -> dict[str, Any]:
        """A value out of range stops the launch, so that no partition is marked as failed."""
        if config.get("settings") or config.get("systems") or config.get("name"):
            invocation_for(config).plan(config.get("systems", ()), name=config.get("name"))
        date.fromisoformat(config.get("cutoff", str(date.min)))
        return config

    schema = config_schema(invoke().project().settings, systems, has_cutoff=bool(namespace.prefix))

    @dg.resource(config_schema=schema)
    def altcg(context: dg.InitResourceContext) -> Iterator[LaunchedRun]:
        if not namespace.prefix:  # Another project looks after its own runs, which may outlive this process.
            assert context.run and context.instance
            context.instance.add_run_tags(context.run.run_id, process_tag(context.run.run_id))
        with (invocation := invocation_for(context.resource_config)).home.store.in_use():
            yield LaunchedRun(invocation, context.resource_config, systems)

    return altcg.configured(checked, schema, "The deployment's settings, with any changes from the Launchpad.")
