"""From findings to the one-file report, with the trend over the other cutoffs of the same data."""

import shutil
import time
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from altcg_core.config.project import Project
from altcg_core.errors import AltcgError
from altcg_core.evaluation.findings import stacked
from altcg_core.evaluation.report import ReportSubject, render
from altcg_core.stages.study import tables_of
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.atomic import read_all, replacing, write_json

FILE = "report.html"


def remember(project: Project, cutoff: date, found: Artifact, conversion: Artifact | None) -> None:
    entry = {"cutoff": cutoff, "findings": found.name, "conversion": conversion and conversion.name}
    entry |= {"data": project.settings.data, "judged": found.result.summary["judged"], "at": time.time()}
    write_json(project.home.folder / "findings" / f"{cutoff}.json", entry)


def report(project: Project, cutoff: date | None = None) -> Artifact:
    """With no cutoff: the last one that was judged, or else the last one built."""
    entries = sorted(read_all(project.home.folder.glob("findings/*.json")), key=lambda entry: entry["at"])
    if cutoff is None and entries:
        entries = [entry for entry in entries if entry["data"] == entries[-1]["data"]]
    matches = [entry for entry in entries if cutoff is None or entry["cutoff"] == str(cutoff)]
    if not matches:
        held = ", ".join(sorted(entry["cutoff"] for entry in entries)) or "none yet"
        raise AltcgError(f"There is nothing to report for that cutoff. `altcg run` builds one; the home holds {held}.")
    chosen, store = max(reversed(matches), key=lambda entry: entry["judged"] > 0), project.home.store
    judged = sorted((e for e in entries if e["data"] == chosen["data"] and e["judged"]), key=lambda e: e["cutoff"])
    inputs = {entry["cutoff"]: whole for entry in judged if (whole := store.find(entry["findings"]))}
    found, conversion = store.get(chosen["findings"]), chosen["conversion"] and store.get(chosen["conversion"])

    def write(folder: Path) -> BuildResult:
        tables = tables_of(found)
        tables["trend"] = stacked(
            ({"cutoff": day}, pd.read_parquet(a.path / "overall.parquet")) for day, a in inputs.items()
        )
        tables["conversion"] = pd.DataFrame(conversion.result.preview if conversion else [])
        (folder / FILE).write_text(render(_subject(found, chosen["cutoff"]), tables), "utf-8")
        return BuildResult({"cutoff": chosen["cutoff"], "cutoffs_in_trend": len(inputs)})

    return store.build(
        "report", {}, inputs | {"findings": found} | ({"conversion": conversion} if conversion else {}), write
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
