"""One MLflow run for each system and cutoff."""

import re
import socket
import tempfile
import time
from collections import defaultdict
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from altcg_core.components import sections_behind
from altcg_core.config.project import Project
from altcg_core.config.settings import TrackingSettings, flattened
from altcg_core.ranking.boosts import Boosts
from altcg_core.ranking.training import MODEL_FILE
from altcg_core.rules.hard import Rules
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import digest
from altcg_core.store.home import HAS_USER_VECTORS, in_use, is_model
from altcg_dagster.tables import FINISHED
from altcg_dagster.tracking_store import tracking_store, tracking_uri

if TYPE_CHECKING:
    from mlflow import MlflowClient

_MAX_PARAMETER = 6_000
_FINISHED, _RUNNING = (f"attributes.status = '{status}'" for status in ("FINISHED", "RUNNING"))


class Tracker:
    """A run is written once its outcome is known, so that no crash leaves one marked as running."""

    def __init__(self, project: Project, system: str, cutoff: date, dagster_run: str) -> None:
        self._project, self._system, self._cutoff = project.for_system(system), system, cutoff
        self._settings = project.settings.of(TrackingSettings)
        self._uri = tracking_uri(project)
        link = f"{self._settings.dagster_url}/runs/{dagster_run}"
        self._tags = {
            "system": system,
            "cutoff": str(cutoff),
            "home": digest([socket.gethostname(), project.home.folder]),
            "dagster_run_id": dagster_run,
            "dagster_run_url": link,
            "mlflow.note.content": f"[The Dagster run]({link})",
        }

    def record(self, lists: Artifact, truth: Artifact, metrics: pd.DataFrame | None = None) -> str:
        """Returns the run's id. Unchanged lists and truth keep the run that they have. A refresh has no metrics."""
        from mlflow.entities import Param

        data, summary = truth.input("input"), lists.result.summary
        tags = {"result": self._result(lists, truth), "data_fingerprint": data.settings["fingerprint"]}
        tags["data"] = "simulated" if data.result.summary["simulated"] else "real"
        tags["judged"] = str(truth.result.summary["rows"] > 0).lower()
        judged = _judged(metrics) if metrics is not None else {}
        with tracking_store(self._project) as (client, experiment):
            # A home's runs write in turn, so one that is still open was killed.
            for run in client.search_runs([experiment], f"tags.home = '{self._tags['home']}' and {_RUNNING}"):
                client.set_terminated(run.info.run_id, "KILLED")
            if found := client.search_runs([experiment], f"tags.result = '{tags['result']}' and {_FINISHED}"):
                if missing := [(name, value, 0) for name, value in judged.items() if name not in found[0].data.metrics]:
                    client.log_batch(found[0].info.run_id, _as_metrics(missing))
                return str(found[0].info.run_id)
            judged = judged or {"coverage": summary["with_a_list"] / max(summary["references"], 1)}
            points = [(name, value, 0) for name, value in judged.items()] + _measurements(lists, truth)
            points.append(("cutoff_day", (self._cutoff - date(1970, 1, 1)).days, 0))  # An axis to chart runs along.
            parameters = [Param(name, str(v)[:_MAX_PARAMETER]) for name, v in self._parameters(lists, truth).items()]
            run_id, status = self._create(client, experiment, tags), "FAILED"
            try:
                client.log_batch(run_id, _as_metrics(points), parameters)
                _log_models(client, run_id, lists)
                status = "FINISHED"
            finally:
                client.set_terminated(run_id, status)
            return run_id

    def run_of(self, lists: Artifact, truth: Artifact) -> str | None:
        with tracking_store(self._project) as (client, experiment):
            found = client.search_runs([experiment], f"tags.result = '{self._result(lists, truth)}' and {_FINISHED}")
            return found[0].info.run_id if found else None

    def tags_of(self, run_id: str) -> dict[str, str]:
        with tracking_store(self._project) as (client, _):
            return dict(client.get_run(run_id).data.tags)

    def add(self, run_id: str, metrics: dict[str, float], tags: dict[str, str], files: list[Path]) -> None:
        from mlflow.entities import RunTag

        points = _as_metrics([(name, value, 0) for name, value in metrics.items()])
        with tracking_store(self._project) as (client, _):
            for file in files:
                client.log_artifact(run_id, str(file))
            client.log_batch(run_id, points, tags=[RunTag(name, value) for name, value in tags.items()])

    def address(self, run_id: str) -> str:
        server = re.sub(r"//.*@", "//", self._uri) if self._uri.startswith("http") else self._settings.mlflow_url
        with tracking_store(self._project) as (_, experiment):
            return f"{server.rstrip('/')}/#/experiments/{experiment}/runs/{run_id}"

    def record_failure(self, asset: str) -> None:
        own = f"tags.dagster_run_id = '{self._tags['dagster_run_id']}' and tags.system = '{self._system}'"
        with tracking_store(self._project) as (client, experiment):
            if not client.search_runs([experiment], own):
                client.set_terminated(self._create(client, experiment, {"failed_asset": asset}), "FAILED")

    def _result(self, lists: Artifact, truth: Artifact) -> str:
        return digest([self._system, lists.name, truth.name])

    def _create(self, client: "MlflowClient", experiment: str, tags: dict[str, str]) -> str:
        run = client.create_run(experiment, tags=self._tags | tags, run_name=f"{self._system} {self._cutoff}")
        return str(run.info.run_id)

    def _parameters(self, lists: Artifact, truth: Artifact) -> dict[str, Any]:
        settings = self._project.settings
        system, events = settings.systems[self._system], lists.input("graph").input("events").settings
        chosen = settings.identity([Rules, Boosts, *sections_behind(settings.components(self._system))])
        chosen["rules"]["max_per_host"] = settings.of(Rules).max_per_host
        chosen["system"] = {"name": self._system} | system.model_dump(mode="json", exclude={"set"})
        chosen["ranker"] = settings.rankers[system.ranker].identity() if system.ranker else {}
        return flattened(
            chosen | {"cutoff": self._cutoff, "train_from": events["start"], "test_until": truth.settings["end"]}
        )


def _as_metrics(points: list[tuple[str, float, int]]) -> list[Any]:
    from mlflow.entities import Metric

    now = int(time.time() * 1000)
    return [Metric(name.replace("@", "_at_"), float(value), now, step) for name, value, step in points]


def _judged(metrics: pd.DataFrame) -> dict[str, float]:
    """The finished lists' metrics have the same names in every system, so that runs compare side by side."""
    rows = metrics.itertuples(index=False)
    return {"/".join(p for p in parts if p != FINISHED).replace("@", "_at_"): value for *parts, value in rows}


def _measurements(lists: Artifact, truth: Artifact) -> list[tuple[str, float, int]]:
    points = []
    seconds: dict[str, float] = defaultdict(float)
    for artifact in lists.lineage(truth.lineage()).values():
        seconds[artifact.kind] += artifact.seconds
        seconds["total"] += artifact.seconds
    for artifact in _of_present_fold(lists):
        facts = {name: [fact] for name, fact in artifact.result.summary.items() if isinstance(fact, int | float)}
        for name, curve in (facts | artifact.result.curves).items():
            name = f"assets/{artifact.kind}/{name}"
            points += [(name, float(value), step) for step, value in enumerate(curve)]
    return points + [(f"seconds/{kind}", value, 0) for kind, value in seconds.items()]


def _of_present_fold(lists: Artifact) -> list[Artifact]:
    return [artifact for artifact in in_use(lists).values() if "graph" in artifact.inputs or is_model(artifact.kind)]


def _log_models(client: "MlflowClient", run_id: str, lists: Artifact) -> None:
    for artifact in _of_present_fold(lists):
        for file in artifact.path.glob("model.*"):
            if file.name == MODEL_FILE:
                _log_ranker(client, run_id, file)
            elif artifact.kind != HAS_USER_VECTORS:
                client.log_artifact(run_id, str(file), artifact.kind)


def _log_ranker(client: "MlflowClient", run_id: str, model: Path) -> None:
    import lightgbm
    import mlflow.lightgbm

    with tempfile.TemporaryDirectory() as folder:
        requirements = [f"lightgbm=={lightgbm.__version__}"]
        mlflow.lightgbm.save_model(lightgbm.Booster(model_file=model), folder, pip_requirements=requirements)
        client.log_artifacts(run_id, folder, "ranker")
