import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import similaripy

from altcg_core.config.registry import BUILT_IN
from altcg_core.config.settings import Settings
from altcg_core.data.own_tables import OwnTables, save_pairs
from altcg_core.plugins.contract import check_on
from altcg_core.sources.ibknn import Ibknn
from altcg_core.sources.nearest import Nearest
from altcg_core.sources.popular import Popular
from tests.builders import (
    KM,
    assert_best_of,
    by_id,
    catalog_of,
    lists_of,
    plain_allowed,
    plain_distances,
    random_view,
    retrieve,
    view_of,
)


@pytest.fixture(scope="module", params=[0.9, 0.0], ids=["mostly located", "no coordinates"])
def view(request, tmp_path_factory):
    view = random_view(1, located=request.param)
    folder, lists = tmp_path_factory.mktemp("own"), lists_of(*[{row: -row for row in range(0, 400, 3)}] * 400)
    save_pairs(folder / "production.parquet", lists.owners, lists.rows, lists.scores)
    return replace(view, own_tables=OwnTables(folder, folder, view.window.cutoff.date()))


def audiences(view):
    matrix = np.zeros((len(view.catalog), view.events.users.max() + 1))
    matrix[view.events.rows, view.events.users] = 1
    return matrix


@pytest.mark.parametrize("name", BUILT_IN.sources)
class TestEverySource:
    def test_it_keeps_the_contract(self, name, view, quick):
        check_on(BUILT_IN.sources[name], view, Settings(quick))

    @pytest.mark.parametrize("events", [[], [("u", "a"), ("u", "b"), ("u", "c")]])
    def test_three_bare_listings_have_at_most_two_neighbours(self, name, events, tmp_path, quick):
        lists = retrieve(BUILT_IN.sources[name], view_of(catalog_of("abc"), events), 10, tmp_path, **quick)
        assert len(lists.references) == 3
        assert lists.lengths.max() <= 2


def test_importing_the_sources_and_features_loads_no_model_library():
    heavy = "{'torch', 'faiss', 'sentence_transformers', 'openai'}"
    script = f"import sys, altcg_core.sources, altcg_core.ranking.features; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_jaccard_counts_users_not_events():
    view = view_of(catalog_of("AB"), [(1, "A"), (1, "A"), (1, "B"), (2, "A"), (3, "B")])
    assert by_id(retrieve(Ibknn, view), view.catalog)["A"] == {"B": pytest.approx(1 / 3)}


def test_ibknn_follows_equations_1_to_3(view):
    users = audiences(view)
    shared, sizes = users @ users.T, users.sum(axis=1)
    sets = [set(names or ()) for names in view.catalog.table["amenities"].to_pylist()]
    assert len(set().union(*sets)) > 256
    boost = [[len(a & b) / max(len(a | b), 1) * (1 - np.exp(-0.2 * min(len(a), len(b)))) for b in sets] for a in sets]
    scores = shared / np.maximum(sizes[:, None] + sizes - shared, 1) * (1 + 0.2 * np.array(boost))
    assert_best_of(retrieve(Ibknn, view, 15), scores, plain_allowed(view.catalog) & (shared > 0), 15)


def test_ibknn_without_the_boost_equals_similaripy(view):
    scores = similaripy.jaccard(sp.csr_matrix(audiences(view)), k=len(view.catalog), verbose=False).toarray()
    lists = retrieve(Ibknn, view, 1_000, ibknn={"amenity_boost": 0})
    assert_best_of(lists, scores, plain_allowed(view.catalog) & (scores > 0), 1_000)


@pytest.mark.parametrize("radius_km", [5, 40, 20_000])
def test_popular_equals_brute_force(view, radius_km):
    scores = np.tile((view.audience + 1) / (view.audience.max() + 1), (len(view.catalog), 1))
    lists = retrieve(Popular, view, 30, rules={"radius_km": radius_km})
    assert_best_of(lists, scores, plain_allowed(view.catalog, radius_km), 30)


@pytest.mark.parametrize("k", [3, 150])
def test_nearest_equals_brute_force(view, k):
    catalog, popularity = view.catalog, (view.audience + 1) / (view.audience.max() + 1)
    level = np.zeros((len(catalog), len(catalog)))
    for rank, name in enumerate(("country", "region", "city", "neighborhood"), 1):
        level[(catalog.place(name)[:, None] == catalog.place(name)) & (catalog.place(name) >= 0)] = rank
    scores = np.where(
        catalog.located[:, None], np.nan_to_num(1 / (1 + plain_distances(catalog))), (level + popularity) / 5
    )
    assert_best_of(retrieve(Nearest, view, k), scores, plain_allowed(catalog), k)


def test_nearest_in_a_dense_town_equals_brute_force():
    rng = np.random.default_rng(0)
    latitude, longitude = np.round(rng.normal(0, 0.02, (2, 1_500)), 3) + 10
    view = view_of(catalog_of(range(1_500), latitude=latitude, longitude=longitude))
    assert_best_of(
        retrieve(Nearest, view, 40), 1 / (1 + plain_distances(view.catalog)), plain_allowed(view.catalog), 40
    )


def test_the_rules_come_before_the_cut():
    far, near = [f"far{i}" for i in range(10)], [f"near{i}" for i in range(10)]
    catalog = catalog_of(["A", *far, *near], latitude=[1] + [1 + 100 * KM] * 10 + [1 + KM] * 10, longitude=[1] * 21)
    view = view_of(catalog, [(1, name) for name in ["A", *far, *near]] + [(2, name) for name in ["A", *far]])
    assert set(by_id(retrieve(Ibknn, view, 10), catalog)["A"]) == set(near)


def test_listings_find_each_other_across_longitude_180_and_the_pole():
    catalog = catalog_of("EWNM", latitude=[5, 5, 89.95, 89.95], longitude=[179.99, -179.99, 0.5, 180])
    found = by_id(retrieve(Nearest, view_of(catalog)), catalog)
    assert {name: list(scores) for name, scores in found.items()} == {"E": ["W"], "W": ["E"], "N": ["M"], "M": ["N"]}


def test_cities_of_one_name_are_told_apart():
    catalog = catalog_of("abc", city=["Paris", "paris", "Paris"], country=["FR", "FR", "US"])
    view = view_of(catalog, [(1, "c")])
    assert list(by_id(retrieve(Nearest, view), catalog)["a"]) == ["b", "c"]
