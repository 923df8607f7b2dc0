"""The schedule, the sensor, backfills and interrupted runs."""

import os
import signal
import socket
import subprocess
import uuid

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.errors import DagsterAssetCheckFailedError
from dagster._core.loader import LoadingContextForTest

from altcg_core.errors import AltcgError
from altcg_core.stages import evaluation
from altcg_dagster import tags
from altcg_dagster.assets import build_definitions
from altcg_dagster.automation import automated
from altcg_dagster.instance import open_instance
from altcg_dagster.resources import Context
from tests.builders import altcg
from tests.exports import Export

SETTINGS = ("windows.train_days=20", "windows.test_days=5", "refresh.systems=['ibknn']")
OPTIONS = [part for assignment in SETTINGS for part in ("--set", assignment)]
EARLY, LATE = "2025-08-01", "2025-09-20"


class Daemon:
    """Loads the definitions once, and ticks when it is told to."""

    def __init__(self, export, instance):
        self.export, self.instance, self.cursor = export, instance, None
        project = export.project(*SETTINGS)
        assets = build_definitions(Context(project), ["ibknn", "nearest"], export.events.timestamp.min().date())
        self.definitions = automated(assets, lambda: export.project(*SETTINGS))

    def schedule(self):
        context = dg.build_schedule_context(self.instance, repository_def=self.definitions.get_repository_def())
        return self.definitions.resolve_schedule_def("daily_refresh").evaluate_tick(context).run_requests

    def sensor(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.definitions)
        tick = self.definitions.resolve_sensor_def("filled_test_windows").evaluate_tick(context)
        self.cursor = tick.cursor
        for event in tick.asset_events:
            self.instance.report_runless_asset_event(event)
        return tick

    def launch(self, job, request, force=False, **more_tags):
        return self.definitions.resolve_job_def(job).execute_in_process(
            {
                "loggers": {"console": {"config": {"log_level": "ERROR"}}},
                "resources": {"altcg": {"config": {"force": force}}},
            },
            self.instance,
            request.partition_key,
            asset_selection=request.asset_selection,
            tags=request.tags | more_tags,
        )

    def is_stale(self, cutoff):
        graph, loading = self.definitions.resolve_asset_graph(), LoadingContextForTest(self.instance)
        status = CachingStaleStatusResolver(self.instance, graph, loading).get_status
        return status(dg.AssetKey(["present", "events"]), cutoff) == StaleStatus.STALE


@pytest.fixture(scope="module")
def daemon(marketplace, tmp_path_factory):
    export = Export(marketplace, tmp_path_factory.mktemp("daemon")).write("2025-09-24")
    with open_instance(export.project().home) as instance:
        yield Daemon(export, instance)


def test_the_schedule_follows_the_data_and_only_force_passes_the_gate(daemon):
    assert daemon.schedule()[0].partition_key == "2025-09-24"
    daemon.export.write("2025-09-25")
    (request,) = daemon.schedule()
    assert not {"history_1", "study", "nearest"} & {name for key in request.asset_selection for name in key.path}
    daemon.launch("refresh", request, **{tags.BACKFILL: "of-the-ui"})
    assert not daemon.export.live()
    daemon.launch("refresh", request)
    assert str(daemon.export.live().cutoff) == "2025-09-25"

    daemon.export.write("2025-09-26", daemon.export.events[::2])
    (request,) = daemon.schedule()
    with pytest.raises(DagsterAssetCheckFailedError, match="input_is_complete"):
        daemon.launch("refresh", request)
    alone = request.with_replaced_attrs(asset_selection=[dg.AssetKey(["systems", "ibknn", "published"])])
    with pytest.raises(AltcgError, match="input_is_complete"):
        daemon.launch("refresh", alone)
    daemon.launch("refresh", alone, force=True)
    assert str(daemon.export.live().cutoff) == "2025-09-26"


def test_a_filled_window_is_judged_once_and_a_correction_makes_only_its_cutoffs_stale(daemon):
    export, events = daemon.export.write("2025-09-25"), daemon.export.events

    def backfill():
        dates = ["--from", EARLY, "--to", LATE, "--every", 50, "--system", "ibknn"]
        said = altcg("backfill", export.data, *dates, *OPTIONS, home=export.home).stderr
        return [line.removeprefix("Building ")[:-1] for line in said.splitlines() if line.startswith("Building")]

    (request,) = daemon.sensor().run_requests
    assert request.partition_key == LATE
    daemon.launch("evaluation", request)
    assert backfill() == [EARLY]

    export.write("2025-09-26", events.drop(events.index[export.on("2025-07-20")][:1]))
    tick = daemon.sensor()
    assert (tick.run_requests, [event.partition for event in tick.asset_events]) == ([], [EARLY])
    assert (daemon.is_stale(EARLY), daemon.is_stale(LATE)) == (True, False)
    assert not daemon.sensor().asset_events
    assert "stale: events of 2025-07-20" in altcg("status", home=export.home).stdout

    before = export.artifacts()
    daemon.launch("backtest", request, **{tags.BACKFILL: "of-the-ui"})
    assert {name.rpartition("-")[0] for name in export.artifacts() - before} <= {"report"}
    assert backfill() == [EARLY]
    assert not daemon.is_stale(EARLY)


def test_no_run_stays_marked_as_running_after_ctrl_c_or_a_kill(daemon, monkeypatch):
    with subprocess.Popen(["true"]) as dead:
        run_id = str(uuid.uuid4())
        process = {tags.PROCESS: f"{run_id} {socket.gethostname()} {dead.pid}"}
    daemon.instance.add_run(dg.DagsterRun("refresh", run_id, status=dg.DagsterRunStatus.STARTED, tags=process))
    monkeypatch.setattr(evaluation, "averages", lambda _: os.kill(os.getpid(), signal.SIGINT))
    command = ["run", daemon.export.data, "--system", "ibknn", "--cutoff", "2025-08-15"]
    assert "Aborted" in altcg(*command, home=daemon.export.home, ok=False).stderr
    assert all(run.is_finished for run in daemon.instance.get_runs())
    assert daemon.instance.get_run_by_id(run_id).is_failure
