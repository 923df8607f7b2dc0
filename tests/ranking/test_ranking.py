import lightgbm as lgb
import numpy as np
import pytest

from altcg_core.components import FoldContext
from altcg_core.data.truth import Outcome
from altcg_core.ranking.examples import grades, sample_examples
from altcg_core.ranking.features import Demand, Pairwise, Retrieval, Segments
from altcg_core.ranking.features.base import PairBatch
from altcg_core.ranking.features.table import PairFeatures
from altcg_core.ranking.recipes import Recipe
from altcg_core.ranking.scoring import Ranker
from altcg_core.ranking.training import MODEL_FILE, TrainingPairs, train
from tests.builders import KM, catalog_of, lists_of, view_of


def labelled(pool, positives):
    truth = lists_of(*[dict.fromkeys(positives, 1)] * len(pool.references))
    truth.tags[:] = Outcome.CO_SESSION | Outcome.LATER
    return truth


def test_labels_of_each_recipe():
    shared, later, in_session, booked = Outcome
    outcomes = np.uint8([0, shared, shared | later, shared | in_session, shared | later | in_session, booked])
    assert grades(outcomes, "ensemble").tolist() == [0, 0, 1, 0, 2, 2]
    assert grades(outcomes, "long_tail").tolist() == [0, 1, 1, 4, 4, 0]
    assert grades(outcomes, "graded").tolist() == [0, 1, 1, 2, 2, 2]


def test_negatives_are_40_30_20_10_at_five_to_one():
    # 100 hard, 100 medium, 100 rule-bending and 9,700 others, from which nearly all random ones come.
    scores = np.repeat([1.0, 0.5, 0.1, 0.1], [100, 100, 100, 9_700])
    catalog = catalog_of(
        [f"{row:05}" for row in range(10_000)], bedrooms=np.repeat([1, 1, 5, 1], [100, 100, 100, 9_700])
    )
    pool = lists_of(dict(enumerate(scores)))
    sample = sample_examples(
        pool, labelled(pool, range(9_980, 10_000)), catalog, Recipe(), 40, np.random.default_rng(0)
    )
    assert (sample.tags > 0).sum() == 20
    counts = np.bincount(np.minimum(sample.rows[sample.tags == 0] // 100, 3))
    assert counts.sum() == 100
    assert counts.tolist() == pytest.approx([40, 20, 30, 10], abs=1)


def test_row_order_carries_no_label():
    pool = lists_of(*[{row: -row for row in range(60)}] * 300)
    recipe = Recipe(negatives="uniform")
    sample = sample_examples(
        pool, labelled(pool, range(2)), catalog_of(range(300)), recipe, 40, np.random.default_rng(0)
    )
    assert set(sample.lengths) == {12}
    assert sample.positions[sample.tags > 0].mean() == pytest.approx(5.5, abs=0.5)


def test_feature_values():
    catalog = catalog_of(
        "abc",
        latitude=[1, 1 + 2 * KM, 1 + 3 * KM],
        longitude=[1, 1, 1],
        price=[100, 150, None],
        pets_allowed=[True, True, None],
        cancellation_policy=["strict", "flexible", None],
        amenities=[["pool", "wifi"], ["WiFi"], None],
    )
    view = view_of(catalog, [(1, "a"), (1, "b"), (1, "b")])
    batch = PairBatch(lists_of({1: 0.3, 2: 0.2}), {"ibknn": lists_of({1: 0.7})})
    columns = PairFeatures([Retrieval, Pairwise, Demand], FoldContext(view)).columns(batch)
    expected = {
        "ibknn_score": [0.7, np.nan],
        "ibknn_rank": [1, np.nan],
        "distance_km": [2, 3],
        "price_ratio": [1.5, np.nan],
        "policy_agreement": [0.5, np.nan],
        "amenity_overlap": [0.5, np.nan],
        "candidate_events_90d": [2, 0],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(columns[name], values, rtol=1e-4, err_msg=name)
    assert not {"rating_difference", "candidate_bookings_90d", "fused_score"} & set(columns)


def test_segment_preferences():
    view = view_of(catalog_of("abc"), [(1, "a"), (2, "b"), (3, "b")])
    view.events.guests[:] = [2, 1, 6]
    columns = PairFeatures([Segments], FoldContext(view)).columns(PairBatch(lists_of({1: 1, 2: 1}), {}))
    np.testing.assert_equal(columns["candidate_large_groups"], [0.5, np.nan])
    np.testing.assert_equal(columns["party_match"], [0.5, np.nan])


class Given:
    """Features that are a function of the candidate's row."""

    def __init__(self, names):
        self.names = names

    def columns(self, batch):
        rows = batch.pairs.rows.astype(np.float32)
        columns = {"signal": rows % 7, "noise": rows % 5, "absent": np.full(len(rows), np.nan)}
        return {name: columns[name] for name in self.names}

    def each(self, batch):
        return self.columns(batch).items()


def training_examples(lists):
    pairs = lists_of(*[dict.fromkeys(range(35), 1)] * lists)
    pairs.tags[:] = pairs.rows % 7 == 6
    return TrainingPairs(
        pairs, Given(["signal", "noise", "absent"]).columns(PairBatch(pairs, {})), np.arange(lists) % 5 == 0
    )


def test_features_are_matched_by_name_and_absent_ones_are_not_used(tmp_path):
    train([training_examples(100)], Recipe(trees=5), 0, 1, tmp_path)
    assert lgb.Booster(model_file=tmp_path / MODEL_FILE).feature_name() == ["signal", "noise"]
    for names in (["signal", "noise"], ["noise", "signal"]):
        ranked = Ranker(tmp_path, Given(names)).score(PairBatch(training_examples(1).pairs, {})).top(5)
        assert set(ranked.rows % 7) == {6}


def test_too_little_history_trains_nothing(tmp_path):
    result = train([training_examples(5)], Recipe(), 0, 1, tmp_path)
    assert "fused order stands" in result.notices[0]
    assert not (tmp_path / MODEL_FILE).exists()
