"""A search in MLflow: one parent run, and a child run for each trial."""

import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from altcg_core.config.edits import Edits
from altcg_core.config.project import Project
from altcg_core.publishing.backtests import backtest_identity
from altcg_core.publishing.plans import RunPlan
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import digest
from altcg_core.tuning.confirmation import Confirmation
from altcg_core.tuning.search import Trial
from altcg_core.tuning.space import SearchSpace
from altcg_core.tuning.windows import TuningWindows
from altcg_dagster.tracking.runs import LONGEST_PARAMETER, data_tags, find_runs
from altcg_dagster.tracking.store import TrackingError, tracking_store

if TYPE_CHECKING:
    from mlflow import MlflowClient

_PARENT = "mlflow.parentRunId"


class TuningTracker:
    """Writes each trial as it ends. A search that is repeated, or given a larger budget, keeps its runs."""

    def __init__(
        self, project: Project, tables: Artifact, system: str, metric: str, space: SearchSpace, windows: TuningWindows
    ) -> None:
        self._project, self._metric = project, metric
        self._params = asdict(windows) | {"search": ", ".join(map(str, windows.search)), "metric": metric}
        self._params |= {f"space.{'.'.join(key)}": values for key, values in space.items()}
        self._tags = data_tags(project, tables) | {"system": system}
        self._identity = {"search": digest([self._tags, self._params, backtest_identity(project.settings, [system])])}

    def __enter__(self) -> "TuningTracker":
        with tracking_store(self._project) as (client, experiment):
            if not (found := find_runs(client, experiment, self._identity)):
                name = f"tune {self._tags['system']} {self._params['confirmation']} #{self._identity['search'][:4]}"
                found = [client.create_run(experiment, None, self._tags | self._identity, name).info.run_id]
                _log(client, found[0], {}, self._params)
            self._parent = found[0]
        return self

    def __exit__(self, kind: type[BaseException] | None, *_details: object) -> None:
        if kind is not TrackingError:
            status = "FINISHED" if not kind else "FAILED" if issubclass(kind, Exception) else "KILLED"
            with tracking_store(self._project) as (client, _):
                client.set_terminated(self._parent, status)

    def record(self, trial: Trial) -> None:
        own, name = {_PARENT: self._parent, "trial": str(trial.number)}, f"search/{self._metric}"
        scores = {f"{name}/{cutoff}": score for cutoff, score in trial.scores.items()}
        with tracking_store(self._project) as (client, experiment):
            client.update_run(self._parent, "RUNNING")  # Any run of the home takes an open one for killed.
            if find_runs(client, experiment, {f"`{_PARENT}`": self._parent, "trial": own["trial"]}):
                return
            tags = self._tags | own | ({"mlflow.note.content": trial.cut_short} if trial.cut_short else {})
            title = f"trial {trial.number}" if trial.number else "present settings"
            run_id = client.create_run(experiment, int(1_000 * trial.started), tags, title).info.run_id
            _log(client, run_id, scores | ({} if trial.cut_short else {name: trial.score}), _dotted(trial.values))
            client.set_terminated(run_id, "KILLED" if trial.cut_short else "FINISHED")

    def conclude(self, winner: Trial, confirmation: Confirmation, experiment: RunPlan) -> None:
        """Tags, and not parameters, since a larger budget may find another winner."""
        figures = asdict(confirmation)
        tags = {"verdict": figures.pop("verdict"), "winner": winner.number, "experiment": experiment.experiment}
        with tracking_store(self._project) as (client, _):
            metrics = {f"confirmation/{name}": value for name, value in figures.items()}
            _log(client, self._parent, metrics | {f"search/{self._metric}": winner.score}, {})
            for name, value in tags.items():
                client.set_tag(self._parent, name, value)


def _dotted(values: Edits) -> dict[str, Any]:
    return {".".join(key): value for key, value in values.items()}


def _log(client: "MlflowClient", run_id: str, metrics: Mapping[str, float], params: Mapping[str, Any]) -> None:
    from mlflow.entities import Metric, Param

    now = int(time.time() * 1_000)
    client.log_batch(
        run_id,
        [Metric(name.replace("@", "_at_"), float(value), now, 0) for name, value in metrics.items()],
        [Param(name, str(value)[:LONGEST_PARAMETER]) for name, value in params.items()],
    )
