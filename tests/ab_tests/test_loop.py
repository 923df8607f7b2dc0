"""A short form of the benchmark in which simulated travellers use the service between daily refreshes."""

import json
import shutil

import pytest
from mlflow import MlflowClient

from altcg_core.api import open_home
from altcg_core.store.home import Home
from altcg_dagster.instance import open_instance
from benchmarks.ab_tests import live_through
from tests.builders import altcg


def test_a_planted_difference_reaches_the_asset_the_command_the_report_and_mlflow(marketplace, tmp_path):
    shutil.copytree(marketplace, tmp_path / "data")
    home, lived = tmp_path / "home", live_through(tmp_path, "nearest", days=2, travellers=150, lift=0.8, aa_tests=1)
    control, planted = lived["readout"]["rates"][:2]
    assert planted["verdict"] == "better" and lived["publications_served"] == 2
    assert planted["difference_low"] < 0.8 * control["value"] < planted["difference_high"]
    assert lived["lists_served"] - 2 <= control["lists"] + planted["lists"] <= lived["lists_served"]

    assert json.loads(altcg("readout", "--json", home=home).stdout)["planted"]["rates"][1] == planted
    assert open_home(home).ab_tests().lift[1] == planted["lift"]
    headline = f"planted is better than control by {planted['lift']:.1%}"
    assert headline in altcg("readout", home=home).stdout
    altcg("report", tmp_path / "alone.html", home=home)
    assert headline in (tmp_path / "alone.html").read_text()

    with open_instance(Home(home)) as instance:
        (key,) = (key for key in instance.get_asset_keys() if key.path == ["ab_tests", "planted"])
        assert (
            headline in instance.get_latest_materialization_event(key).asset_materialization.metadata["verdict"].value
        )
    client = MlflowClient(f"sqlite:///{home / 'mlflow.db'}")
    (run,) = client.search_runs([client.get_experiment_by_name("altcg").experiment_id], "tags.ab_test = 'planted'")
    steps = client.get_metric_history(run.info.run_id, "click_rate/planted/lift")
    assert ([step.step for step in steps], steps[-1].value) == ([1, 2], pytest.approx(planted["lift"]))
    assert [file.path for file in client.list_artifacts(run.info.run_id)] == ["readout.html"]

    altcg("run", "--cutoff", "2025-09-20", home=home)
    assert headline in (home / "report.html").read_text()
