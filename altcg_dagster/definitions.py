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
from altcg_core.publishing.records import records_of
from altcg_core.stages.extras import lacking_extras
from altcg_core.stages.input import read_tables, timeline
from altcg_core.store.home import DEFAULT_HOME
from altcg_dagster.assets.graph import cutoff_partitions
from altcg_dagster.assets.keys import STANDALONE
from altcg_dagster.demo_data import with_demo_data
from altcg_dagster.marketplace import definitions_of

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
    to_try = () if plan.base and not plan.base.is_demo else _TO_TRY_FIRST
    offered = [system for system in to_try if not lacking_extras(plan.project.settings, system)]
    marketplace = definitions_of(invoke, plan, STANDALONE, cutoff_partitions(*_cutoffs_of_log(plan)), offered)
    return dg.Definitions.merge(marketplace, dg.Definitions(executor=dg.in_process_executor))


def _cutoffs_of_log(plan: RunPlan) -> tuple[date, date]:
    """The first and the last cutoff that have events before them.

    Every run loads the definitions, so a remote log is read for this only until a run has recorded where it starts.
    """
    records = filter(plan.has_data_of, records_of(plan.project.home))
    first = min((record.log_start for record in records if record.log_start), default=None)
    last = today = datetime.now(UTC).date()
    if first and plan.project.settings.of(InputSettings).events.is_remote:
        last = today + timedelta(days=1)
    else:
        with suppress(AltcgError):  # A run says what is wrong.
            days = timeline(plan.project, read_tables(plan.project))
            first, last = days.first.date(), days.end.date()
    return min((first or today) + timedelta(days=1), last), last
