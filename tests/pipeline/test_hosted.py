"""altcg inside another Dagster project. `examples/host_project` runs two marketplaces from end to end."""

import os

import dagster as dg
import mlflow
import pandas as pd
import pytest

from altcg_core.api import open_home
from altcg_core.errors import AltcgError
from altcg_core.publishing.invocation import Invocation
from altcg_dagster import build_definitions
from tests.builders import altcg
from tests.site import LIVE, NEXT, Site

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
SETTINGS = {"refresh": {"systems": ["ibknn"], "enabled": True}, "windows": {"train_days": 20, "test_days": 5}}


class Host:
    """A project whose asset `coast/export` writes the input, under the prefix that altcg gets too."""

    def __init__(self, site):
        self.site, self.instance, self.cursor = site, dg.DagsterInstance.ephemeral(), None
        self.until, self.is_sound = LIVE, True

    def load(self, settings=SETTINGS):
        check = dg.AssetCheckSpec("sound", asset=["coast", "export"], blocking=True)

        @dg.asset(key_prefix="coast", check_specs=[check])
        def export():
            self.site.write(self.until)
            return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=self.is_sound)])

        @dg.asset(key_prefix="coast", ins={"lists": dg.AssetIn(["coast", "publishing", "live_lists"])})
        def evaluation(lists: pd.DataFrame):
            return len(lists)

        jobs = [
            dg.define_asset_job("refresh", [export]),
            dg.define_asset_job("all", dg.AssetSelection.all()),
        ]
        own = {"io_manager": dg.InMemoryIOManager(), "llm": "theirs", "altcg": "theirs"}
        self.defs = dg.Definitions.merge(
            dg.Definitions([export, evaluation], jobs=jobs, resources=own, executor=dg.multiprocess_executor),
            build_definitions("coast", home=self.site.home, data=self.site.data, deps=[export], settings=settings),
        )
        return self

    def launch(self, job, **options):
        return self.defs.resolve_job_def(job).execute_in_process(QUIET, self.instance, **options)

    def tick(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs)
        tick = self.defs.resolve_sensor_def("coast_new_input").evaluate_tick(context)
        self.cursor = tick.cursor
        return "refresh" if tick.run_requests else tick.skip_message


@pytest.fixture
def host(marketplace, tmp_path, monkeypatch):
    """The folder has an `altcg.toml`, which is no marketplace's."""
    monkeypatch.chdir(tmp_path)
    return Host(Site(marketplace, tmp_path).edit("rules.radius_km = 0.001")).load()


def test_two_marketplaces_claim_only_names_with_their_prefix_and_read_nothing(host, tmp_path):
    host.site.write(LIVE)
    days = dg.AssetSpec("clicks", partitions_def=dg.DailyPartitionsDefinition("2025-01-01"))
    settings = SETTINGS | {"sinks": {"site": {"url": f"sqlite:///{tmp_path}/site.db"}}}
    other = build_definitions("eu/city", home="city", data=host.site.data, deps=[days], settings=settings)
    dg.Definitions.validate_loadable(both := dg.Definitions.merge(host.defs, other, dg.Definitions([days])))

    names = [*other.resources, *(part.name for part in [*other.jobs, *other.schedules, *other.sensors])]
    assert len(names) == 12 and all(name.startswith("eu_city_") for name in names) and not other.executor
    assert all(asset.key.has_prefix(["eu", "city"]) for asset in other.assets)
    assert both.resolve_asset_graph().get(dg.AssetKey(["eu", "city", "input", "tables"])).parent_keys == {days.key}
    for name in ("coast_refresh", "coast_backtest"):
        job = both.resolve_job_def(name)
        assert job.executor_def.name == "in_process"
        assert all(len(key.path) > 2 and key.path[0] == "coast" for key in job.asset_layer.executable_asset_keys)
    assert "coast/systems/ibknn/lists:rules_hold" in {
        key.to_user_string() for key in job.asset_layer.asset_graph.asset_check_keys
    }
    assert both.resolve_job_def("refresh").executor_def.name == "multiprocess"
    assert not host.site.home.exists() and not (tmp_path / "city").exists()


def test_new_input_is_published_once_it_is_whole_and_sound(host):
    environment = dict(os.environ)
    assert "not been materialized yet" in host.tick()
    whole = host.launch("all")
    assert whole.output_for_node("coast__evaluation") == len(open_home(host.site.home).lists()) > 1_000
    assert (str(host.site.live().cutoff), "also went on" in host.tick()) == (LIVE, True)
    judged, built = (
        whole.asset_materializations_for_node(f"coast__systems__ibknn__{name}")[0].metadata
        for name in ("evaluation", "lists")
    )
    assert (judged["cutoff"].value, built["cutoff"].value, judged["recall@100"].value > 0) == ("2025-09-20", LIVE, True)
    assert not [name for name in os.environ.keys() - environment if name.startswith("MLFLOW_HTTP")]
    assert "altcg/process" not in host.instance.get_run_by_id(whole.run_id).tags

    waiting = host.instance.create_run_for_job(host.defs.resolve_job_def("refresh"))
    host.instance.report_runless_asset_event(dg.AssetMaterialization(["coast", "export"]))
    assert "A run is materializing coast/export" in host.tick()
    host.instance.report_run_canceled(waiting)
    host.until, host.is_sound = NEXT, False
    host.launch("refresh", raise_on_error=False)
    assert "coast/export:sound has failed" in host.tick()
    host.is_sound = True
    host.launch("refresh")
    assert host.tick() == "refresh" and "since the last refresh" in host.tick()

    # A change of the settings in the code is an edit of the deployment, and commands on the home agree.
    host.load(SETTINGS | {"systems": {"ibknn": {"k": 20}}}).launch("coast_refresh")
    assert (str(host.site.live().cutoff), open_home(host.site.home).lists()["rank"].max()) == (NEXT, 20)
    assert "radius_km" not in altcg("status", home=host.site.home).stdout
    assert Invocation.of(host.site.home).project().settings.given.get("rules", {}).get("radius_km") is None
    altcg("rollback", home=host.site.home)
    registry = mlflow.MlflowClient(*[f"sqlite:///{host.site.home / 'mlflow.db'}"] * 2)
    assert registry.get_model_version_by_alias("altcg-coast-ibknn", "live").tags["cutoff"] == LIVE


def test_the_sensor_names_its_cutoff_and_a_backtest_publishes_nothing(host):
    context = dg.build_sensor_context(host.instance, definitions=host.defs)
    sensor = host.defs.resolve_sensor_def("coast_filled_test_windows")
    assert "not been materialized yet" in sensor.evaluate_tick(context).skip_message
    host.launch("refresh")
    (request,) = sensor.evaluate_tick(context).run_requests
    host.site.write(NEXT)
    result = host.defs.resolve_job_def("coast_evaluation").execute_in_process(request.run_config | QUIET, host.instance)
    assert result.asset_materializations_for_node("coast__study__report")[0].metadata["cutoff"].value == "2025-09-20"
    assert not sensor.evaluate_tick(context).run_requests and not host.site.live()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"key_prefix": "my rentals"}, "key prefix"),
        ({"key_prefix": []}, "key prefix"),
        ({"home": "home"}, "home of coast already"),
        ({"data": None}, "Name its folder"),
        ({"settings": {"rule": {"radius_km": 1}}}, "Did you mean `rules`"),
        ({"settings": "missing.toml"}, "Cannot read the config file"),
    ],
)
def test_a_mistake_is_named_when_the_definitions_load(host, arguments, message):
    with pytest.raises(AltcgError, match=message):
        build_definitions(**{"key_prefix": "city", "home": "city", "data": "data"} | arguments)
