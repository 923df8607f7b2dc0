"""The user's files, as the first assets of every partition."""

from datetime import date

import dagster as dg

from altcg_core.config.project import Project
from altcg_core.publishing.backtests import finished
from altcg_core.publishing.versions import version_of
from altcg_core.stages.input import read_tables, report_of, timeline
from altcg_core.store.artifacts import Artifact
from altcg_dagster.assets.factory import AssetFactory, Call
from altcg_dagster.demo_data import with_demo_data
from altcg_dagster.tables import InputSummary, input_summary
from altcg_dagster.tags import BACKFILL

INPUT, INPUT_SUMMARY = dg.AssetKey(["input", "tables"]), dg.AssetKey(["input", "summary"])


def add_input(factory: AssetFactory) -> None:
    def read(call: Call) -> Artifact:
        project = call.project if call.project.settings.data else with_demo_data(call.project, call.tell)
        tables = call.altcg.data or read_tables(project)
        for notice in timeline(project, tables).notices(call.cutoff):
            call.tell(notice)
        if BACKFILL in call.tags and (done := finished(project, tables, call.built(factory.systems), [call.cutoff])):
            # What this cutoff reads is unchanged, and with the tables that it had, every later step is found stored.
            return project.home.store.find(done[call.cutoff].input) or tables
        return tables

    factory.add(
        INPUT,
        "The user's files, checked and typed.",
        {},
        read,
        version=lambda call, tables: data_version(call.project, tables, call.cutoff),
        kinds={"duckdb", "parquet"},
    )
    factory.add(
        INPUT_SUMMARY,
        "What was read from each table.",
        {"tables": INPUT},
        lambda call: input_summary(report_of(call.inputs["tables"])),
        dagster_type=InputSummary,
        kinds={"pandas"},
    )


def data_version(project: Project, tables: Artifact, cutoff: date) -> str:
    """Of just the days that the partition reads, so that Dagster takes no other for stale."""
    return version_of(project, tables, project.settings.systems, cutoff, judged=True).name
