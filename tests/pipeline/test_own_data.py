"""A team's own columns, rules, boosts, tables and overrides, from the files to what is served."""

import json
import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest

import altcg_dagster
from altcg_core.api import open_home
from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.data.own_likeness import own_costs
from altcg_core.errors import AltcgError
from altcg_core.sources.learning.features import FeatureEncoder
from altcg_core.sources.learning.settings import LearningSettings
from altcg_core.stages import folds
from altcg_core.stages.cutoff import CutoffStages
from altcg_core.stages.input import read_tables
from altcg_core.stages.views import load_catalog
from altcg_core.store.home import Home
from altcg_core.store.lists import StoredLists
from altcg_core.text.steps import TEXT_EMBEDDINGS, stored_vectors
from tests.builders import altcg, as_dicts, by_id, catalog_of, exported, view_of, write_data

END = date(2025, 10, 1)
CONFIG = """
[input.listings]
extra = { brand = "category", stars = "number", beachfront = "flag" }
[rules]
require = ["candidate.brand = reference.brand", "candidate.price <= 2 * reference.price"]
[systems.best]
boost = "1 + 2 * candidate.stars"
[rankers.best]
folds = 2
trees = 5
"""


def stages_of(folder, data, cutoff=END, **given):
    project = Project(Home(folder / "home"), Settings({"data": str(data)} | given))
    return CutoffStages(project, read_tables(project), cutoff)


def lists_by_id(stages, system):
    stored = StoredLists(stages.lists(system).path)
    return by_id(stored.read(stored.references), load_catalog(stages.catalog(0).path))


@pytest.fixture(scope="module")
def site(marketplace, tmp_path_factory):
    data = shutil.copytree(marketplace, (folder := tmp_path_factory.mktemp("site")) / "data")
    listings = pd.read_parquet(file := next(data.glob("listings*")))
    numbers = listings.listing_id.str[1:].astype(int)
    listings = listings.assign(
        brand="b" + (numbers % 2).astype(str), stars=numbers // 2 % 5, beachfront=numbers % 7 == 0
    )
    shutil.rmtree(file) if file.is_dir() else file.unlink()
    listings.to_parquet(data / "listings.parquet")
    now = listings[listings.snapshot_date == listings.snapshot_date.max()].set_index("listing_id")
    shown = now[now.active]
    own = shown.price.idxmax()
    alike = shown[(shown.brand == shown.brand[own]) & (shown.market == shown.market[own])].index.drop(own)
    pins = list(shown[shown.brand != shown.brand[own]].sort_values("sleeps").index[[0, -1]])
    pairs = [(other, "block") for other in alike[::2]] + [(other, "pin") for other in (*pins, now.active.idxmin())]
    overrides = pd.DataFrame(pairs, columns=["candidate_id", "action"]).assign(reference_id=own)
    write_data(data, overrides=overrides.assign(rank=overrides.index))
    (folder / "altcg.toml").write_text(CONFIG)
    run = altcg("run", data, "--config", folder / "altcg.toml", home=folder / "home")
    return folder / "home", now, run.stderr, (own, pins, set(alike[::2]))


def test_rules_hold_and_the_boost_is_felt_and_costed(site):
    home, listings, notices, _ = site
    lists = exported(home).query("source != 'pin'")
    own, other = listings.loc[lists.reference_id].reset_index(), listings.loc[lists.candidate_id].reset_index()
    assert (own.brand == other.brand).all() and not (other.price > 2 * own.price).any()
    assert other.stars[lists["rank"].to_numpy() <= 3].mean() > other.stars.mean() + 0.3
    assert "the boost of best moves recall@10 from" in notices
    assert "without_boost" in set(open_home(home).metrics().stage)


def test_pins_lead_and_blocked_pairs_never_show(site):
    home, listings, _, (own, pins, blocked) = site
    results, lists = open_home(home), exported(home).query("reference_id == @own")
    assert list(lists.candidate_id[lists.source == "pin"]) == list(lists.candidate_id[:2]) == pins
    assert lists.score.is_monotonic_decreasing and not blocked & set(lists.candidate_id)
    for asked in ({}, {"exclude": [lists.candidate_id.iloc[2]]}, {"viewed": [lists.candidate_id.iloc[3]]}):
        assert list(results.served(own, **asked).listing_id[:2]) == pins
    large = results.served(own, k=300, guests=int(listings.sleeps[pins[0]]) + 1).listing_id
    assert large.iloc[0] == pins[1] and pins[0] not in set(large)
    assert not blocked & set(large) and set(listings.brand[large.iloc[1:]]) == {listings.brand[own]}


def test_a_session_has_the_pins_of_its_last_listing_and_no_blocked_pair(site):
    home, _, _, (own, pins, blocked) = site
    other = exported(home).query("reference_id == @own").candidate_id.iloc[2]
    last, earlier = (open_home(home).served(viewed=viewed, k=300).listing_id for viewed in ([other, own], [own, other]))
    assert list(last[:2]) == pins != list(earlier[:2]) and not blocked & {*last, *earlier}


def test_a_new_listing_gets_the_rules_too(site):
    home, listings, _, (own, _, blocked) = site
    new = listings.loc[own, ["latitude", "longitude", "brand"]].to_dict()
    found = open_home(home).served(new | {"price": float(listings.price.median())}, k=50).listing_id
    assert len(found) > 3 and set(listings.brand[found]) == {new["brand"]}
    assert listings.price[found].max() <= 2 * listings.price.median()
    assert not blocked & set(open_home(home).served(new | {"listing_id": own}, k=300).listing_id)


def test_own_columns_are_features_and_are_shown(site):
    home, listings, _, (own, _, _) = site
    (model,) = {
        file.read_text().split("feature_names=")[1].split("\n")[0] for file in home.glob("artifacts/ranker-*/*.txt")
    }
    assert {"own_brand_same", "own_stars_difference", "candidate_own_beachfront"} <= set(model.split())
    served = open_home(home).served(own)
    assert list(served.stars) == list(listings.stars[served.listing_id])
    explained = altcg("similar", own, "--explain", "--json", "--k", 30, home=home).stdout
    assert "your own columns" in explained and "you pinned it" in explained
    assert '"brand": "b' in explained and "stars" in json.dumps(json.loads(explained))


def test_an_outcome_is_withheld_before_its_snapshot_and_a_new_column_reaches_kept_ones(tmp_path):
    events = {"user_id": [1, 1, 2], "listing_id": list("aba"), "timestamp": ["2025-06-01", "2025-08-20", "2025-08-31"]}
    data = write_data(tmp_path / "data", listings={"listing_id": list("ab"), "title": list("AB")}, events=events)
    first = stages_of(tmp_path, data)
    folds.keep_snapshot(first.project, first.tables)
    listings = {"listing_id": list("ab"), "title": list("AB"), "stars": [3, 4], "revenue": [10, 20]}
    write_data(data, listings=listings, events=events | {"timestamp": [*events["timestamp"][:2], "2025-09-30"]})
    own = {"listings": {"extra": {"stars": "number", "revenue": "number"}, "outcomes": ["revenue"]}}
    for cutoff, revenue in ((date(2025, 8, 1), [None] * 2), (date(2025, 9, 15), [None] * 2), (END, [10, 20])):
        catalog = load_catalog(stages_of(tmp_path, data, cutoff, input=own).catalog(0).path)
        assert (catalog.table["stars"].to_pylist(), catalog.table["revenue"].to_pylist()) == ([3, 4], revenue)


def test_look_alikes_and_learned_sources_take_the_columns_that_travellers_keep_to():
    rng = np.random.default_rng(0)
    group, size = rng.integers(5, size=400), rng.uniform(1, 5, 400)
    noise = {"colour": rng.choice(list("abc"), 400), "luck": rng.normal(size=400), "odd": rng.random(400) < 0.5}
    catalog = catalog_of(range(400), group=group.astype(str), size=size, **noise)
    fitting = (group[:, None] == group) & (abs(size[:, None] - size) < 0.5)
    view = view_of(catalog, [(user, i) for user in range(400) for i in rng.choice(np.flatnonzero(fitting[user]), 5)])
    costs = own_costs(catalog, view.events)
    assert min(costs["group"], costs["size"]) > 2 and max(costs[name] for name in noise) < 0.2
    encoder = FeatureEncoder.fit(catalog, LearningSettings())
    assert (set(encoder.scales), set(encoder.categories)) == ({"size", "luck", "odd"}, {"group", "colour"})


def test_own_lists_are_sources_that_keep_their_scores_and_obey_their_dates(tmp_path):
    events = {"user_id": [1, 1, 2], "listing_id": list("aba"), "timestamp": ["2025-06-01", "2025-08-20", "2025-09-30"]}
    data = write_data(tmp_path / "data", listings={"listing_id": list("abc")}, events=events)
    dated = {"candidate_id": list("bcb"), "score": [-2, 0.5, 9], "snapshot_date": ["2025-08-01"] * 2 + ["2025-10-03"]}
    ranked = {"candidate_id": list("cb"), "rank": [2, 1], "score": [0.9, 0.1]}
    write_data(
        data / "candidates", **{"team-a_model": {"reference_id": "a"} | dated, "b": {"reference_id": "a"} | ranked}
    )
    backtest, live = stages_of(tmp_path, data, date(2025, 9, 1)), stages_of(tmp_path, data)
    assert list(lists_by_id(backtest, "team-a_model")["a"].items()) == [("c", 0.5), ("b", -2)]
    assert lists_by_id(live, "team-a_model")["a"] == {"b": 9}
    assert lists_by_id(live, "b")["a"] == {"b": 1, "c": 0.5}
    write_data(data / "candidates", Walk={"reference_id": "a"} | ranked)
    with pytest.raises(AltcgError, match="candidates/Walk adds the source `Walk`, whose name is taken"):
        stages_of(tmp_path, data).lists("b")


def test_the_text_encoders_vectors_as_a_table_give_the_text_sources_lists(marketplace, quick, tmp_path):
    data = shutil.copytree(marketplace, tmp_path / "data")
    stages = stages_of(tmp_path, data, **quick)
    ids = load_catalog(stages.catalog(0).path).ids.to_pylist()
    vectors = np.asarray(stored_vectors(stages.step("text", TEXT_EMBEDDINGS, 0).path))
    table = pd.DataFrame({"listing_id": ids, "vector": list(vectors)}).sample(frac=1, random_state=0)
    (data / "embeddings").mkdir()
    table.to_parquet(data / "embeddings" / "ours.parquet")
    table[10:].assign(vector=table.vector * 7).to_parquet(data / "embeddings" / "some.parquet")
    system = {"mixed": {"sources": ["ibknn", "ours"], "ranker": "ensemble"}}
    own = stages_of(tmp_path, data, systems=system, rankers={"ensemble": {"trees": 3}}, **quick)
    text, ours = (StoredLists(lists.path) for lists in (stages.lists("text"), own.lists("ours")))
    assert text.lengths.sum() > 5_000
    assert [list(found.items()) for found in as_dicts(ours.read(ours.references))] == [
        list(found.items()) for found in as_dicts(text.read(text.references))
    ]
    some, lacking = lists_by_id(own, "some"), set(table.listing_id[:10])
    assert not any(some[name] for name in lacking) and not any(lacking & found.keys() for found in some.values())
    assert max(max(found.values(), default=0) for found in some.values()) <= 1.003
    assert "own_some_cosine" in next(own.ranker("mixed").path.glob("*.txt")).read_text()


def test_a_notebook_hands_over_named_tables():
    tables = {
        "listings": pd.DataFrame({"listing_id": list("abc")}),
        "candidates/our-lists": pd.DataFrame({"reference_id": ["a"], "candidate_id": ["b"], "score": [0.7]}),
        "overrides": pd.DataFrame({"reference_id": ["a"], "candidate_id": ["c"], "action": ["pin"]}),
    }
    lists = altcg_dagster.run(tables, ["our-lists"]).lists(k=10)
    assert list(zip(lists.candidate_id, lists.source, strict=True)) == [("c", "pin"), ("b", "our-lists")]


def test_a_system_starts_from_another():
    mine = {"like": "hybrid", "more_sources": ["walk"], "k": 50, "set": {"rules": {"min_rating": 4}}}
    systems = {"hybrid": {"pool": 700}, "mine": mine, "yours": {"like": "mine", "more_sources": ["popular"]}}
    settings = Settings({"systems": systems})
    yours, rules = settings.systems["yours"], settings.for_system("yours").given["rules"]
    assert (yours.sources, yours.pool, yours.k) == (("ibknn", "gnn", "walk", "popular"), 700, 50)
    assert (rules["min_rating"], rules["min_reviews"]) == (4, 1)
    for faulty, words in (({"like": "bets"}, "Did you mean `best`"), ({"like": "yours"}, "starts from itself")):
        with pytest.raises(AltcgError, match=words):
            _ = Settings({"systems": systems | {"mine": faulty}}).systems
