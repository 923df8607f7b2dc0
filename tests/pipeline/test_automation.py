"""The definitions that Dagster's UI and daemon load: the graph, the jobs, the schedule, the sensor and backfills."""

import os
import signal
import socket
import subprocess
import uuid
from pathlib import Path

import dagster as dg
import mlflow
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest

from altcg_core.publishing.runs import RefusedError
from altcg_core.stages import evaluation
from altcg_core.stages.cutoff import EmptyWindowError
from altcg_dagster.definitions import defs
from altcg_dagster.instance import INSTANCE_YAML, PROCESS, open_instance
from tests.site import LIVE, NEXT, Site, pairs

SETTINGS = ('data = "data"', "windows = { train_days = 20, test_days = 5 }")
EARLY, LATE = "2025-08-01", "2025-09-20"
BACKFILL = {"dagster/backfill": "of-the-ui"}


class Daemon:
    """Loads the definitions once, and ticks when it is told to."""

    def __init__(self, site, instance):
        self.site, self.instance, self.cursor, self.definitions = site, instance, None, defs()

    def schedule(self):
        context = dg.build_schedule_context(self.instance, repository_def=self.definitions.get_repository_def())
        (request,) = self.definitions.resolve_schedule_def("daily_refresh").evaluate_tick(context).run_requests
        return request.tags["dagster/partition"]

    def sensor(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.definitions)
        tick = self.definitions.resolve_sensor_def("filled_test_windows").evaluate_tick(context)
        self.cursor = tick.cursor
        for event in tick.asset_events:
            self.instance.report_runless_asset_event(event)
        return tick

    def launch(self, what, cutoff, tags=None, **config):
        """A job by its name, or a selection of assets. As in Dagster, the run loads the definitions anew."""
        definitions = defs()
        is_job, run_config = isinstance(what, str), {"resources": {"altcg": {"config": config}}}
        job = definitions.resolve_job_def(what) if is_job else definitions.resolve_implicit_global_asset_job_def()
        keys = None if is_job else list(what.resolve(definitions.resolve_asset_graph()))
        run_config["loggers"] = {"console": {"config": {"log_level": "CRITICAL"}}}
        return job.execute_in_process(run_config, self.instance, cutoff, asset_selection=keys, tags=tags)

    def is_stale(self, cutoff):
        graph, loading = self.definitions.resolve_asset_graph(), LoadingContextForTest(self.instance)
        status = CachingStaleStatusResolver(self.instance, graph, loading).get_status
        return status(dg.AssetKey(["as_of", "events"]), cutoff) == StaleStatus.STALE


@pytest.fixture(scope="module")
def deployed(marketplace, tmp_path_factory):
    site = Site(marketplace, tmp_path_factory.mktemp("deployed")).edit(*SETTINGS).write(LIVE)
    site.altcg("refresh", "--system", "ibknn")
    return site


def load(site, monkeypatch, instance=None):
    monkeypatch.setenv("ALTCG_HOME", str(site.home))
    monkeypatch.chdir(site.folder)
    return Daemon(site, instance or dg.DagsterInstance.ephemeral())


@pytest.fixture
def daemon(deployed, tmp_path, monkeypatch):
    return load(deployed.copy(tmp_path), monkeypatch)


def test_a_new_home_shows_a_small_graph_over_the_days_of_its_log(marketplace, tmp_path, monkeypatch):
    site = Site(marketplace, tmp_path).write(LIVE)
    site.config.write_text('data = "data"')
    dg.Definitions.validate_loadable(definitions := load(site, monkeypatch).definitions)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    assert len(specs) < 60 and all(spec.description for spec in specs.values())
    for word in (
        "interaction_graph",
        "ibknn_scores",
        "gnn_embeddings",
        "llm_queries",
        "faiss_index",
        "fused_pool",
        "ranker",
    ):
        assert [key for key in specs if word in key], word
    assert specs["sources/gnn_embeddings"].group_name == "gnn" and specs["systems/best/ranker"].code_version

    days, logged = specs["input/tables"].partitions_def.get_partition_keys(), site.events.timestamp.astype(str).str[:10]
    assert (days[-1], logged.min() < days[0] <= sorted(set(logged))[1]) == (LIVE, True)
    triggers = [*definitions.jobs, *definitions.schedules, *definitions.sensors]
    assert all(trigger.description for trigger in triggers)
    assert (Path(__file__).parents[2] / "dagster.yaml").read_text() == INSTANCE_YAML

    graph = definitions.resolve_asset_graph()
    for name, publishes in (("backtest", False), ("evaluation", False), ("refresh", True)):
        keys = definitions.resolve_job_def(name).asset_layer.executable_asset_keys
        assert {key.path[1] for key in keys if key.path[0] == "systems"} == {"best"}
        assert (dg.AssetKey(["publishing", "live_lists"]) in keys) == publishes
        assert all(graph.get(key).parent_keys <= keys for key in keys)  # Otherwise the Launchpad warns.


@pytest.mark.parametrize(
    "settings",
    [
        {"rules": {"radius": 10}},
        {"rules": {"radius_km": "far"}},
        {"rules": {"radius_km": -1}},
        {"search": {"mode": "fast"}},
    ],
)
def test_a_mistyped_setting_is_refused_before_any_run(daemon, settings):
    with pytest.raises(dg.DagsterError) as refusal:
        dg.validate_run_config(
            daemon.definitions.resolve_job_def("backtest"), {"resources": {"altcg": {"config": {"settings": settings}}}}
        )
    assert next(iter(settings)) in f"{refusal.value} {refusal.value.__cause__}"


def test_runs_with_other_settings_never_mix_or_go_live(daemon):
    site, near = daemon.site, {"rules": {"radius_km": 1}}
    before, client = pairs(site.exported()), mlflow.MlflowClient(f"sqlite:///{site.home / 'mlflow.db'}")
    tried = daemon.launch("backtest", LATE, settings=near)
    usual = daemon.launch(dg.AssetSelection.groups("ibknn") - dg.AssetSelection.key_prefixes("sources"), LATE)
    daemon.launch("refresh", LIVE, settings=near, force=True)
    daemon.launch("refresh", LATE)
    daemon.launch(dg.AssetSelection.groups("publishing"), LIVE)
    assert pairs(site.exported()) == before

    def recall(result):
        plotted = result.asset_materializations_for_node("systems__ibknn__evaluation")[0].metadata["recall@100"].value
        (run,) = client.search_runs(["1"], f"tags.dagster_run_id = '{result.run_id}'")
        assert plotted == round(run.data.metrics["co_session/recall_at_100"], 4)
        return plotted, run.data.params["rules.radius_km"], "radius_km=1.0" in run.info.run_name

    assert recall(tried)[0] < recall(usual)[0]
    assert (recall(tried)[1:], recall(usual)[1:]) == (("1.0", True), ("40.0", False))


def test_an_empty_window_fails_and_says_why(daemon):
    events = daemon.site.events
    daemon.site.write(LIVE, events[~events.timestamp.astype(str).between("2025-07", EARLY)])
    with pytest.raises(EmptyWindowError, match=f"nothing to learn from at {EARLY}"):
        daemon.launch("backtest", EARLY)


def test_the_schedule_follows_the_data_and_only_force_passes_the_gate(daemon):
    site = daemon.site
    assert daemon.schedule() == LIVE
    site.write(NEXT)
    daemon.launch("refresh", daemon.schedule(), BACKFILL)
    assert str(site.live().cutoff) == LIVE
    daemon.launch("refresh", daemon.schedule())
    assert str(site.live().cutoff) == NEXT

    site.write("2025-09-27", site.events[::2])
    with pytest.raises(dg.DagsterError, match="input_is_complete"):
        daemon.launch("refresh", daemon.schedule())
    with pytest.raises(RefusedError, match="input_is_complete"):
        daemon.launch(dg.AssetSelection.groups("publishing"), "2025-09-27")
    daemon.launch(dg.AssetSelection.groups("publishing"), "2025-09-27", force=True)
    assert str(site.live().cutoff) == "2025-09-27"


def test_a_filled_window_is_judged_once_and_a_correction_makes_only_its_cutoffs_stale(deployed, tmp_path, monkeypatch):
    site = deployed.copy(tmp_path)
    daemon, events = load(site, monkeypatch, open_instance(site.project().home)), site.events

    def backfill():
        said = site.altcg("backfill", "--from", EARLY, "--to", LATE, "--every", 50).stderr
        return [line.removeprefix("Building ")[:-1] for line in said.splitlines() if line.startswith("Building")]

    (request,) = daemon.sensor().run_requests
    assert request.partition_key == LATE
    daemon.launch("evaluation", LATE)
    assert backfill() == [EARLY]
    assert "The next cutoff, 2025-09-27, needs it up to 2025-10-02" in daemon.sensor().skip_message

    site.write(NEXT, events.drop(events.index[site.on("2025-07-20")][:1]))
    tick = daemon.sensor()
    assert (tick.run_requests, [event.partition for event in tick.asset_events]) == ([], [EARLY])
    assert (daemon.is_stale(EARLY), daemon.is_stale(LATE)) == (True, False)
    assert not daemon.sensor().asset_events
    assert "stale: events of 2025-07-20" in site.altcg("status").stdout

    before = site.artifacts()
    daemon.launch("backtest", LATE, BACKFILL)
    assert {name.rpartition("-")[0] for name in site.artifacts() - before} <= {"report"}
    assert backfill() == [EARLY]
    assert not daemon.is_stale(EARLY)


def test_no_run_stays_marked_as_running_after_ctrl_c_or_a_kill(deployed, tmp_path, monkeypatch):
    site = deployed.copy(tmp_path)
    with subprocess.Popen(["true"]) as dead:
        run_id = str(uuid.uuid4())
        process = {PROCESS: f"{run_id} {socket.gethostname()} {dead.pid}"}
    with open_instance(site.project().home) as instance:
        instance.add_run(dg.DagsterRun("refresh", run_id, status=dg.DagsterRunStatus.STARTED, tags=process))
        monkeypatch.setattr(evaluation, "averages", lambda _: os.kill(os.getpid(), signal.SIGINT))
        before = signal.signal(signal.SIGTERM, own_handler := lambda *_: None)
        assert "Aborted" in site.altcg("run", "--cutoff", "2025-08-15", ok=False).stderr
        assert signal.signal(signal.SIGTERM, before) is own_handler
        assert all(run.is_finished for run in instance.get_runs())
        assert instance.get_run_by_id(run_id).is_failure
