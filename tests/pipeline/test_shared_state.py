"""The recipe of docs/how-to/scale-out.md, with a real PostgreSQL and a real MLflow server."""

import os
import re
import sys
from pathlib import Path

import mlflow
import psycopg2
import pytest

from altcg_core.errors import AltcgError
from altcg_core.publishing.invocation import Invocation
from altcg_core.runtime.processes import free_port, local_server
from altcg_core.store.home import Home
from altcg_dagster import runs
from altcg_dagster.instance import dagster_home
from altcg_dagster.tracking.store import tracking_store
from tests.builders import altcg
from tests.servers import postgres  # noqa: F401
from tests.serving_world import live_of

RECIPE = (Path(__file__).parents[2] / "docs/how-to/scale-out.md").read_text().partition("## Share ")[2]


def test_the_recipe_moves_dagster_to_postgres_and_mlflow_to_a_server(postgres, marketplace, tmp_path, monkeypatch):  # noqa: F811
    server, storage, exports = re.findall(r"```\w+\n(.*?)```", RECIPE, re.DOTALL)
    path = os.pathsep.join([str(postgres.programs), str(Path(sys.executable).parent), os.environ["PATH"]])
    for name, value in (postgres.environment | {"PATH": path}).items():
        monkeypatch.setenv(name, value)
    home, port = tmp_path / "home", free_port()
    monkeypatch.setenv("PORT", str(port))
    monkeypatch.chdir(tmp_path)
    start = ["bash", "-ec", server.replace("mlflow server", "exec mlflow server")]
    with local_server("MLflow", start, port, tmp_path / "mlflow.log", dict(os.environ)):
        with (dagster_home(Home(home)) / "dagster.yaml").open("a") as file:
            file.write(storage)
        for name, value in re.findall(r'export (\w+)="(.*)"', exports):
            monkeypatch.setenv(name, os.path.expandvars(value))
        command = ["run", marketplace, "--system", "ibknn", "--cutoff", "2025-09-01"]
        altcg(*command, home=home)

        client = mlflow.MlflowClient(*[os.environ["MLFLOW_TRACKING_URI"]] * 2)
        version = client.get_model_version_by_alias("altcg-ibknn", "live")
        assert version.tags["publication"] == live_of(home, "ibknn").publication
        assert list((tmp_path / "mlflow-files").rglob("report.html"))
    with psycopg2.connect(dbname="altcg_dagster") as db, db.cursor() as cursor:
        cursor.execute("SELECT status FROM runs")
        assert cursor.fetchall() == [("SUCCESS",)]
    assert not [*home.rglob("*.db")]


def test_databricks_is_refused_before_any_work(marketplace, tmp_path, monkeypatch):
    for name, uri in (("MLFLOW_TRACKING_URI", "databricks://profile"), ("MLFLOW_REGISTRY_URI", "databricks-uc")):
        with monkeypatch.context() as patch:
            patch.setenv(name, uri)
            with pytest.raises(AltcgError, match="no aliases"):
                runs.run(Invocation.of(tmp_path, None, {"data": str(marketplace)}).plan(), None, print)
    assert not list(tmp_path.rglob("input-*"))


def test_a_registry_that_the_environment_names_is_used(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", registry := (tmp_path / "registry").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    (tmp_path / "home").mkdir()
    with tracking_store(Invocation.of(tmp_path / "home").project()) as (client, _):
        client.create_registered_model("elsewhere")
    assert [model.name for model in mlflow.MlflowClient(registry, registry).search_registered_models()] == ["elsewhere"]
