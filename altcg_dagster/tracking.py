"""One MLflow run for each system and cutoff."""

import os
import re
import tempfile
import time
from collections import defaultdict
from datetime import date
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from filelock import FileLock

from altcg_core.boosts import Boosts
from altcg_core.components import sections_behind
from altcg_core.errors import AltcgError
from altcg_core.project import Project
from altcg_core.ranking.training import MODEL_FILE
from altcg_core.rules import Rules
from altcg_core.settings import TrackingSettings, flattened
from altcg_core.store.artifacts import Artifact, digest
from altcg_dagster.tables import FINISHED

if TYPE_CHECKING:
    from mlflow import MlflowClient

_MAX_PARAMETER = 6_000


def tracking_uri(project: Project) -> str:
    chosen = project.settings.of(TrackingSettings).uri or os.environ.get("MLFLOW_TRACKING_URI")
    return chosen or local_uri(project)


def local_uri(project: Project) -> str:
    return f"sqlite:///{project.home.folder / 'mlflow.db'}"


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
            "dagster_run_id": dagster_run,
            "dagster_run_url": link,
            "mlflow.note.content": f"[The Dagster run]({link})",
        }

    def record(self, lists: Artifact, truth: Artifact, metrics: pd.DataFrame) -> str:
        """Returns the run's id. Unchanged lists and truth keep the run that they have."""
        from mlflow.entities import Param

        if run_id := self.run_of(lists, truth):
            return run_id
        client, data = self._open()[0], truth.input("input")
        tags = {
            "result": digest([self._system, lists.name, truth.name]),
            "data_fingerprint": data.settings["fingerprint"],
        }
        tags["data"] = "simulated" if data.result.summary["simulated"] else "real"
        tags["judged"] = str(truth.result.summary["rows"] > 0).lower()
        run_id, status = self._create(tags), "FAILED"
        try:
            points = _measurements(metrics, lists, lists.lineage(truth.lineage()))
            points.append(("cutoff_day", (self._cutoff - date(1970, 1, 1)).days, 0))  # An axis to chart runs along.
            parameters = [Param(name, str(v)[:_MAX_PARAMETER]) for name, v in self._parameters(lists, truth).items()]
            client.log_batch(run_id, _as_metrics(points), parameters)
            _log_models(client, run_id, lists)
            status = "FINISHED"
        finally:
            client.set_terminated(run_id, status)
        return run_id

    def run_of(self, lists: Artifact, truth: Artifact) -> str | None:
        result = digest([self._system, lists.name, truth.name])
        return self._find(f"tags.result = '{result}' and attributes.status = 'FINISHED'")

    def tags_of(self, run_id: str) -> dict[str, str]:
        return dict(self._open()[0].get_run(run_id).data.tags)

    def add(self, run_id: str, metrics: dict[str, float], tags: dict[str, str], files: list[Path]) -> None:
        from mlflow.entities import RunTag

        client = self._open()[0]
        for file in files:
            client.log_artifact(run_id, str(file))
        points = _as_metrics([(name, value, 0) for name, value in metrics.items()])
        client.log_batch(run_id, points, tags=[RunTag(name, value) for name, value in tags.items()])

    def address(self, run_id: str) -> str:
        server = re.sub(r"//.*@", "//", self._uri) if self._uri.startswith("http") else self._settings.mlflow_url
        return f"{server.rstrip('/')}/#/experiments/{self._open()[1]}/runs/{run_id}"

    def record_failure(self, asset: str) -> None:
        if not self._find(f"tags.dagster_run_id = '{self._tags['dagster_run_id']}' and tags.system = '{self._system}'"):
            self._open()[0].set_terminated(self._create({"failed_asset": asset}), "FAILED")

    def _open(self) -> tuple["MlflowClient", str]:
        artifacts = self._project.home.folder / "mlflow-artifacts"
        own_store = not self._uri.startswith(("http", "databricks"))
        # Two runs that set up one new SQLite file at once would both try to make its tables.
        with FileLock(self._project.home.folder / "mlflow.lock"):
            return _experiment(self._uri, self._settings.experiment, artifacts.as_uri() if own_store else None)

    def _find(self, condition: str) -> str | None:
        client, experiment = self._open()
        runs = client.search_runs([experiment], condition, max_results=1)
        return runs[0].info.run_id if runs else None

    def _create(self, tags: dict[str, str]) -> str:
        client, experiment = self._open()
        return str(
            client.create_run(experiment, tags=self._tags | tags, run_name=f"{self._system} {self._cutoff}").info.run_id
        )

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


@cache
def _experiment(uri: str, name: str, artifacts: str | None) -> tuple["MlflowClient", str]:
    import logging

    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    try:
        client = MlflowClient(uri)
        found = client.get_experiment_by_name(name)
        return client, found.experiment_id if found else client.create_experiment(name, artifacts)
    except MlflowException as error:
        raise AltcgError(
            f"Cannot use the MLflow tracking store ({error.error_code}). Check `tracking.uri`. "
            "The lists are stored, and the same command will finish the job."
        ) from error


def _as_metrics(points: list[tuple[str, float, int]]) -> list[Any]:
    from mlflow.entities import Metric

    now = int(time.time() * 1000)
    return [Metric(name.replace("@", "_at_"), float(value), now, step) for name, value, step in points]


def _measurements(metrics: pd.DataFrame, lists: Artifact, lineage: dict[str, Artifact]) -> list[tuple[str, float, int]]:
    """The finished lists' metrics have the same names in every system, so that runs compare side by side."""
    points = []
    for stage, truth, metric, value in metrics.itertuples(index=False):
        name = "/".join(part for part in (stage, truth, metric) if part != FINISHED)
        points.append((name, value, 0))
    seconds: dict[str, float] = defaultdict(float)
    for artifact in lineage.values():
        seconds[artifact.kind] += artifact.seconds
        seconds["total"] += artifact.seconds
    for artifact in _of_present_fold(lists):
        facts = {name: [fact] for name, fact in artifact.result.summary.items() if isinstance(fact, int | float)}
        for name, curve in (facts | artifact.result.curves).items():
            name = f"assets/{artifact.kind}/{name}"
            points += [(name, float(value), step) for step, value in enumerate(curve)]
    return points + [(f"seconds/{kind}", value, 0) for kind, value in seconds.items()]


def _of_present_fold(lists: Artifact) -> list[Artifact]:
    made = [a for a in lists.lineage().values() if a.inputs.get("graph") == lists.inputs["graph"]]
    return made + ([lists.input("ranker")] if "ranker" in lists.inputs else [])


def _log_models(client: "MlflowClient", run_id: str, lists: Artifact) -> None:
    for artifact in _of_present_fold(lists):
        for file in artifact.path.glob("model.*"):
            if file.name == MODEL_FILE:
                _log_ranker(client, run_id, file)
            else:
                client.log_artifact(run_id, str(file), artifact.kind)


def _log_ranker(client: "MlflowClient", run_id: str, model: Path) -> None:
    import lightgbm
    import mlflow.lightgbm

    with tempfile.TemporaryDirectory() as folder:
        requirements = [f"lightgbm=={lightgbm.__version__}"]
        mlflow.lightgbm.save_model(lightgbm.Booster(model_file=model), folder, pip_requirements=requirements)
        client.log_artifacts(run_id, folder, "ranker")
