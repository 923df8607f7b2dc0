"""The assets that all systems share: the input, the world as of the cutoff, and what happened next."""

from altcg_core.publishing.runs import CutoffRun
from altcg_core.publishing.versions import version_of
from altcg_core.stages import folds
from altcg_core.stages.input import read_tables, report_of, timeline
from altcg_core.stages.truth import build_truth
from altcg_dagster.assets.factory import AssetFactory, AssetReport, preview
from altcg_dagster.assets.keys import CATALOG, EVENTS, GRAPH, INPUT_SUMMARY, TABLES, TRUTH
from altcg_dagster.resources import RunContext
from altcg_dagster.tables import InputSummary, input_summary


def add_data(factory: AssetFactory) -> None:
    add = factory.add
    add(TABLES, "The user's tables, checked and typed.", [], _tables, [read_tables], kinds={"duckdb", "parquet"})
    add(
        INPUT_SUMMARY, "What was read from each table.", [TABLES], _summary, dagster_type=InputSummary, kinds={"pandas"}
    )
    about = "The listings as of the cutoff."
    add(CATALOG, about, [TABLES], lambda run, _: run.stages.catalog(0), [folds.catalog], kinds={"parquet"})
    about = "The events of the training window, which ends at the cutoff."
    add(EVENTS, about, [TABLES, CATALOG], lambda run, _: run.stages.events(0), [folds.events], kinds={"parquet"})
    about = "The interaction graph: listings linked to the users and sessions that touched them."
    add(GRAPH, about, [EVENTS], lambda run, _: run.stages.graph(0), [folds.graph], kinds={"parquet"})
    about = "What travellers did after the cutoff. It judges the lists."
    add(
        TRUTH,
        about,
        [TABLES, CATALOG],
        lambda run, _: run.stages.truth(0),
        [build_truth],
        kinds={"parquet"},
        group_name="outcomes",
    )


def _tables(run: CutoffRun, _altcg: RunContext) -> AssetReport:
    report = report_of(run.tables)
    for notice in [report.in_brief(), *report.notices, *timeline(run.project, run.tables).notices(run.cutoff)]:
        run.tell(notice)
    # The version covers just the days that the partition reads, so that Dagster takes no other for stale.
    return AssetReport(
        run.tables, version=version_of(run.project, run.tables, run.plan.systems, run.cutoff, judged=True).name
    )


def _summary(run: CutoffRun, _altcg: RunContext) -> AssetReport:
    table = input_summary(report_of(run.tables))
    return AssetReport(table=table, metadata={"preview": preview(table.to_dict("records"))})
