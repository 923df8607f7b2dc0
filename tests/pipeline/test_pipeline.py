"""Whole runs through the command line, Dagster and MLflow."""

import json
import re
import subprocess
import sys
from urllib.request import Request, urlopen

import dagster as dg
import mlflow
import numpy as np
import pandas as pd
import psutil
import pytest
from pandas.testing import assert_frame_equal

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.data.schema import MARKETPLACE_TABLES
from altcg_core.lists.candidates import Candidates
from altcg_core.publishing.browse import FinishedLists
from altcg_core.publishing.invocation import Invocation
from altcg_core.runtime.processes import free_port
from altcg_core.stages import evaluation
from altcg_core.stages.explain import Explainer
from altcg_core.stages.features import features_of
from altcg_core.stages.pools import batch_reader
from altcg_core.stages.ranking import ranker_of
from altcg_core.store.home import Home
from altcg_dagster.tracking.metrics import segment_name
from tests.builders import altcg, exported, run_json, write_data
from tests.serving_world import live_of, stages_of

CUTOFF = "2025-09-01"
CONFIG = """
[systems.ensemble]
sources = ["ibknn", "nearest"]
ranker = "ensemble"
k = 50
set = { rules = { min_rating = 4, max_per_host = 2 }, boosts = { multi_source = 1.1 } }

[systems.long-tail]
sources = ["ibknn", "popular"]
fusion = "union"
ranker = "long_tail"
set.encoder.enabled = false

[rankers]
ensemble.trees = 10
long_tail.trees = 10
best = { trees = 30, folds = 2 }
"""
SYSTEMS = ("best", "ibknn", "ensemble", "long-tail")


def build(data, home, *more):
    (config := home.parent / "altcg.toml").write_text(CONFIG)
    systems = [part for name in SYSTEMS for part in ("--system", name)]
    return run_json(data, *systems, "--cutoff", CUTOFF, "--config", config, *more, home=home)


def runs_of(home):
    client = mlflow.MlflowClient(f"sqlite:///{home / 'mlflow.db'}")
    return client, client.search_runs([client.get_experiment_by_name("altcg").experiment_id])


@pytest.fixture(scope="module")
def built(marketplace, tmp_path_factory):
    home = tmp_path_factory.mktemp("built") / "home"
    return home, build(marketplace, home)


def test_json_holds_both_truths_for_each_system(built):
    _, printed = built
    assert (printed["cutoff"], tuple(printed["metrics"])) == (CUTOFF, SYSTEMS)
    for truths in printed["metrics"].values():
        assert set(truths) == {"co_session", "booked"}
        assert 0 < truths["booked"]["recall@5"] < truths["booked"]["recall@1000"] <= 1
        assert truths["co_session"]["judged"] > 100


def test_the_future_row_order_and_threads_change_no_list(built, marketplace, tmp_path):
    rng = np.random.default_rng(0)
    tables = {name: pd.read_parquet(next(marketplace.glob(f"{name}*"))) for name in MARKETPLACE_TABLES}
    events, listings = tables["events"], tables["listings"]
    later = events.timestamp.astype(str) >= CUTOFF
    events.loc[later, "listing_id"] = rng.permutation(events.listing_id[later])
    events.loc[later, "user_id"] = rng.choice(events.user_id, later.sum())
    events.loc[later, "timestamp"] += pd.Timedelta(days=9)
    snapshots = listings.snapshot_date.astype(str) > CUTOFF
    assert later.any() and snapshots.any()
    for name in ("price", "rating", "review_count", "active", "title", "sleeps", "amenities", "listed_at"):
        listings.loc[snapshots, name] = rng.permutation(listings.loc[snapshots, name])
    shown = tables["impressions"].timestamp.astype(str) >= CUTOFF
    tables["impressions"].loc[shown, "listing_id"] = rng.permutation(tables["impressions"].listing_id[shown])
    tables["calendar"]["available"] = False
    (tmp_path / "data").mkdir()
    for name, table in tables.items():
        table.sample(frac=1, random_state=0).to_parquet(tmp_path / "data" / f"{name}.parquet", index=False)

    assert build(tmp_path / "data", tmp_path / "home", "--set", "threads=1") != built[1]
    for system in SYSTEMS:
        as_built = "--system", system, "--cutoff", CUTOFF
        assert_frame_equal(exported(tmp_path / "home", *as_built), exported(built[0], *as_built))


def test_a_second_run_builds_and_tracks_nothing_new(built, marketplace):
    home, printed = built
    before = set((home / "artifacts").iterdir())
    assert build(marketplace, home) == printed
    assert set((home / "artifacts").iterdir()) == before
    assert len(runs_of(home)[1]) == len(SYSTEMS)


def test_mlflow_holds_what_compares_and_links_to_dagster(built):
    home, printed = built
    client, runs = runs_of(home)
    run = next(run for run in runs if run.data.tags["system"] == "ensemble")
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert run.data.metrics["co_session/recall_at_10"] == printed["metrics"]["ensemble"]["co_session"]["recall@10"]
    stages = {
        "pool/booked/ndcg_at_10",
        "sources/nearest/coverage",
        "distance_km_at_5",
        "misfit_share",
        "seconds/ranker",
    }
    assert stages <= set(run.data.metrics)
    assert (run.data.params["rules.min_rating"], run.data.params["ranker.leaves"]) == ("4.0", "127")
    assert (run.data.tags["data"], len(run.data.tags["data_fingerprint"]) > 15) == ("simulated", True)
    assert next(iter(run.data.metrics)).count("/") == 1 and len(run.data.metrics) < 250
    assert "k=50" in run.data.tags["mlflow.note.content"] and re.match(f"ensemble .*=.* {CUTOFF} #", run.info.run_name)
    logged = client.get_metric_history(run.info.run_id, "co_session/recall_at_10")[0].timestamp
    assert run.info.start_time + 1_000 * run.data.metrics["seconds/total"] < logged <= run.info.end_time

    model = mlflow.pyfunc.load_model(client.download_artifacts(run.info.run_id, "ranker", str(home.parent)))
    names = model.metadata.get_input_schema().input_names()
    pairs = pd.DataFrame(np.random.default_rng(0).lognormal(size=(50, len(names))), columns=names)
    assert "ibknn_rank" in names and model.predict(pairs).std() > 0
    np.testing.assert_array_equal(model.predict(pairs[names[::-1]]), model.predict(pairs))

    with dg.DagsterInstance.from_config(str(home / "dagster")) as instance:
        assert instance.get_run_by_id(run.data.tags["dagster_run_id"]).is_success
        event = instance.get_latest_materialization_event(dg.AssetKey(["systems", "ensemble", "mlflow_run"]))
        assert event.asset_materialization.metadata["mlflow_run"].url.endswith(run.info.run_id)
        assert event.asset_materialization.partition == CUTOFF


def test_the_live_model_in_mlflow_scores_as_the_pipeline_does(built, tmp_path):
    stages, client = stages_of(built[0]), runs_of(built[0])[0]
    lists, version = stages.lists("best"), client.get_model_version_by_alias("altcg-best", "live")
    model = mlflow.pyfunc.load_model(client.download_artifacts(version.run_id, "ranker", str(tmp_path)))
    parts = lists.input("graph"), {"neighbours": lists.input("neighbours")}
    batch = batch_reader(stages.project, lists.input("pool"))(np.arange(20, dtype=np.int32))
    columns = features_of(stages.project, stages.ranker("best").settings["recipe"]["features"], *parts).columns(batch)
    pairs = pd.DataFrame(columns).reindex(columns=model.metadata.get_input_schema().input_names()[::-1])
    expected = ranker_of(stages.project, stages.ranker("best"), *parts).score(batch).scores
    np.testing.assert_allclose(model.predict(pairs.astype(float)), expected, atol=1e-4)


def test_markets_in_any_script_keep_their_own_metrics():
    names = [segment_name(market) for market in ("東京", "大阪", "a/b", "a?b", "101+", "x" * 90 + "1", "x" * 90 + "2")]
    assert len(set(names)) == len(names) and names[:2] + names[4:5] == ["東京", "大阪", "101_or_more"]
    assert all(re.fullmatch(r"[\w -]+", name) for name in names)


def test_export_and_similar_agree(built):
    home, _ = built
    lists = exported(home)
    assert list(lists.columns) == ["reference_id", "candidate_id", "rank", "score", "source"]
    listing = lists.reference_id[0]
    shown = json.loads(altcg("similar", listing, "--k", 4, "--json", home=home).stdout)
    assert (shown["system"], shown["cutoff"]) == ("best", CUTOFF)
    assert [row["listing_id"] for row in shown["alternatives"]] == lists.candidate_id[:4].tolist()
    assert lists.candidate_id[0] in altcg("similar", listing, home=home).stdout
    assert_frame_equal(exported(home, "--k", 3), lists[lists["rank"] <= 3].reset_index(drop=True))


def test_an_empty_list_has_nothing_to_explain(built):
    lists = FinishedLists(Invocation.of(built[0]), "best")
    nothing = Candidates.empty(lists.stored.references[:1])
    assert Explainer(Project(Home(built[0]), Settings({})), lists.artifact).explain(nothing) == []


def test_the_ranker_explains_its_lists(built):
    listing = exported(built[0]).reference_id.mode()[0]
    shown = json.loads(altcg("similar", listing, "--explain", "--json", "--k", 300, home=built[0]).stdout)[
        "alternatives"
    ]
    totals = np.array([sum(row["why"]["contributions"].values()) for row in shown])
    scores = np.array([row["score"] for row in shown])
    np.testing.assert_allclose(totals - totals[0], scores - scores[0], atol=1e-4)
    assert shown[0]["why"]["reasons"] and shown[0]["source"] in shown[0]["why"]["sources"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["similar", "nobody"], "no listing 'nobody'"),
        (["export", "out.xlsx"], ".parquet or .csv"),
        (["export", "out.csv", "--system", "popular"], f"best at {CUTOFF}"),
        (["export", "out.csv", "--cutoff", "2020-01-01"], f"best at {CUTOFF}"),
        (["run", "--system", "bset"], "Did you mean `best`"),
    ],
)
def test_mistakes_get_a_plain_message(built, arguments, message):
    assert message in altcg(*arguments, home=built[0], ok=False).stderr


def test_a_bad_file_leaves_the_store_as_it_was(built, tmp_path):
    def files():
        return {file: file.stat().st_mtime_ns for file in built[0].rglob("*") if file.is_file()}

    before, data = files(), write_data(tmp_path, listings={"listing_id": ["a"], "price": ["cheap"]})
    message = altcg("run", data, home=built[0], ok=False).stderr
    assert all(part in message for part in ("listings.csv", "price", "cheap"))
    assert files() == before


def test_with_no_cutoff_it_evaluates_and_then_publishes_at_the_end(marketplace, tmp_path):
    assert run_json(marketplace, "--system", "ibknn", home=tmp_path)["cutoff"] == "2025-09-01"
    assert str(live_of(tmp_path, "ibknn").cutoff) == "2025-10-01"
    assert "ibknn at cutoff 2025-10-01" in altcg("export", tmp_path / "lists.csv", home=tmp_path).stderr


def test_a_failed_evaluation_fails_the_mlflow_run_and_publishes_nothing(marketplace, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluation, "averages", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_json(marketplace, "--system", "ibknn", "--cutoff", CUTOFF, home=tmp_path)
    assert [run.info.status for run in runs_of(tmp_path)[1]] == ["FAILED"]
    assert live_of(tmp_path, "ibknn") is None


def test_a_catalog_alone_gets_lists_and_its_ids_stay_text(tmp_path):
    ids = ["9007199254740992", "9007199254740993", "007", "7", "=1+1"]
    data, home = write_data(tmp_path / "data", listings={"listing_id": ids}), tmp_path / "home"
    result = altcg("run", data, "--json", home=home)
    assert json.loads(result.stdout)["metrics"] == {}
    assert result.stderr.count("stays close to its prior") == 1
    pairs = exported(home)[["reference_id", "candidate_id"]].itertuples(index=False, name=None)
    assert set(pairs) == {(a, b) for a in ids for b in ids if a != b}
    assert "your own live lists" in altcg("demo", home=home, ok=False).stderr
    altcg("export", tmp_path / "lists.csv", home=home)
    assert set(pd.read_csv(tmp_path / "lists.csv", dtype=str).candidate_id) == {*ids[:4], "'=1+1"}


def test_a_marketplace_younger_than_its_history_folds_gets_lists(tmp_path):
    listings = {"listing_id": list("abc"), "listed_at": "2025-01-29"}
    events = {"user_id": "u", "listing_id": list("aab"), "timestamp": ["2025-01-01", "2025-01-30", "2025-01-30"]}
    data = write_data(tmp_path / "data", listings=listings, events=events)
    run_json(data, "--cutoff", "2025-01-31", "--set", "rankers.best.folds=1", home=tmp_path / "home")
    assert exported(tmp_path / "home").candidate_id[0] == "b"
    assert (
        "No listing exists at 2025-01-10"
        in altcg("run", "--cutoff", "2025-01-10", home=tmp_path / "home", ok=False).stderr
    )


def test_ui_starts_both_servers_on_loopback_and_stops_them(built):
    ports = free_port(), free_port()
    options = ["--home", built[0], "--dagster-port", ports[0], "--mlflow-port", ports[1]]
    command = [sys.executable, "-m", "altcg_dagster.cli", "ui", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            dagster, tracking = (ui.stdout.readline().split()[-1] for _ in ports)
            query = json.dumps({"query": "{assetNodes {assetKey {path}}}"}).encode()
            assets = json.load(urlopen(Request(f"{dagster}/graphql", query, {"Content-Type": "application/json"})))
            assert {"assetKey": {"path": ["systems", "ensemble", "lists"]}} in assets["data"]["assetNodes"]
            assert tracking.endswith("/#/experiments/1/runs?workflowType=machine_learning")
            assert (
                b"altcg"
                in urlopen(f"{tracking.partition('/#')[0]}/api/2.0/mlflow/experiments/get?experiment_id=1").read()
            )
            children = psutil.Process(ui.pid).children(recursive=True)
            listening = [c.laddr.ip for child in children for c in child.net_connections() if c.status == "LISTEN"]
            assert set(listening) == {"127.0.0.1"}
        finally:
            ui.terminate()
    assert [child for child in psutil.wait_procs(children, 10)[1] if child.status() != psutil.STATUS_ZOMBIE] == []


def test_help_and_the_library_import_nothing_heavy():
    def loaded(code):
        script = f"import sys; {code}; print(*sys.modules)"
        return set(
            subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, text=True).stdout.split()
        )

    assert not loaded("import altcg_dagster.cli") & {"numpy", "dagster", "pydantic"}
    assert not loaded("import altcg_core.stages.ranking, altcg_core.stages.training, altcg_core.publishing.browse") & {
        "dagster",
        "mlflow",
        "torch",
    }
