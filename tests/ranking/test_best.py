"""The parts that `best` adds: walks, look-alikes, the softmax loss, the tail share and explanations."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from altcg_core.components import FoldContext
from altcg_core.config.registry import BUILT_IN
from altcg_core.data.impressions import Impressions
from altcg_core.data.truth import Outcome
from altcg_core.data.view import AsOfView
from altcg_core.lists.sparse import Adjacency
from altcg_core.ranking.examples import sample_examples
from altcg_core.ranking.features.base import PairBatch
from altcg_core.ranking.features.table import PairFeatures
from altcg_core.ranking.objective import SoftmaxLoss
from altcg_core.ranking.recipes import Recipe
from altcg_core.ranking.tail import reserve
from altcg_core.sources.lookalike import Lookalike
from altcg_core.sources.popular import Popular
from altcg_core.sources.walk import Walk, algebra, covisits
from altcg_core.stages.explain import topic_of
from tests.builders import KM, as_dicts, by_id, catalog_of, context_of, lists_of, random_view, retrieve, view_of


def random_matrix(seed, density):
    dense = sp.random_array((40, 40), density=density, rng=seed, dtype=np.float32).tocsr()
    return algebra.matrix(Adjacency(dense.indptr.astype(np.int64), dense.indices), dense.data), dense.toarray()


@pytest.mark.parametrize("seed", range(3))
def test_sparse_products_equal_dense_ones(seed):
    (a, dense_a), (b, dense_b), (pairs, _) = (random_matrix(3 * seed + i, d) for i, d in enumerate((0.05, 0.2, 0.5)))
    at = pairs.owners, pairs.rows
    np.testing.assert_allclose(algebra.product_at(a, b, 40, pairs), (dense_a @ dense_b)[at], rtol=1e-5)
    np.testing.assert_allclose(algebra.multiply_and_read(a, b, 40, 2, pairs)[1], (dense_a @ dense_b)[at], rtol=1e-5)
    overlaps = [(left @ dense_a @ dense_b.T)[at] for left in (dense_a, dense_b)]
    np.testing.assert_allclose(algebra.overlaps_at((a, b), a, b, 40, pairs), overlaps, rtol=1e-5)
    np.testing.assert_array_equal(
        algebra.product_at(algebra.one_hot(a.references), algebra.transposed(a, 40), 40, pairs), dense_a.T[at]
    )
    scale = np.linspace(1, 2, 40, dtype=np.float32)
    for found, row in zip(as_dicts(algebra.multiply(a, b, 40, 5, scale)), dense_a @ dense_b * scale, strict=True):
        np.testing.assert_allclose(list(found.values()), np.sort(row[row > 0])[::-1][:5], rtol=1e-5)


def test_a_session_shares_its_weight_and_old_ones_weigh_less():
    view = view_of(catalog_of("abcd"), [(1, "a"), (1, "b"), (2, "a"), (2, "c"), (2, "d")])
    pairs = lists_of({1: 0, 2: 0, 3: 0})
    assert covisits.by_session(view, 0).at(pairs).tolist() == [1, 0.5, 0.5]
    assert covisits.by_session(view, 0).mass[0] == 2
    # a and b were seen 30 and 22.5 days ago, of a window of 30.
    assert covisits.by_session(view, 4).at(pairs)[0] == pytest.approx(2**-3.5)


def test_listings_that_were_shown_together_are_linked():
    plain = view_of(catalog_of("abc"), [(1, "a")])
    times = np.full(3, plain.events.times[0])
    view = AsOfView(
        plain.window, plain.catalog, plain.events, Impressions(*np.int32([[0, 0, 1], [0, 1, 2], [0, 1, 0]]), times)
    )
    columns = PairFeatures([BUILT_IN.families["covisits"]], FoldContext(view)).columns(
        PairBatch(lists_of({1: 0, 2: 0}), {})
    )
    assert columns["shown_forward"][0] > columns["shown_forward"][1] == 0


def test_a_walk_goes_several_hops_and_a_new_listing_borrows_its_look_alikes_paths(tmp_path):
    names = ["new", "twin", "next", "beyond", "unrelated"]
    catalog = catalog_of(names, property_type=["hut", "hut", "flat", "flat", "flat"], price=[50, 50, 300, 900, 890])
    view = view_of(catalog, [(1, "twin"), (1, "next"), (2, "next"), (2, "beyond")])
    found = by_id(retrieve(Walk, view, 10, tmp_path, walk={"lookalikes": 1}), catalog)
    assert {"twin", "next", "beyond"} <= set(found["new"])
    assert found["twin"]["next"] > found["twin"]["beyond"] > found["twin"].get("unrelated", 0)
    assert "new" in found["twin"]


def test_a_look_alike_a_little_further_off_beats_a_misfit_next_door():
    catalog = catalog_of(
        ["flat", "same", "mansion"],
        latitude=[1, 1 + KM, 1.0001],
        longitude=[1, 1, 1],
        property_type=["flat", "flat", "villa"],
        sleeps=[2, 2, 12],
    )
    assert list(by_id(retrieve(Lookalike, view_of(catalog)), catalog)["flat"]) == ["same", "mansion"]


def test_the_softmax_gradient_is_that_of_its_loss():
    pairs = lists_of({0: 1, 1: 0.5, 2: 0.1}, {0: 0.5, 1: 1})
    pairs.tags[:] = [2, 1, 0, 0, 1]
    loss, scores = SoftmaxLoss(pairs, (0, 1, 3)), np.array([0.3, -1, 0.2, 0.5, 0])
    slopes = [
        (loss.loss(scores + step, None)[1] - loss.loss(scores - step, None)[1]) / 2e-2 for step in 1e-2 * np.eye(5)
    ]
    np.testing.assert_allclose(loss.gradients(scores, None)[0], 2 * np.array(slopes), atol=1e-3)


def test_pairs_sampled_by_rank_stand_for_the_whole_pool():
    pool, truth = (
        lists_of(*[{row: -row for row in range(400)}] * 300),
        lists_of(*[dict.fromkeys(range(0, 400, 4), 1)] * 300),
    )
    truth.tags[:] = Outcome.CO_SESSION
    recipe = Recipe(labels="graded", negatives="by_rank")
    sample = sample_examples(pool, truth, catalog_of(range(400)), recipe, 40, np.random.default_rng(0))
    assert sample.lengths.mean() < 70
    assert np.bincount(sample.tags, 1 / sample.scores) / 300 == pytest.approx([300, 100], rel=0.04)


@given(st.lists(st.booleans(), max_size=40), st.sampled_from([0.1, 0.25, 0.5, 1]))
def test_the_tail_gets_its_share_of_every_top_and_no_more_is_moved(tail, share):
    tail = np.array(tail, bool)
    order = reserve(lists_of({row: -row for row in range(len(tail))}), tail, share).rows
    for kind in (tail, ~tail):
        assert order[kind[order]].tolist() == np.flatnonzero(kind).tolist()
    owed = np.floor(share * np.arange(1, len(tail) + 1) + 1e-9).clip(max=tail.sum())
    assert tail[order].cumsum().tolist() == np.maximum(owed, tail.cumsum()).tolist()


def test_every_feature_has_a_topic_to_explain_it(tmp_path, quick):
    view = random_view(2)
    pool = retrieve(Popular, view, 5)
    for family in BUILT_IN.families.values():
        names = family(context_of(family, view, tmp_path / family.name, **quick)).columns(
            PairBatch(pool, {"popular": pool})
        )
        assert [name for name in names if topic_of(name) == "other"] == []
