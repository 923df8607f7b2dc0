"""The assets that compare a run's systems with each other."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from altcg_core.publishing.backtests import record_backtest
from altcg_core.stages import report, study
from altcg_core.store.artifacts import Artifact
from altcg_dagster.assets.factory import AssetFactory, Call, system_key
from altcg_dagster.assets.reranking import RECALL_CONVERSION
from altcg_dagster.tags import CARRIED
from altcg_dagster.tracking_study import record_findings

FINDINGS, REPORT = dg.AssetKey(["study", "findings"]), dg.AssetKey(["study", "report"])


def add_study(factory: AssetFactory, systems: Sequence[str]) -> None:
    """Call it last, since the report takes in the recall-conversion study where there is one."""
    roles = {name: f"lists_{number}" for number, name in enumerate(systems)}

    def compare(call: Call) -> Artifact:
        if not (built := {name: call.inputs[roles[name]] for name in call.built(systems)}):
            raise dg.Failure("The study compares the systems whose lists the run builds. Select some too.")
        return study.study(call.project, built, call.inputs["truth"])

    def write(call: Call) -> dict[str, Any]:
        found, conversion = call.inputs["findings"], call.inputs.get("conversion")
        report.remember(call.project, call.cutoff, found, conversion)
        file = report.report(call.project, call.cutoff).path / report.FILE
        address = record_findings(call.project, call.cutoff, call.dagster.run.run_id, found, file)
        record_backtest(call.project, call.cutoff, found, conversion, carried=CARRIED in call.tags)
        return {"file": dg.MetadataValue.path(file), "report": dg.MetadataValue.url(address)}

    inputs = {"truth": dg.AssetKey(["present", "truth"])} | {role: system_key(n, "lists") for n, role in roles.items()}
    description, judged = (
        "Every comparison between the systems, with intervals.",
        [system_key(name, "evaluation") for name in systems],
    )
    factory.add(FINDINGS, description, inputs, compare, optional=roles.values(), deps=judged, kinds={"pandas"})
    factory.add(
        REPORT,
        "The report, as one HTML file, which also goes to MLflow.",
        {"findings": FINDINGS} | ({"conversion": RECALL_CONVERSION} if RECALL_CONVERSION in factory.assets else {}),
        write,
        optional=["conversion"],
        deps=[system_key(name, "mlflow_run") for name in systems],
        kinds={"plotly", "mlflow"},
    )
