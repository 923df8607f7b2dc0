"""The final re-ranker in whole runs: its model, the study, and the service's use of it."""

import json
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

from altcg_core.api import open_home
from altcg_core.publishing.publication import Publication, build_publication
from altcg_core.ranking.training import MODEL_FILE
from altcg_core.reranking import network_training
from altcg_core.reranking.examples import LabelledRequests
from altcg_core.reranking.features import inputs_of
from altcg_core.reranking.keys import keys_of
from altcg_core.reranking.network import ABOUT_FILE, RerankerNetwork, forward, normalized
from altcg_core.reranking.reranker import Reranker, load_model
from altcg_core.reranking.signals import signals_of
from altcg_core.reranking.steps import SessionSteps
from altcg_core.stages.conversion import STORED_ORDER
from altcg_core.stages.cutoff import CutoffStages
from altcg_core.stages.input import read_tables
from altcg_core.stages.reranking import knowledge_of, window_after
from altcg_core.stages.views import load_view
from altcg_core.store.home import Home
from altcg_core.store.lists import StoredLists
from altcg_dagster.tracking.files import save_models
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
    """Some of the test window's requests, as training and the study would see them."""
    stages = stages_of(home)
    lists, window = stages.lists("ranked"), window_after(stages.truth(0))
    stored, steps = StoredLists(lists.path), SessionSteps.between(*window)
    known, _ = knowledge_of(window[0], load_view(lists.input("graph").path), stored.read(stored.references), None)
    return LabelledRequests.of(known, steps.take(np.arange(0, len(steps), len(steps) // 60)), 7)


def asked_of(offline, index, ids, events):
    """The route and the parameters of one of the offline requests."""
    users, requests = events.user_id.unique(), offline.requests
    viewed, (guests, nights, ahead) = requests.viewed[index], requests.stays[index].tolist()
    asked = {"user_id": users[keys_of(pa.array(users)) == offline.keys[index]][0], "k": 40}
    asked["viewed"] = ",".join(ids[[*viewed[viewed >= 0][::-1], requests.references[index]]])
    if guests > 0:
        check_in = date.fromisoformat(CUTOFF) + timedelta(ahead)
        asked |= {"guests": int(guests), "check_in": check_in, "check_out": check_in + timedelta(nights)}
    return f"/listings/{ids[requests.references[index]]}/alternatives", asked


def assert_served_as_offline(home, model, offline, events):
    known, (client, service) = offline.known, client_of(home)
    published = service.watcher.of("ranked").publication
    known = known._replace(profiles=published.reranker.known.profiles) if model.vocabulary else known
    scored = offline.lists.with_scores(Reranker(model, known).scores(offline.requests, offline.lists))
    ids, compared = np.array(published.catalog.ids.to_pylist()), 0
    assert (offline.requests.earlier[:, 0] >= 0).any() and (offline.requests.viewed[:, 1] >= 0).any()
    for index in np.flatnonzero(offline.requests.viewed[:, -1] < 0):
        (route, asked), own = asked_of(offline, index, ids, events), scored.between(index, index + 1)
        reply = client.get(route, params=asked).json()
        served = {a["listing_id"]: a["score"] for a in reply["alternatives"] if a["source"] != "lookalike"}
        expected = dict(zip(ids[own.rows], own.scores.tolist(), strict=True))
        assert reply["order"] == "reranker" and list(served.values()) == sorted(served.values(), reverse=True)
        assert served == pytest.approx({name: expected[name] for name in served}, abs=1e-4)
        assert not {a["listing_id"] for a in reply["alternatives"]} & set(asked["viewed"].split(","))
        compared += len(served)
    assert compared > 300


def with_events(home, folder, events, **changes):
    """The stages of a new home with the same settings, and these events in place of the log."""
    shutil.copytree(home.parent / "data", folder / "data", ignore=lambda _folder, _names: ["events", "impressions"])
    events.to_parquet(folder / "data" / "events.parquet", index=False)
    stages = stages_of(home)
    project = replace(stages.project, home=Home(folder / "home")).changed({"data": str(folder / "data"), **changes})
    return CutoffStages(project, read_tables(project), stages.cutoff)


def test_offline_and_served_scores_agree(home, events, offline):
    assert_served_as_offline(home, load_model(stages_of(home).reranker("ranked").path), offline, events)


def test_a_session_with_no_reference_draws_on_the_lists_of_its_latest_listings(home, events):
    client, lists = client_of(home)[0], open_home(home).lists(k=40, system="ranked")
    lists = lists.groupby("reference_id").candidate_id.agg(set)
    first = lists.index[0]
    last = next(name for name, own in lists.items() if len(own) == 40 and not own & {first, *lists[first]})
    reply = client.get(f"/alternatives?viewed={first},{last}&k={40 + len(lists[first])}")
    chances = np.exp([own["score"] for own in reply.json()["alternatives"]])
    assert reply.json()["order"] == "reranker" and set(ids_of(reply)) == lists[first] | lists[last]
    assert chances.sum() == pytest.approx(1) and chances[np.isin(ids_of(reply), list(lists[last]))].sum() > 0.7
    assert ids_of(client.get(f"/alternatives?viewed={last}")) == ids_of(
        client.get(f"/listings/{last}/alternatives?viewed={last}")
    )

    before = events[events.timestamp.astype(str) < CUTOFF].sort_values("timestamp")
    user = before.user_id.iloc[-1]
    reply = client.get(f"/alternatives?user_id={user}")
    assert reply.json()["order"] == "reranker" and len(ids_of(reply)) == 10
    assert not set(ids_of(reply)) & set(before.listing_id[before.user_id == user][-12:])


def test_the_mlflow_model_gives_the_same_scores(home, offline, tmp_path):
    client = mlflow.MlflowClient(f"sqlite:///{home / 'mlflow.db'}")
    (run,) = client.search_runs([client.get_experiment_by_name("altcg").experiment_id], "tags.system = 'ranked'")
    logged = mlflow.pyfunc.load_model(client.download_artifacts(run.info.run_id, "reranker", str(tmp_path)))
    signals = pd.DataFrame(signals_of(offline.known, offline.requests, offline.lists), dtype=float)
    reranker = Reranker(load_model(stages_of(home).reranker("ranked").path), offline.known)
    np.testing.assert_allclose(logged.predict(signals), reranker.scores(offline.requests, offline.lists), atol=1e-4)
    assert run.data.metrics["reranker/place_score"] > run.data.metrics["reranker/stored_place_score"]


def test_the_network_scores_alike_in_torch_numpy_mlflow_and_the_service(home, events, offline, tmp_path, monkeypatch):
    fit_network, handed = network_training.fit_network, []
    monkeypatch.setattr(network_training, "fit_network", lambda *given: handed.append(given[0]) or fit_network(*given))
    stages = stages_of(copied := copy_of(home, tmp_path))
    stages = replace(stages, project=stages.project.changed({"reranker": {"models": ["network"], "max_judged": 100}}))
    model, lists = stages.reranker("ranked"), stages.lists("ranked")
    network, (examples,) = RerankerNetwork.load(model.path), handed[0]
    assert network.tasks[:3] == ["click", "funnel", "booking"] and examples.shown.any()
    assert model.result.summary["gain"] > 0 and len(model.result.curves["validation_loss"]) == 2

    inputs = inputs_of(examples.profiles, examples.requests, examples.pairs, examples.signals, network.signals)
    tensors = (
        {n: torch.tensor(v) for n, v in p.items()} for p in (network.weights, normalized(network.weights, inputs))
    )
    expected = forward(*tensors, network.tasks)
    save_models(tmp_path / "logged", stages.lists("ibknn"), model)
    logged = mlflow.pyfunc.load_model(str(tmp_path / "logged" / "reranker"))
    for task in network.tasks:
        np.testing.assert_allclose(network.predict(inputs)[task], expected[task], atol=1e-4)
        np.testing.assert_allclose(logged.predict(inputs)[task], expected[task], atol=1e-4)

    model = replace(model, result=replace(model.result, summary={"serves": True}))
    publication = build_publication(stages.project, "ranked", lists, model)
    swap_publication(copied, "ranked", publication.name)
    assert_served_as_offline(copied, load_model(model.path), offline, events)

    # Format 1 stored no visits and no stays, and its networks read no signals.
    weights = {
        name: values[: -len(network.signals)]
        if name.startswith("pair.") or name.endswith((".pair", ".direct"))
        else values
        for name, values in network.weights.items()
    }
    replace(network, weights=weights).save(folder := publication.path)
    about = json.loads((folder / ABOUT_FILE).read_text())
    (folder / ABOUT_FILE).write_text(json.dumps({name: about[name] for name in ("tasks", "goal", "vocabulary")}))
    for file in [*folder.glob("visits.*"), *folder.glob("stays.*")]:
        file.unlink()
    assert np.isfinite(Publication(publication).reranker.scores(offline.requests, offline.lists)).all()


def test_the_study_scores_every_ranker_on_every_pool_with_the_same_requests(home):
    rows = open_home(home).recall_conversion().set_index(["split", "scored_on", "trained_on"]).sort_index()
    systems = ["ibknn", "ranked"]
    assert list(rows.index) == [
        (s, p, r) for s in ("test", "validation") for p in systems for r in [*systems, STORED_ORDER]
    ]
    assert set(rows.loc["test"].task) == {"booking"} and (rows.groupby("split").requests.nunique() == 1).all()
    assert ((rows.low < rows["ndcg@5"]) & (rows["ndcg@5"] < rows.high)).all()
    for system in systems:
        assert rows.loc["test", system, system].gain > 0


def test_no_list_that_it_learns_from_has_seen_its_labels(home):
    model = stages_of(home).reranker("ranked")
    first_label, lists = model.input("labels_1").settings["cutoff"], model.input("pool_1").lineage().values()
    known = [(a.kind, a.settings.get("end", a.settings.get("cutoff"))) for a in lists]
    # The fold's own truth only chooses which references get lists.
    assert {kind for kind, until in known if until and until > first_label} == {"truth"}
    ranker = model.input("ranker").lineage().values()
    assert "labels_2" not in model.inputs
    assert max(a.settings["end"] for a in ranker if a.kind == "truth") == first_label


def test_the_future_the_row_order_and_the_thread_count_change_no_tree(home, events, tmp_path):
    views, rng = events[["user_id", "listing_id", "timestamp"]], np.random.default_rng(0)
    changed = views.sample(frac=1, random_state=0)
    later = changed.timestamp.astype(str) >= CUTOFF
    changed.loc[later, "listing_id"] = rng.permutation(changed.listing_id[later])
    first, second = (
        with_events(home, tmp_path / str(threads), own, threads=threads).reranker("ibknn").path / MODEL_FILE
        for threads, own in ((1, views), (2, changed))
    )
    assert first.read_text().partition("parameters:")[0] == second.read_text().partition("parameters:")[0]
    assert "opened_next" in first.read_text() and "party_gap" not in first.read_text()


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
    assert ids_of(client.get(f"{address}?user_id=u")) == (stored := ids_of(client.get(address)))
    assert ids_of(client.get(f"{address}?viewed={stored[0]}&k=9")) == stored[1:]


def test_no_user_id_reaches_a_publication_a_model_or_mlflow(home, events):
    files = [
        *home.glob("artifacts/publication-*/*"),
        *home.glob("artifacts/reranker-*/**/*.*"),
        *home.glob("mlflow.db*"),
    ]
    files += [*home.glob("artifacts/study-*/*"), *home.glob("mlflow-artifacts/**/reranker/**/*.*")]
    everything = b"".join(file.read_bytes() for file in files)
    assert events.listing_id[0].encode() in everything
    assert not [user for user in events.user_id.unique()[-50:] if user.encode() in everything]


def test_a_run_trains_only_for_its_live_lists_and_neither_it_nor_the_service_loads_torch(marketplace, home, tmp_path):
    script = f"""
import sys
from altcg_core.api import open_home
from altcg_dagster.cli import main
results = open_home({str(home)!r})
listing = results.lists(1).reference_id[0]
assert results.served(listing, viewed=[listing]).attrs["order"] == "reranker"
main(["run", {str(marketplace)!r}, "--set", "rankers.best.folds=2"], standalone_mode=False)
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (folder,) = tmp_path.glob(".altcg/artifacts/reranker-*")
    assert (folder / MODEL_FILE).exists()


def test_with_nothing_to_learn_from_it_says_so(tmp_path):
    data, options = write_data(tmp_path / "data", listings=street()), ("--set", "reranker.systems=['nearest']")
    said = altcg("run", data, "--system", "nearest", *options, home=tmp_path / "home").stderr
    assert "Too little history to train the final re-ranker" in said
