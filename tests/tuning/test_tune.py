"""`altcg tune`, on a deployment whose radius is too small."""

import json

import mlflow
import numpy as np
import pytest

from altcg_core.api import open_home
from tests.site import LIVE, Site, pairs

CONFIRMATION = "2025-09-15"
SEARCH = ("--search", "rules.radius_km=[0.5, 40]", "--metric", "recall@10", "--cutoffs", 1, "--trials", 6)


def small_radius(marketplace, folder):
    return Site(marketplace, folder).edit('data = "data"', "rules.radius_km = 1", "windows.test_days = 10")


@pytest.fixture(scope="module")
def tuned(marketplace, tmp_path_factory):
    site = small_radius(marketplace, tmp_path_factory.mktemp("tuned")).write(LIVE)
    site.altcg("refresh", "--system", "ibknn")
    return site, pairs(site.exported()), json.loads(site.altcg("tune", *SEARCH, "--json").stdout)


def test_the_winner_is_confirmed_and_left_as_the_only_experiment(tuned, tmp_path):
    site, live, printed = tuned[0].copy(tmp_path), *tuned[1:]
    found, name = printed["confirmation"], printed["experiment"]
    assert printed["trials"][printed["winner"]]["settings"] == {"rules.radius_km": 40}
    assert (found["cutoff"], found["verdict"]) == (CONFIRMATION, "better")
    assert 0 < found["difference_low"] < found["tuned"] - found["present"] < found["difference_high"]
    metrics = (
        open_home(site.home).metrics().query("stage == 'lists' and truth == 'co_session' and metric == 'recall@10'")
    )
    assert metrics[["experiment", "cutoff", "value"]].values.tolist() == [
        [name, CONFIRMATION, pytest.approx(found["tuned"])]
    ]
    # The live lists, the present settings at both cutoffs, and the winner at the later one.
    assert sum(artifact.startswith("ibknn-") for artifact in site.artifacts()) == 4

    assert pairs(site.exported()) == live
    site.altcg("publish")
    assert site.settings()["rules"] == {"radius_km": 40} and site.settings()["windows"] == {"test_days": 10}


def test_trials_are_child_runs_and_a_repeat_builds_and_tracks_nothing(tuned):
    site, _, printed = tuned
    before = site.artifacts()
    assert f"`altcg publish {printed['experiment']}`" in site.altcg("tune", *SEARCH).stdout
    assert site.artifacts() == before

    client = mlflow.MlflowClient(f"sqlite:///{site.home / 'mlflow.db'}")
    (parent,) = client.search_runs(["1"], "tags.verdict = 'better'")
    children = client.search_runs(["1"], f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    assert parent.info.status == "FINISHED"
    assert parent.data.metrics["confirmation/difference_low"] == printed["confirmation"]["difference_low"]
    assert sorted(
        (float(r.data.params["rules.radius_km"]), r.data.metrics["search/co_session/recall_at_10"]) for r in children
    ) == sorted((trial["settings"]["rules.radius_km"], trial["scores"]["2025-09-05"]) for trial in printed["trials"])


def test_the_confirmations_days_change_no_trial_and_a_new_home_publishes_nothing(tuned, marketplace, tmp_path):
    site = small_radius(marketplace, tmp_path)
    later = site.events.timestamp.astype(str) >= CONFIRMATION
    site.events.loc[later, "listing_id"] = np.random.default_rng(0).permutation(site.events.listing_id[later])
    scrambled = json.loads(site.write(LIVE).altcg("tune", "--system", "ibknn", *SEARCH, "--json").stdout)
    assert scrambled["trials"] == tuned[2]["trials"]
    assert scrambled["confirmation"]["tuned"] < tuned[2]["confirmation"]["tuned"] and not site.live()
