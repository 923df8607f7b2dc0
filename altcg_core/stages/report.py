"""From findings to the one-file report."""

import shutil
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from altcg_core.ab_tests.readout import Readout
from altcg_core.config.project import Project
from altcg_core.evaluation.findings import stacked
from altcg_core.evaluation.report import ReportSubject, render
from altcg_core.stages.study import tables_of
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.atomic import replacing

FILE = "report.html"


def report(
    project: Project,
    cutoff: date,
    found: Artifact,
    conversion: Artifact | None,
    trend: Mapping[str, Artifact],
    readouts: Sequence[Readout] = (),
) -> Artifact:
    """The report of some findings. `trend` holds the findings of each cutoff to chart."""

    def write(folder: Path) -> BuildResult:
        tables = tables_of(found)
        tables["trend"] = stacked(
            ({"cutoff": day}, pd.read_parquet(a.path / "overall.parquet")) for day, a in trend.items()
        )
        tables["conversion"] = pd.DataFrame(conversion.result.preview if conversion else [])
        (folder / FILE).write_text(render(_subject(found, str(cutoff)), tables, readouts), "utf-8")
        return BuildResult({"cutoff": str(cutoff), "cutoffs_in_trend": len(trend)})

    inputs = {**trend, "findings": found} | ({"conversion": conversion} if conversion else {})
    return project.home.store.build(
        "report", {"readouts": [own.model_dump(mode="json") for own in readouts]}, inputs, write
    )


def copy_to(file: Path, written: Artifact) -> None:
    with replacing(file) as unfinished:
        shutil.copyfile(written.path / FILE, unfinished)


def _subject(found: Artifact, cutoff: str) -> ReportSubject:
    truth, lineage = found.input("truth"), found.lineage()
    graph = found.input(f"of {found.result.summary['leader']}").input("lists").input("graph")
    facts: dict[str, Any] = {name: found.settings[name] for name in ("systems", "reference", "truth", "k")}
    return ReportSubject(
        **facts,
        leader=found.result.summary["leader"],
        cutoff=cutoff,
        train_from=graph.input("events").settings["start"][:10],
        test_until=truth.settings["end"][:10],
        listings=truth.input("catalog").result.summary["rows"],
        train_events=graph.input("events").result.summary["rows"],
        test_events=truth.result.summary["events"],
        simulated=truth.input("input").result.summary["simulated"],
        notices=list(dict.fromkeys(notice for artifact in lineage.values() for notice in artifact.result.notices)),
    )
