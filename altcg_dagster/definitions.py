"""The code location that `dagster dev` and `altcg ui` load."""

import json
import os
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import dagster as dg

from altcg_core.config.settings import read_assignments
from altcg_core.data.reading import InputSettings
from altcg_core.errors import AltcgError
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.plans import RunPlan
from altcg_core.publishing.records import ListsRecord, records_of
from altcg_core.stages.input import read_tables, timeline
from altcg_core.store.home import DEFAULT_HOME
from altcg_dagster.assets.graph import build_assets, cutoff_partitions, resources
from altcg_dagster.assets.sinks import sink_assets
from altcg_dagster.automation.sinks import sink_triggers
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
    settings, base = plan.project.settings, plan.base
    records = [record for record in records_of(plan.project.home) if plan.has_data_of(record)]
    tried = [] if base and base.is_demo else [record.system for record in records]
    in_use = [*(base.lists if base and not base.is_demo else _TO_TRY_FIRST), *tried]
    named = dict.fromkeys([*plan.systems, *in_use, *settings.given.get("systems", ())])
    systems = [name for name in named if name in settings.systems]
    partitions = cutoff_partitions(*_cutoffs_of_log(plan, records))
    pipeline = dg.Definitions(
        assets=[*build_assets(settings, partitions, plan.systems, systems), *sink_assets(invoke)],
        resources=resources(launched_run(invoke, systems)),
        executor=dg.in_process_executor,
    )
    automation = triggers(invoke, plan.systems, partitions), sink_triggers(invoke, list(settings.sinks))
    return dg.Definitions.merge(pipeline, *automation)


def _cutoffs_of_log(plan: RunPlan, records: list[ListsRecord]) -> tuple[date, date]:
    """The first and the last cutoff that have events before them.

    Every run loads the definitions, so a remote log is read for this only until a run has recorded where it starts.
    """
    first = min((record.log_start for record in records if record.log_start), default=None)
    last = today = datetime.now(UTC).date()
    if first and plan.project.settings.of(InputSettings).events.is_remote:
        last = today + timedelta(days=1)
    else:
        with suppress(AltcgError):  # A run says what is wrong.
            days = timeline(plan.project, read_tables(plan.project))
            first, last = days.first.date(), days.end.date()
    return min((first or today) + timedelta(days=1), last), last
