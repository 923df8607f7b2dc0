"""The decision to serve, on logs in which the session does and does not say more than the listing in view."""

from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.reranking import contest
from altcg_core.reranking.examples import examples_of
from altcg_core.reranking.metrics import ndcg, paired_summary, places_of
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.reranking.trees import fit_trees
from altcg_core.stages.cutoff import CutoffStages
from altcg_core.stages.input import read_tables
from altcg_core.stages.reranking import labelled_requests
from altcg_core.store.home import Home
from tests.builders import lists_of, write_data

LISTINGS = 120


def stages_on(folder, keeps_to_a_group, travellers=2_500):
    """Each listing is in two groups, which the catalog does not state, and the first two of a session tell which."""
    rng, events = np.random.default_rng(0), []
    groups = [*np.arange(LISTINGS).reshape(10, -1), *rng.permutation(LISTINGS).reshape(10, -1)]
    for user in range(travellers):
        start = datetime(2025, 5, 1) + timedelta(days=30 * user / travellers)
        among = groups[rng.integers(len(groups))] if keeps_to_a_group else LISTINGS
        events += [(user, row, start + timedelta(minutes=turn)) for turn, row in enumerate(rng.choice(among, 4, False))]
    listings = {"listing_id": range(LISTINGS), "city": "Town", "price": rng.integers(50, 200, LISTINGS)}
    data = write_data(
        folder / "data", listings=listings, events=pd.DataFrame(events, columns=["user_id", "listing_id", "timestamp"])
    )
    settings = {"data": str(data), "threads": 1, "rankers": {"best": {"folds": 2, "max_pairs": 20_000}}}
    project = Project(Home(folder / "home"), Settings(settings))
    return CutoffStages(project, read_tables(project), date(2025, 6, 1))


@pytest.fixture(scope="module")
def grouped(tmp_path_factory):
    return stages_on(tmp_path_factory.mktemp("grouped"), keeps_to_a_group=True)


def test_it_serves_where_the_session_says_more_than_the_listing(grouped):
    summary = grouped.reranker("best").result.summary
    assert summary["serves"] and summary["next@10"] > 1.2 * summary["stored_next@10"]


def test_it_does_not_serve_where_travellers_move_at_random(tmp_path):
    model = stages_on(tmp_path, keeps_to_a_group=False).reranker("best")
    assert model.result.summary["trained"] and not model.result.summary["serves"]
    assert "no clear gain" in model.result.notices[0]
    # Lists that had seen their labels would hold the next listing more often than chance does.
    assert model.result.summary["stored_next@10"] == pytest.approx(10 / (LISTINGS - 2), abs=0.02)


def test_a_model_is_judged_on_travellers_that_it_never_saw_and_on_enough_of_them(grouped, monkeypatch):
    folds, seen, settings = labelled_requests(grouped.past_lists("best"))[0], {}, RerankerSettings(max_judged=700)
    places, judged = contest._places, []

    def fit(examples):
        model = fit_trees(examples, 0, 1)
        seen[model] = {key for part in examples for key in part.keys}
        return model

    def contended(folds):
        return contest.contend(fit, [examples_of(fold, False, 0) for fold in folds], folds, settings, 0)

    def watched(model, fold):
        assert not seen[model] & set(fold.keys)
        judged.extend(set(fold.keys))
        return places(model, fold)

    monkeypatch.setattr(contest, "_places", watched)
    contender = contended(folds)
    assert contender.wins(settings) and len(judged) == len(set(judged)) == contender.result["travellers"]
    assert len(seen) == 3 and seen[contender.model] > seen[contender.validated]

    few = contended([folds[0].take(np.flatnonzero(np.isin(folds[0].keys, folds[0].keys[:135])).repeat(3))])
    assert few.result["gain_low"] > 0.01 and few.result["travellers"] < 50 and not few.wins(settings)


def test_places_equal_those_of_a_sorted_list():
    rng = np.random.default_rng(0)
    lists = lists_of(*({row: rng.integers(4) for row in rng.permutation(9)[: rng.integers(9)]} for _ in range(50)))
    ordered = lists.top(9)
    expected = [[*ordered.between(i, i + 1).rows, 3].index(3) for i in range(50)]
    expected = np.where(expected < lists.lengths, expected, np.inf)
    np.testing.assert_equal(places_of(lists, lists.scores, lists.rows == 3), expected)


def test_a_booking_that_the_pool_missed_is_a_miss():
    lists = lists_of({1: 3, 2: 2}, {1: 3, 2: 2}, {}, {row: -row for row in range(9)})
    values = ndcg(lists, lists.scores, lists_of({2: 1}, {1: 1, 7: 1}, {1: 1}, {5: 1}))
    np.testing.assert_allclose(values, [1 / np.log2(3), 1 / (1 + 1 / np.log2(3)), 0, 0])


def test_repeating_a_travellers_request_does_not_narrow_the_interval():
    values = np.random.default_rng(0).random(300)
    row = paired_summary("mean", values.repeat(5), values.repeat(5) - 0.1, np.arange(300).repeat(5))
    np.testing.assert_allclose(
        [row["low"], row["high"]], stats.ttest_1samp(values, 0).confidence_interval(), atol=0.003
    )
    np.testing.assert_allclose([row["gain_low"], row["gain"], row["gain_high"]], 0.1)
