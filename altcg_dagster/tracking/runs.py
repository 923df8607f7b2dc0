"""One MLflow run for each system and cutoff."""

import socket
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from altcg_core.config.edits import edits_between, in_words
from altcg_core.config.likes import ancestry
from altcg_core.config.operations import TrackingSettings
from altcg_core.config.project import Project
from altcg_core.config.settings import Settings, flattened
from altcg_core.config.systems import PRESETS
from altcg_core.publishing.backtests import report_on
from altcg_core.publishing.identities import list_settings
from altcg_core.publishing.runs import CutoffRun
from altcg_core.stages import report
from altcg_core.stages.evaluation import FINISHED
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import digest
from altcg_dagster.tracking import files, metrics
from altcg_dagster.tracking.store import runs_address, tracking_store, write_once

if TYPE_CHECKING:
    from mlflow import MlflowClient

_PLAINEST_SYSTEM = "nearest"
LONGEST_PARAMETER, _LONGEST_CHANGE, _CHANGES_IN_A_NAME = 6_000, 40, 3


class Tracker:
    """Writes a system's run in one go, once its outcome is known, so that no crash leaves one marked as running."""

    def __init__(self, run: CutoffRun, system: str, dagster_run: str, started: float) -> None:
        self._run, self._system, self._project, self._started = run, system, run.project, started
        self._settings = list_settings(run.project.settings, system)
        self._tags = data_tags(run.project, run.tables) | {
            "system": system,
            "cutoff": str(run.cutoff),
            "experiment": run.plan.experiment,
            "dagster_run_id": dagster_run,
            "dagster_run_url": f"{run.project.settings.of(TrackingSettings).dagster_url}/runs/{dagster_run}",
        }

    def record(self, judged: bool = False, findings: Artifact | None = None) -> tuple[str, str]:
        """Returns the run's id and address. Results that have a run already keep it."""
        lists, reranker = self._run.stages.lists(self._system), self._run.reranker(self._system)
        stages = self._run.stages.metrics(self._system) if judged else {}
        tags = {"lists": digest([self._system, lists.name, reranker and reranker.name, self._settings])}
        tags |= {"metrics": stages[FINISHED].name} if judged else {}
        tags |= {"findings": findings.name} if findings else {}

        def write(client: "MlflowClient", experiment: str) -> list[str]:
            # A home's runs write in turn, so one that is still open was killed.
            for run_id in find_runs(client, experiment, {"home": self._tags["home"]}, "RUNNING"):
                client.set_terminated(run_id, "KILLED")
            if not (found := find_runs(client, experiment, tags, "FINISHED")):
                found, status = [self._create(client, experiment, tags)], "FAILED"
                try:
                    self._log(client, experiment, found[0], stages, findings)
                    status = "FINISHED"
                finally:
                    client.set_terminated(found[0], status)
            return [experiment, found[0]]

        experiment, run_id = write_once(self._project, tags, "FINISHED", write)
        return run_id, f"{runs_address(self._project, experiment)}/{run_id}"

    def record_failure(self, asset: str) -> None:
        own = {name: self._tags[name] for name in ("dagster_run_id", "system")}
        with tracking_store(self._project) as (client, experiment):
            if not find_runs(client, experiment, own):
                client.set_terminated(self._create(client, experiment, own | {"failed_asset": asset}), "FAILED")

    def _create(self, client: "MlflowClient", experiment: str, tags: dict[str, str]) -> str:
        """The name says which settings are not the defaults, and ends in a hash that tells the rest apart."""
        changes = self._changes()
        brief = [change.split("=")[0].rpartition(".")[2] + change[change.index("=") :] for change in changes]
        words = [self._system, *(word[:_LONGEST_CHANGE] for word in brief[:_CHANGES_IN_A_NAME]), str(self._run.cutoff)]
        note = [
            f"The lists of {self._system} at {self._run.cutoff}, from {self._tags['data']} data, "
            f"in the experiment {self._tags['experiment']}. [The Dagster run]({self._tags['dagster_run_url']})",
            *(
                ["Settings that are not the defaults:", "\n".join(f"    {change[:200]}" for change in changes)]
                if changes
                else []
            ),
        ]
        tags = self._tags | tags | {"mlflow.note.content": "\n\n".join(note)[:LONGEST_PARAMETER]}
        name = f"{' '.join(words)} #{digest(tags | {'dagster_run_id': 0})[:4]}"
        return str(client.create_run(experiment, int(self._started * 1_000), tags, name).info.run_id)

    def _changes(self) -> list[str]:
        """What an experiment changes in the deployment comes first."""
        first = ancestry(self._run.project.settings.given.get("systems", {}), self._system, "systems")[0]
        defaults = list_settings(Settings(), first if first in PRESETS else _PLAINEST_SYSTEM)
        changes = in_words(edits_between(defaults, self._settings))
        tried = {change.split("=")[0].rpartition(".")[2] for change in self._run.plan.changes}
        return sorted(changes, key=lambda change: change.split("=")[0].rpartition(".")[2] not in tried)

    def _log(
        self,
        client: "MlflowClient",
        experiment: str,
        run_id: str,
        stages: dict[str, Artifact],
        findings: Artifact | None,
    ) -> None:
        from mlflow.entities import Metric, Param, RunTag

        lists, reranker = self._run.stages.lists(self._system), self._run.reranker(self._system)
        summary, events = lists.result.summary, lists.input("graph").input("events").settings
        curves = metrics.of_lists(stages) or {"coverage": [summary["with_a_list"] / max(summary["references"], 1)]}
        curves |= (metrics.of_findings(findings, self._system) if findings else {}) | metrics.of_work(lists, reranker)
        truth = stages[FINISHED].input("truth") if stages else None
        chosen: dict[str, Any] = {
            "cutoff": self._run.cutoff,
            "train_from": events["start"],
            "system.name": self._system,
        }
        chosen |= {"test_until": truth.settings["end"]} if truth else {}
        chosen |= flattened(self._settings | {"input": self._project.settings.given.get("input", {})})
        tags = {"judged": str(bool(truth and truth.result.summary["rows"])).lower()}
        with tempfile.TemporaryDirectory() as scratch:
            files.save_models(folder := Path(scratch), lists, reranker)
            if findings:
                files.save_per_listing(folder, stages[FINISHED])
                tags |= self._report(client, experiment, run_id, findings, folder)
            client.log_artifacts(run_id, scratch)
        now = int(time.time() * 1_000)
        client.log_batch(
            run_id,
            [
                Metric(n.replace("@", "_at_"), float(v), now, step)
                for n, curve in curves.items()
                for step, v in enumerate(curve)
            ],
            [Param(name, str(value)[:LONGEST_PARAMETER]) for name, value in chosen.items()],
            [RunTag(name, value) for name, value in tags.items()],
        )

    def _report(
        self, client: "MlflowClient", experiment: str, run_id: str, findings: Artifact, folder: Path
    ) -> dict[str, str]:
        """The report is large, so the first run of a comparison holds it, and the others link to it."""
        holder = next(
            iter(find_runs(client, experiment, {"findings": findings.name, "holds_report": "true"}, "FINISHED")), run_id
        )
        if holder == run_id:
            report.copy_to(folder / report.FILE, report_on(self._project, self._run.cutoff, self._run.plan.experiment))
        address = f"{runs_address(self._project, experiment)}/{holder}/artifacts/{report.FILE}"
        return {
            "reference": findings.settings["reference"],
            "report_url": address,
            "holds_report": str(holder == run_id).lower(),
        }


def data_tags(project: Project, tables: Artifact) -> dict[str, str]:
    """The tags that say which data and which home a run is from."""
    return {
        "data": "simulated" if tables.result.summary["simulated"] else "real",
        "data_fingerprint": tables.settings["fingerprint"],
        "home": digest([socket.gethostname(), project.home.folder]),
    }


def find_runs(client: "MlflowClient", experiment: str, tags: dict[str, str], status: str | None = None) -> list[str]:
    conditions = [f"tags.{name} = '{value}'" for name, value in tags.items()] + [
        f"attributes.status = '{status}'"
    ] * bool(status)
    return [run.info.run_id for run in client.search_runs([experiment], " and ".join(conditions))]
