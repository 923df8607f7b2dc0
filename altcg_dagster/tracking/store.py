"""Reaching MLflow's store."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any

from altcg_core.config.operations import TrackingSettings
from altcg_core.config.project import Project
from altcg_core.data.reading.connections.urls import resolved_url
from altcg_core.errors import AltcgError
from altcg_core.store.atomic import digest, warn_once
from altcg_core.store.locks import locked
from altcg_dagster.tracking.home_database import HomeDatabase

if TYPE_CHECKING:
    from mlflow import MlflowClient

_OPENS_ON_ITS_RUNS = {"mlflow.experimentKind": "custom_model_development"}
_PATIENCE = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
"""MLflow's own defaults wait four minutes for a server that is down."""


class TrackingError(AltcgError):
    """MLflow failed. The library's own message is left out, since it may quote a password."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"Cannot use the MLflow tracking store ({cause}). Check `tracking.uri`, and that its server is up. "
            "What was computed is stored, and the same command will finish the job."
        )


def tracking_uri(project: Project) -> str:
    chosen = project.settings.of(TrackingSettings).uri or os.environ.get("MLFLOW_TRACKING_URI")
    return resolved_url(chosen) if chosen else HomeDatabase(project.home).uri


def is_server(uri: str) -> bool:
    """Whether MLflow is a server of its own, rather than a database that altcg opens."""
    return uri.startswith(("http", "databricks"))


def runs_address(project: Project, experiment_id: str) -> str:
    """Where a browser finds the experiment's runs."""
    uri = tracking_uri(project)
    scheme, _, rest = (uri if uri.startswith("http") else project.settings.of(TrackingSettings).mlflow_url).partition(
        "//"
    )
    return f"{scheme}//{rest.rpartition('@')[2].rstrip('/')}/#/experiments/{experiment_id}/runs"


@contextmanager
def tracking_store(project: Project, own: HomeDatabase | None = None) -> Iterator[tuple["MlflowClient", str]]:
    """The client and the experiment's id. A home's runs take turns, so that none repeats what another is writing."""
    from mlflow.exceptions import MlflowException
    from requests import RequestException

    home, uri, name = project.home.folder, tracking_uri(project), project.settings.of(TrackingSettings).experiment
    own = own or HomeDatabase(project.home)
    try:
        with (
            locked(home / "mlflow.lock"),
            _quiet_and_impatient(),
            own.changing(_client) if uri == own.uri else nullcontext(),
        ):
            found = (client := _client(uri)).get_experiment_by_name(name)
            if found and found.lifecycle_stage == "deleted":  # MLflow keeps its name taken.
                client.restore_experiment(found.experiment_id)
                warn_once(f"The MLflow experiment {name!r} was deleted, and is restored to hold the new runs.")
            artifacts = None if is_server(uri) else (home / "mlflow-artifacts").as_uri()
            yield (
                client,
                found.experiment_id if found else client.create_experiment(name, artifacts, _OPENS_ON_ITS_RUNS),
            )
    except (MlflowException, RequestException) as error:
        raise TrackingError(getattr(error, "error_code", type(error).__name__)) from error


def write_once(
    project: Project, subject: Any, state: Any, write: Callable[["MlflowClient", str], Any], outdates: Any = None
) -> Any:
    """The result of `write`, which brings something in MLflow into a state.

    MLflow is not even imported if the home's own database is known to hold that state already. `outdates` is another
    subject, whose state is no longer known after this write.
    """
    own, name = HomeDatabase(project.home), project.settings.of(TrackingSettings).experiment
    subject, outdates = digest([name, subject]), digest([name, outdates])
    if tracking_uri(project) == own.uri and (known := own.notes().get(subject)) and known["state"] == digest(state):
        return known["result"]
    with tracking_store(project, own) as (client, experiment):
        result = write(client, experiment)
        own.note(outdates, None)
        own.note(subject, {"state": digest(state), "result": result})
        return result


@contextmanager
def _quiet_and_impatient() -> Iterator[None]:
    """Sets MLflow up for altcg's calls alone, since the process may be a notebook's or another project's."""
    logger, unset = logging.getLogger("mlflow"), _PATIENCE.keys() - os.environ.keys()
    level = logger.level
    logger.setLevel(logging.CRITICAL)  # What fails is raised too.
    os.environ.update({name: _PATIENCE[name] for name in unset})
    try:
        yield
    finally:
        logger.setLevel(level)
        for name in unset:
            os.environ.pop(name, None)


@cache
def _client(uri: str) -> "MlflowClient":
    from mlflow import MlflowClient

    if uri.startswith(("postgresql", "mysql", "mssql")):
        from sqlalchemy import create_engine, exc, pool

        try:  # MLflow itself would try again for minutes.
            create_engine(uri, poolclass=pool.NullPool).connect().close()
        except exc.SQLAlchemyError as error:
            raise TrackingError(type(error).__name__) from error
    return MlflowClient(uri, uri)
