"""The final re-ranker in whole runs: its model, the study, and the service's use of it."""

import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import date, timedelta

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from altcg_core.reranking.lists import large_enough
from altcg_core.reranking.request_log import from_sessions
from altcg_core.reranking.scoring import scores_of
from altcg_core.reranking.split import STORED_ORDER

from altcg_core.api import open_home
from altcg_core.data.events import DAY
from altcg_core.publishing.publication import build_publication
from altcg_core.reranking.features import inputs_of
from altcg_core.reranking.keys import keys_of
from altcg_core.reranking.network import WEIGHTS_FILE, RerankerNetwork, forward, normalized
from altcg_core.reranking.profiles import profiles_of
from altcg_core.stages.reranking import split_after
from altcg_core.store.lists import StoredLists
from tests.builders import altcg, write_data
from tests.serving_world import CUTOFF, client_of, copy_of, ids_of, reranked_home, stages_of, street, swap_publication


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return reranked_home(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def events(home):
    return pd.read_parquet(home.parent / "data" / "events")


@pytest.fixture(scope="module")
def offline(home):
    """The test window's requests of the day of publication, as the study sees them."""
    lists, network = (
        stages_of(home).lists("ranked"),
        RerankerNetwork.load(stages_of(home).reranker("ranked").path),
    )
    split = split_after(stages_of(home).project, lists, stages_of(home).truth(0))
    moments = from_sessions(split.journeys, split.period)
    moments = moments.take(np.flatnonzero(moments.times // DAY == moments.times.min() // DAY))
    profiles, requests = profiles_of(split.view, network.vocabulary)[0], moments.requests(split.journeys)
    stored = large_enough(split.stored(StoredLists(lists.path), moments), profiles, requests)
    return split, moments, network, (profiles, requests, stored)


def run_ibknn(home, folder, **tables):
    """With the home's settings, on its data with some tables changed or, if None, left out."""
    data = shutil.copytree(home.parent / "data", folder / "data", ignore=lambda _folder, _names: tables)
    for name, table in tables.items():
        if table is not None:
            table.to_parquet(data / f"{name}.parquet", index=False)
    config = ("--config", home.parent / "altcg.toml", "--set", "threads=2")
    altcg("run", data, "--system", "ibknn", "--cutoff", CUTOFF, *config, home=folder / "home")
    return stages_of(folder / "home").reranker("ibknn")


def test_offline_and_served_scores_agree(home, events, offline):
    split, moments, network, (profiles, requests, stored) = offline
    scored = stored.with_scores(scores_of([network], profiles, requests, stored)[0])
    users = events.user_id.unique()
    user_of = dict(zip(keys_of(pa.array(users)), users, strict=True))
    client, ids = client_of(home)[0], np.array(split.view.catalog.ids.to_pylist())
    assert (requests.earlier[:, 0] >= 0).any() and (requests.viewed[:, 1] >= 0).any()
    for index, (guests, nights, ahead) in enumerate(requests.stays.tolist()):
        viewed, own = requests.viewed[index], scored.between(index, index + 1)
        asked = {"user_id": user_of[split.journeys.keys[moments.travellers[index]]], "k": 40}
        asked["viewed"] = ",".join(ids[viewed[viewed >= 0][::-1]])
        if guests > 0:
            check_in = date.fromisoformat(CUTOFF) + timedelta(ahead)
            asked |= {"guests": int(guests), "check_in": check_in, "check_out": check_in + timedelta(nights)}
        reply = client.get(f"/listings/{ids[own.references[0]]}/alternatives", params=asked).json()
        served = {a["listing_id"]: a["score"] for a in reply["alternatives"] if a["source"] != "lookalike"}
        expected = dict(zip(ids[own.rows], own.scores.tolist(), strict=True))
        assert reply["order"] == "reranker" and list(served.values()) == sorted(served.values(), reverse=True)
        assert served == pytest.approx({name: expected[name] for name in served}, abs=1e-4)
        assert served or guests > 0


def test_numpy_torch_and_the_mlflow_model_give_the_same_scores(home, offline, tmp_path):
    *_, network, parts = offline
    inputs = inputs_of(*parts)
    tensors = (
        {n: torch.tensor(v) for n, v in p.items()} for p in (network.weights, normalized(network.weights, inputs))
    )
    expected = forward(*tensors, network.tasks)
    client = mlflow.MlflowClient(f"sqlite:///{home / 'mlflow.db'}")
    (run,) = client.search_runs([client.get_experiment_by_name("altcg").experiment_id], "tags.system = 'ranked'")
    logged = mlflow.pyfunc.load_model(client.download_artifacts(run.info.run_id, "reranker", str(tmp_path)))
    assert network.tasks == ["click", "funnel", "booking", "cancellation"]
    for task in network.tasks:
        np.testing.assert_allclose(network.predict(inputs)[task], expected[task], atol=1e-4)
        np.testing.assert_allclose(logged.predict(inputs)[task], expected[task], atol=1e-4)
    assert run.data.metrics["reranker/ndcg_at_5"] > run.data.metrics["reranker/stored_ndcg_at_5"]


def test_the_study_scores_every_ranker_on_every_pool_with_the_same_requests(home):
    rows = open_home(home).recall_conversion().set_index(["split", "scored_on", "trained_on"]).sort_index()
    systems = ["ibknn", "ranked"]
    assert list(rows.index) == [
        (s, p, r) for s in ("test", "validation") for p in systems for r in [*systems, STORED_ORDER]
    ]
    assert set(rows.loc["test"].task) == {"booking"} and (rows.groupby("split").requests.nunique() == 1).all()
    assert ((rows.low < rows["ndcg@5"]) & (rows["ndcg@5"] < rows.high)).all()
    for system in systems:
        summary = stages_of(home).reranker(system).result.summary
        assert rows.loc["validation", system, system]["ndcg@5"] == pytest.approx(summary["ndcg@5"])
        assert set(rows.loc["validation"].task) == {summary["goal"]}
        assert rows.loc["test", system, system].gain_low > 0


def test_no_list_that_it_learns_from_has_seen_its_labels(home):
    model = stages_of(home).reranker("ranked")
    first_label = model.input("labels").settings["cutoff"]
    known = [(a.kind, a.settings.get("end", a.settings.get("cutoff"))) for a in model.input("lists").lineage().values()]
    assert "ranker" in model.input("lists").inputs
    # The fold's own truth only chooses which references get lists.
    assert {kind for kind, until in known if until and until > first_label} == {"truth"}
    ranker = model.input("lists").input("ranker").lineage().values()
    assert max(a.settings["end"] for a in ranker if a.kind == "truth") == first_label


def test_the_future_and_the_thread_count_change_no_weight(home, events, tmp_path):
    changed, rng = events.sample(frac=1, random_state=0), np.random.default_rng(0)
    later = changed.timestamp.astype(str) >= CUTOFF
    changed.loc[later, "listing_id"] = rng.permutation(changed.listing_id[later])
    weights = run_ibknn(home, tmp_path, events=changed).path / WEIGHTS_FILE
    assert weights.read_bytes() == (stages_of(home).reranker("ibknn").path / WEIGHTS_FILE).read_bytes()


def test_with_views_alone_it_learns_clicks_from_sessions(home, events, tmp_path):
    views = events[["user_id", "listing_id", "timestamp"]]
    network = RerankerNetwork.load(run_ibknn(home, tmp_path, events=views, impressions=None).path)
    assert (network.tasks, network.goal) == (["click"], "click")
    assert not network.weights["search.scale"].any()


def test_one_that_lost_on_validation_is_not_served(home, tmp_path):
    stages = stages_of(copy_of(home, tmp_path))
    project, model, lists = stages.project, stages.reranker("ranked"), stages.lists("ranked")
    client, service = client_of(project.home.folder)
    address = f"/listings/{client.get('/listings').json()['listings'][0]['listing_id']}/alternatives"
    assert client.get(f"{address}?guests=1").json()["order"] == "stored"
    assert client.get(f"{address}?check_in=2031-01-01&check_out=2031-01-03").json()["order"] == "reranker"

    lost = replace(model, result=replace(model.result, summary={"serves": False}))
    swap_publication(project.home.folder, "ranked", build_publication(project, "ranked", lists, lost).name)
    service.watcher.refresh()
    assert client.get(f"{address}?user_id=u").json()["order"] == "stored"
    assert ids_of(client.get(f"{address}?user_id=u")) == ids_of(client.get(address))


def test_no_user_id_reaches_a_publication_a_model_or_mlflow(home, events):
    files = [*home.glob("artifacts/publication-*/*"), *home.glob("artifacts/reranker-*/*"), *home.glob("mlflow.db*")]
    files += [*home.glob("artifacts/study-*/*"), *home.glob("mlflow-artifacts/**/reranker/**/*.*")]
    everything = b"".join(file.read_bytes() for file in files)
    assert events.listing_id[0].encode() in everything
    assert not [user for user in events.user_id.unique()[-50:] if user.encode() in everything]


def test_torch_is_not_loaded_to_serve_nor_with_nothing_to_learn(home, tmp_path):
    data = write_data(tmp_path / "data", listings=street())
    script = f"""
import sys
from altcg_core.api import open_home
from altcg_dagster.cli import main
results = open_home({str(home)!r})
assert results.served(results.lists(1).reference_id[0], user_id="u").attrs["order"] == "reranker"
main(["run", {str(data)!r}, "--system", "nearest", "--set", "reranker.systems=['nearest']"], standalone_mode=False)
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Too little history to train the final re-ranker" in done.stderr, done.stderr
