"""The short cuts around Dagster's event log and MLflow's database change nothing that either shows."""

import sqlite3
import threading
from contextlib import closing

import dagster as dg
import mlflow
import pytest

from altcg_core.publishing.invocation import Invocation
from altcg_core.store.home import Home
from altcg_dagster.event_log import OpenEventLog
from altcg_dagster.instance import dagster_home, open_instance
from altcg_dagster.tracking import home_database
from altcg_dagster.tracking.store import tracking_store, tracking_uri, write_once


def test_dagsters_own_reader_follows_a_run_while_it_is_written(tmp_path):
    home, run, seen = Home(tmp_path), dg.DagsterRun("build"), threading.Event()
    with open_instance(home) as writer, dg.DagsterInstance.from_config(str(dagster_home(home))) as ui:
        assert isinstance(writer.event_log_storage, OpenEventLog) and not isinstance(ui.event_log_storage, OpenEventLog)
        writer.report_engine_event("first", writer.add_run(run))
        ui.watch_event_logs(run.run_id, None, lambda event, _: event.message == "second" and seen.set())
        writer.report_engine_event("second", run)
        assert seen.wait(30)
        assert [event.message for event in ui.all_logs(run.run_id)] == ["first", "second"]


@pytest.fixture
def project(tmp_path):
    return Invocation.of(tmp_path).project()


def test_a_write_is_repeated_only_if_it_may_be_needed(project):
    written = []

    def write(subject, state, **options):
        def create(client, experiment):
            written.append(subject)
            return client.create_run(experiment).info.run_id

        return write_once(project, subject, state, create, **options)

    first = write("a", 1)
    write("b", 1)
    assert (write("a", 1), written) == (first, ["a", "b"])
    assert len({first, write("a", 2), write("a", 1)}) == 3

    written.clear()
    write("c", 1, outdates="b")
    write("a", 1), write("b", 1)
    mlflow.MlflowClient(tracking_uri(project)).delete_run(first)
    write("a", 1)
    assert written == ["c", "b", "a"]


def test_a_copy_of_the_empty_database_is_as_mlflow_would_make_it(tmp_path, monkeypatch):
    monkeypatch.setattr(home_database, "user_cache_path", lambda name: tmp_path / name)
    found = []
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        with tracking_store(Invocation.of(tmp_path / name).project()) as (client, experiment):
            assert not client.search_runs([experiment])
            client.create_run(experiment)
            assert client.get_experiment(experiment).artifact_location.startswith((tmp_path / name).as_uri())
        with closing(sqlite3.connect(tmp_path / name / "mlflow.db")) as database:
            tables = database.execute("SELECT name, sql FROM sqlite_master").fetchall()
            rows = {t: database.execute(f"SELECT count(*) FROM {t}").fetchall() for t, s in tables if "TABLE" in str(s)}
            found.append((tables, rows))
    assert found[0] == found[1] and list((tmp_path / "altcg").glob("mlflow-*.db"))
