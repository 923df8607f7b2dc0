"""The code location that `dagster dev` and `altcg ui` load."""

import json
import os
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import dagster as dg

from altcg_core.config.settings import read_assignments
from altcg_core.errors import AltcgError
from altcg_core.publishing.plans import Invocation, RunPlan
from altcg_core.publishing.records import records_of
from altcg_core.stages.input import read_tables, timeline
from altcg_core.store.home import DEFAULT_HOME
from altcg_dagster.assets.graph import build_assets, cutoff_partitions, resources
from altcg_dagster.automation.triggers import triggers
from altcg_dagster.demo_data import with_demo_data
from altcg_dagster.resources import launched_run

_TO_TRY_FIRST = ("ibknn", "hybrid", "union")
"""The papers' systems that the graph offers until something real is live."""


def invoke() -> Invocation:
    """The options that `altcg ui` passes on in the environment. With no data folder, the data is simulated."""
    config, changes = os.environ.get("ALTCG_CONFIG"), read_assignments(json.loads(os.environ.get("ALTCG_SET", "[]")))
    invocation = Invocation.of(
        Path(os.environ.get("ALTCG_HOME", DEFAULT_HOME)), Path(config) if config else None, changes
    )
    return invocation if invocation.project().has_data else with_demo_data(invocation)


@dg.definitions
def defs() -> dg.Definitions:
    plan = invoke().plan()
    settings, partitions = plan.project.settings, cutoff_partitions(*_cutoffs_of_log(plan))
    tried = [
        record.system for record in records_of(plan.project.home) if record.declaration.data == plan.declaration.data
    ]
    is_new = not plan.base or plan.base.is_demo
    others = [*(_TO_TRY_FIRST if is_new else plan.base.lists if plan.base else ()), *settings.given.get("systems", ())]
    others = [name for name in [*others, *([] if is_new and plan.base else tried)] if name in settings.systems]
    pipeline = dg.Definitions(
        assets=build_assets(settings, partitions, plan.systems, others),
        resources=resources(launched_run(invoke, list(dict.fromkeys([*plan.systems, *others])))),
        executor=dg.in_process_executor,
    )
    return dg.Definitions.merge(pipeline, triggers(invoke, plan.systems, partitions))


def _cutoffs_of_log(plan: RunPlan) -> tuple[date, date]:
    """The first and the last cutoff that have events before them. Faulty input leaves those of earlier runs."""
    try:
        days = timeline(plan.project, read_tables(plan.project))
        return min(days.first + timedelta(days=1), days.end).date(), days.end.date()
    except AltcgError:  # A run says what is wrong.
        known = [record.cutoff for record in records_of(plan.project.home)] or [datetime.now(UTC).date()]
        return min(known), max(known)
