"""Reaching MLflow's store. It imports little, so that an unchanged run can ask a server quickly."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from filelock import FileLock

from altcg_core.errors import AltcgError

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from altcg_core.config.project import Project

LOCAL_FILE, URI_VARIABLE = "mlflow.db", "MLFLOW_TRACKING_URI"


class TrackingError(AltcgError):
    def __init__(self, cause: str) -> None:
        """The library's own message may quote the address, and so a password."""
        super().__init__(
            f"Cannot use the MLflow tracking store ({cause}). Check `tracking.uri`, and that its server is up. "
            "What was computed is stored, and the same command will finish the job."
        )


def tracking_uri(project: "Project") -> str:
    from altcg_core.config.settings import TrackingSettings

    chosen = project.settings.of(TrackingSettings).uri or os.environ.get(URI_VARIABLE)
    return chosen or f"sqlite:///{project.home.folder / LOCAL_FILE}"


def is_server(uri: str) -> bool:
    return uri.startswith(("http", "databricks"))


@contextmanager
def tracking_store(project: "Project") -> Iterator[tuple["MlflowClient", str]]:
    """The client and the experiment's id. A home's runs take turns, so that none repeats what another is writing."""
    from altcg_core.config.settings import TrackingSettings

    home, uri, name = project.home.folder, tracking_uri(project), project.settings.of(TrackingSettings).experiment
    with FileLock(home / "mlflow.lock"), client_of(uri) as client:
        found = client.get_experiment_by_name(name)
        artifacts = None if is_server(uri) else (home / "mlflow-artifacts").as_uri()
        yield client, found.experiment_id if found else client.create_experiment(name, artifacts)


@contextmanager
def client_of(uri: str) -> Iterator["MlflowClient"]:
    from mlflow.exceptions import MlflowException
    from requests import RequestException

    try:
        yield _client(uri)
    except (MlflowException, RequestException) as error:
        raise TrackingError(getattr(error, "error_code", type(error).__name__)) from error


@cache
def _client(uri: str) -> "MlflowClient":
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.CRITICAL)  # What fails is raised too.
    if uri.startswith(("postgresql", "mysql", "mssql")):
        from sqlalchemy import create_engine, exc, pool

        try:  # MLflow itself would try again for minutes.
            create_engine(uri, poolclass=pool.NullPool).connect().close()
        except exc.SQLAlchemyError as error:
            raise TrackingError(type(error).__name__) from error
    return MlflowClient(uri, uri)
