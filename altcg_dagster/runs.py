"""What the commands that build lists do: read the input, and materialize the assets in this process."""

import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from multiprocessing import get_context

import dagster as dg

from altcg_core.ab_tests.readout import Readout
from altcg_core.config.operations import HomeSettings
from altcg_core.config.serving import ServingSettings
from altcg_core.errors import AltcgError
from altcg_core.publishing.backtests import finished, report_on
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.plans import RunPlan
from altcg_core.publishing.readouts import kept_readouts
from altcg_core.publishing.runs import RefusedError
from altcg_core.runtime.parallel import progress
from altcg_core.stages import report
from altcg_core.stages.cutoff import EmptyWindowError
from altcg_core.stages.extras import require_extras
from altcg_core.stages.input import read_tables, timeline
from altcg_core.store.artifacts import Artifact
from altcg_core.store.disk import explaining_full_disk, require_room, size_of
from altcg_core.store.home import Home
from altcg_dagster.assets.ab_tests import readout_assets
from altcg_dagster.assets.graph import assets_for, build_assets, cutoff_partitions, job, resources
from altcg_dagster.assets.keys import STANDALONE, system_key
from altcg_dagster.assets.sinks import sink_assets
from altcg_dagster.instance import open_instance, process_tag
from altcg_dagster.resources import IO_MANAGER, RunContext
from altcg_dagster.tracking.store import tracking_uri

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}

Tell = Callable[[str], None]


@dataclass(frozen=True)
class RunResult:
    """What a command that judged lists has to show."""

    judged: date
    findings: Artifact
    built: date
    """The cutoff of the newest lists."""
    published: bool = False
    refusal: AltcgError | None = None


def run(plan: RunPlan, cutoff: date | None, tell: Tell, published: Sequence[str] = ()) -> RunResult:
    """With no cutoff: judge the latest one that has a full test window, then build lists at the end of the data.

    A production run publishes them, or just those of the systems in `published`.
    """
    with reading(plan) as tables:
        days, context = timeline(plan.project, tables), RunContext(plan, tables, tell, carries=not cutoff)
        end, judged = days.end.date(), cutoff or days.evaluation_cutoff()
        # Settings that are tried at an earlier cutoff go live with the newest data.
        built = cutoff if cutoff and (plan.publishes_at(cutoff, end) or not plan.replaces_deployment) else end
        if not plan.publishes_at(built, end):
            context.plan = plan = plan.as_experiment()
        if not judged and days.first < days.end:
            tell("The log is too short to hold a training window and a test window, so the lists are not evaluated.")
        if judged and judged != built:
            try:
                materialize(replace(context, is_sampled=not cutoff), judged, judges=True)
                context.judged_before = None if cutoff else judged
            except EmptyWindowError as error:
                if cutoff:
                    raise
                tell(f"The lists are not evaluated. {error}")
                judged = None
        if published:
            context.plan = replace(plan, declaration=plan.declaration.model_copy(update={"systems": published}))
        publishes, refusal = plan.publishes_at(built, end), None
        try:
            materialize(context, built, judges=judged in (None, built), publishes=publishes)
        except RefusedError as error:
            if not error.is_by_gate:
                raise
            refusal = error
        return RunResult(judged or built, findings_of(plan, judged or built), built, publishes and not refusal, refusal)


def refresh(plan: RunPlan, tell: Tell, is_refresh: bool = True) -> date:
    """Builds lists at the end of the data, and publishes them unless the plan is an experiment. Returns that day."""
    with reading(plan, only_recent=True) as tables:
        end = timeline(plan.project, tables).end.date()
        materialize(
            RunContext(plan, tables, tell, carries=True, is_refresh=is_refresh), end, publishes=plan.may_publish
        )
        return end


def backtest(plan: RunPlan, cutoffs: Sequence[date], tell: Tell, parallel: int = 1) -> RunResult:
    """Builds and judges each cutoff, and publishes none. With no cutoffs: the latest that has a full test window."""
    with reading(plan) as tables:
        days = timeline(plan.project, tables)
        cutoffs = cutoffs or [days.evaluation_cutoff() or days.end.date()]
        if done := finished(plan, tables).keys() & set(cutoffs):
            tell(f"{len(done):,} of {len(cutoffs):,} cutoffs are done, and what they read has not changed.")
        left = [cutoff for cutoff in cutoffs if cutoff not in done]
        if (count := min(parallel, len(left))) > 1:
            shared = replace(
                plan, project=plan.project.changed({"threads": max(1, plan.project.settings.threads // count)})
            )
            with ProcessPoolExecutor(count, get_context("spawn")) as pool:
                for notices in pool.map(partial(_judge_elsewhere, shared, tables), left):
                    for notice in notices:
                        tell(notice)
        else:
            for cutoff in left:
                _judge(plan, tables, cutoff, tell)
        records = finished(plan, tables)
        if not (judged := records.keys() & set(cutoffs)):
            raise AltcgError("None of these cutoffs has events before it to learn from.")
        return RunResult(last := max(judged), findings_of(plan, last, records[last].experiment), last)


def deliver(invocation: Invocation, tell: Tell) -> None:
    """Gives every sink the live lists, each in a Dagster run of its own, so that one that is down stops no other."""
    failures = []
    for asset in sink_assets(lambda: invocation, STANDALONE, tell):
        with _instance_for_a_run(invocation.home) as instance:
            try:
                dg.materialize([asset], _QUIET, instance, {IO_MANAGER: dg.InMemoryIOManager()})
                tell(f"Delivered the live lists to the sink {asset.key.path[-1]}.")
            except AltcgError as error:
                failures.append(f"The sink {asset.key.path[-1]} lacks the live lists. {error}")
    if failures:
        raise AltcgError("\n".join([*failures, "Nothing needs building again: `altcg export` repeats the delivery."]))


def read_out(invocation: Invocation, follows_refresh: bool = False) -> list[Readout]:
    """Makes the readout of each A/B test that the settings name."""
    if not (names := invocation.project(undone_too=True).settings.of(ServingSettings).ab_tests):
        return []
    with _instance_for_a_run(invocation.home) as instance:
        assets = readout_assets(lambda: invocation, STANDALONE, follows_refresh)
        dg.materialize(assets, _QUIET, instance, {IO_MANAGER: dg.InMemoryIOManager()})
    return [own for own in kept_readouts(invocation.home) if own.name in names]


def materialize(context: RunContext, cutoff: date, judges: bool = False, publishes: bool = False) -> RunContext:
    """One Dagster run, in this process, recorded in the home's Dagster instance. Returns what its assets shared."""
    plan, run_id = context.plan, str(uuid.uuid4())
    assets = build_assets(plan.project.settings, cutoff_partitions(cutoff, cutoff), plan.systems)
    chosen = assets_for(plan.systems, judges, publishes)
    name = "publish" if publishes else "backtest" if judges else "build"
    if plan.is_trial:
        chosen, name = STANDALONE.select(*(system_key(own, "evaluation") for own in plan.systems)).upstream(), "trial"
    with (
        _instance_for_a_run(plan.project.home) as instance,
        progress(str(cutoff), len(chosen.resolve(assets)), "asset") as bar,
    ):
        own = replace(context, asset_done=bar.update, started=time.time(), _runs={})
        definitions = dg.Definitions(
            assets, jobs=[job(f"altcg_{name}", chosen, "Started by a command.")], resources=resources(own)
        )
        tags = process_tag(run_id) | {"altcg/experiment": plan.experiment}
        try:
            definitions.resolve_job_def(f"altcg_{name}").execute_in_process(
                _QUIET, instance, str(cutoff), run_id=run_id, tags=tags
            )
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except dg.DagsterError:
            if isinstance(own.failure, AltcgError):  # A blocking check failed.
                raise own.failure from None
            raise
        finally:
            if (started := instance.get_run_by_id(run_id)) and not started.is_finished:
                instance.report_run_canceled(started)
    return own


@contextmanager
def _instance_for_a_run(home: Home) -> Iterator[dg.DagsterInstance]:
    """The home's Dagster instance. SIGTERM gets its own handler back afterwards.

    A run leaves it with SIGINT's. A script's background job ignores that, and could not be ended.
    """
    own = signal.getsignal(signal.SIGTERM)
    try:
        with open_instance(home) as instance:
            yield instance
    finally:
        if own is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, own)


@contextmanager
def reading(plan: RunPlan, only_recent: bool = False) -> Iterator[Artifact]:
    """The input. No prune runs inside the block."""
    project = plan.project
    # A mistyped setting, a missing extra or an unusable MLflow is refused before any long work.
    require_extras(project.settings, plan.systems)
    tracking_uri(project)
    with explaining_full_disk(project.home.folder), project.home.store.in_use():
        tables = plan.read_recent() if only_recent else read_tables(project)
        if project.settings.of(HomeSettings).check_disk:
            require_room(project.home.folder, size_of(tables.folder))
        yield tables


def _judge(plan: RunPlan, tables: Artifact, cutoff: date, tell: Tell) -> None:
    tell(f"Building {cutoff}.")
    try:
        materialize(RunContext(plan, tables, tell), cutoff, judges=True)
    except EmptyWindowError as error:
        tell(str(error))


def _judge_elsewhere(plan: RunPlan, tables: Artifact, cutoff: date) -> list[str]:
    notices: list[str] = []
    _judge(plan, tables, cutoff, notices.append)
    return notices


def findings_of(plan: RunPlan, cutoff: date, experiment: str | None = None) -> Artifact:
    """The findings of a backtest. It also puts their report where the user finds it."""
    written = report_on(plan.project, cutoff, experiment or plan.experiment)
    report.copy_to(plan.project.home.folder / report.FILE, written)
    return written.input("findings")
