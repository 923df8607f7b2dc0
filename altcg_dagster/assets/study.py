"""The assets that compare a run's systems with each other, and with what is live."""

from collections.abc import Sequence

import dagster as dg

from altcg_core.publishing.backtests import report_on
from altcg_core.publishing.runs import CutoffRun
from altcg_core.stages import report, study
from altcg_dagster.assets.factory import AssetFactory, AssetReport
from altcg_dagster.assets.keys import FINDINGS, REPORT, system_key
from altcg_dagster.resources import RunContext


def add_study(factory: AssetFactory, systems: Sequence[str]) -> None:
    """`systems` are those that the jobs hold. A run that selects others compares those instead."""
    about, judged = (
        "Every comparison between the run's systems, with intervals.",
        [system_key(n, "evaluation") for n in systems],
    )
    factory.add(FINDINGS, about, judged, lambda run, _: run.findings, [study.study], priority=-1, kinds={"pandas"})
    factory.add(
        REPORT, "The report, as one HTML file.", [FINDINGS], _report, [report.report], priority=-1, kinds={"plotly"}
    )


def _report(run: CutoffRun, _altcg: RunContext) -> AssetReport:
    written = run.findings and report_on(run.project, run.cutoff, run.plan.experiment)
    return AssetReport(written, metadata={"file": dg.MetadataValue.path(written.path / report.FILE)})
