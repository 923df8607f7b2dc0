"""Adds what a study found to the MLflow runs of its systems."""

import re
import tempfile
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from altcg_core.config.project import Project
from altcg_core.stages.evaluation import PER_LISTING
from altcg_core.stages.study import tables_of
from altcg_core.stages.views import load_catalog
from altcg_core.store.artifacts import Artifact
from altcg_dagster.tracking import Tracker

_CHARTED = ("recall@10", "recall@100", "recall@300", "ndcg@10")


def record_findings(project: Project, cutoff: date, dagster_run: str, found: Artifact, report: Path) -> str:
    """Returns the report's address. It is stored once, with the leading system's run, and the others link to it."""
    tables, truth, leader = tables_of(found), found.input("truth"), found.result.summary["leader"]
    ids, address = load_catalog(truth.input("catalog").path).ids, ""
    for system in sorted(found.settings["systems"], key=lambda name: name != leader):
        judged, tracker = found.input(f"of {system}"), Tracker(project, system, cutoff, dagster_run)
        run_id = tracker.run_of(judged.input("lists"), truth)
        if run_id is None:  # Its lists were built, but the run that tracks them was not.
            continue
        address = address or f"{tracker.address(run_id)}/artifacts/{report.name}"
        tags = {"reference": found.settings["reference"], "report": report.parent.name, "report_url": address}
        if tracker.tags_of(run_id).get("report") != tags["report"]:
            with tempfile.TemporaryDirectory() as folder:
                table, file = pq.read_table(judged.path / PER_LISTING), Path(folder) / PER_LISTING
                pq.write_table(
                    table.set_column(0, "listing_id", ids.take(table["reference"])),
                    file,
                    use_dictionary=False,
                    write_statistics=False,
                )
                files = [file, report] if system == leader else [file]
                tracker.add(run_id, _metrics(tables, system, found.settings["truth"]), tags, files)
    return address


def _metrics(tables: dict[str, pd.DataFrame], system: str, truth: str) -> dict[str, float]:
    def own(name: str) -> list:
        table = tables[name]
        return [] if table.empty else list(table[(table.system == system) & table.metric.isin(_CHARTED)].itertuples())

    metrics: dict[str, float] = {}
    for row in own("overall"):
        bounds = ("low", "high", "difference", "difference_low", "difference_high")
        metrics |= {f"intervals/{row.truth}/{row.metric}/{name}": getattr(row, name) for name in bounds}
    for row in own("segments"):
        segment = re.sub(r"[^A-Za-z0-9-]+", "_", row.segment.replace("+", "_or_more"))[:80]
        prefix = f"segments/{truth}/{row.kind}/{segment}"
        metrics |= {f"{prefix}/{row.metric}": row.value, f"{prefix}/judged": row.judged}
    exposure = (
        tables["exposure"].set_index("system").filter(["catalog_coverage", "novelty", "long_tail_exposure", "gini"])
    )
    return metrics | exposure.loc[system].dropna().add_prefix("exposure/").to_dict()
