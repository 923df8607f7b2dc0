"""Worked cases for each measure of the report."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from altcg_core.data.impressions import Impressions
from altcg_core.data.references import References
from altcg_core.data.truth import Outcome
from altcg_core.evaluation import findings, overlap
from altcg_core.evaluation.exposure import exposure_measures, gini, lorenz
from altcg_core.evaluation.intervals import compare, intervals
from altcg_core.evaluation.metrics import per_listing
from altcg_core.evaluation.propensities import inverse_propensities
from altcg_core.evaluation.report.verdict import ReportSubject, verdict
from altcg_core.evaluation.segments import segments
from tests.builders import catalog_of, lists_of, view_of


def paired_recalls(rng, listings, gain):
    """Skewed, tied and correlated, like real recalls."""
    skill = rng.beta(1, 4, listings) * 0.9
    return pd.DataFrame({"old": rng.binomial(4, skill) / 4, "new": rng.binomial(4, skill + gain) / 4})


@pytest.mark.parametrize("listings", [300, 6_000])
def test_intervals_agree_with_scipy(listings):
    values = paired_recalls(np.random.default_rng(0), listings, 0.03)
    ours = compare(values, "old").iloc[1]
    for data, low, high in [
        (values.new, ours.low, ours.high),
        (values.new - values.old, ours.difference_low, ours.difference_high),
    ]:
        theirs = stats.bootstrap(
            (data,), np.mean, n_resamples=3_000, method="percentile", rng=0, batch=200
        ).confidence_interval
        assert (low, high) == pytest.approx(tuple(theirs), abs=0.06 * (theirs.high - theirs.low))


@pytest.mark.parametrize("listings", [200, 5_000])
def test_intervals_cover_a_known_difference_95_times_in_100(listings):
    rng = np.random.default_rng(1)
    trials = [paired_recalls(rng, listings, 0.05) for _ in range(600)]
    low, high = intervals(np.column_stack([trial.new - trial.old for trial in trials]))
    assert ((low <= 0.05) & (high >= 0.05)).mean() == pytest.approx(0.95, abs=0.025)


def test_verdicts():
    base = np.linspace(0, 0.9, 100)
    values = pd.DataFrame({"old": base, "up": base + 0.001, "down": base - 0.001, "noise": base[::-1], "same": base})
    assert compare(values, "old").verdict.tolist() == ["", "better", "worse", *["no clear difference"] * 2]
    assert compare(values[:5], "old").verdict[1] == "too few listings"


def test_a_source_with_a_sample_of_lists_leaves_the_systems_comparison_whole():
    base = np.linspace(0.1, 0.9, 100)
    values = pd.DataFrame({"source": np.where(base < 0.5, base - 0.05, np.nan), "old": base, "new": base + 0.02})
    table = compare(values, "old")
    assert table.system.tolist() == list(values)
    assert table.judged.tolist() == [50, 100, 100]
    assert table.difference.tolist() == pytest.approx([-0.05, 0, 0.02])


def test_the_verdict_names_every_system_that_ties_and_how_many_listings_were_judged():
    base = np.linspace(0.1, 0.9, 33)
    values = pd.DataFrame({"best": base, "a": base[::-1] - 0.01, "b": base[::-1] - 0.02, "close": base - 0.001})
    table = compare(values, "best")
    tables = {"leader": table, "overall": table.assign(truth="booked", metric="recall@10"), "exposure": pd.DataFrame()}
    subject = ReportSubject(list(values), "best", "best", "booked", 10, "", "", "", 3_483, 0, 0, False, [])
    headline, sentences = verdict(subject, tables)
    assert headline == "No clear difference between best, a and b"
    assert "33 of the 3,483 listings" in sentences[1]


def test_segments_by_volume_age_and_market():
    catalog = catalog_of("abcdef", age_days=[0, 29.9, 30, 364, 365, None], market=[*list("xxxyy"), None])
    counts = dict(zip("abcdef", (0, 5, 6, 21, 100, 101), strict=True))
    found = segments(view_of(catalog, [(1, name) for name, count in counts.items() for _ in range(count)]))
    assert list(found["volume"]) == ["0", "1-5", "6-20", "21-100", "21-100", "101+"]
    assert list(found["age"].codes) == [0, 0, 1, 2, 3, -1]
    assert list(found["market"]) == [*"xxxyy", "all others"]


def test_exposure():
    view = view_of(
        catalog_of("abcd"),
        [(user, "a") for user in range(7)] + [(0, "b")] * 6 + [(u, "c") for u in range(3)] + [(0, "d")],
    )
    # Popularity is 8, 2, 4 and 2 in 16. The tail is c and d.
    expected = {"catalog_coverage": 0.5, "novelty": 0.75 * 1 + 0.25 * 2, "long_tail_exposure": 0.25, "gini": 0.625}
    assert exposure_measures(np.array([3, 0, 1, 0]), view) == pytest.approx(expected)
    assert lorenz(np.array([3, 0, 1, 0]), 5).tolist() == [0, 0, 0, 0.25, 1]


def test_gini_is_half_the_mean_relative_gap():
    amounts = np.random.default_rng(0).zipf(2, 200)
    assert gini(amounts) == pytest.approx(np.abs(amounts[:, None] - amounts).mean() / 2 / amounts.mean())


def test_overlap_unique_hits_and_the_oracle():
    sources = {"a": lists_of({1: 2, 2: 1}), "b": lists_of({2: 4, 3: 3, 4: 2, 9: 1, 5: 0})}
    assert overlap.overlaps(sources, 4).share.tolist() == [0.5, 0.25]
    recall, unique = overlap.unique_hits(sources, lists_of(dict.fromkeys([1, 2, 3, 4, 5], 1)), 4)
    assert recall.iloc[0].to_dict() == {"a": 0.4, "b": 0.6, "oracle union": 0.8}
    assert unique.iloc[0].to_dict() == {"a": 0.2, "b": 0.4}


def test_weighted_recall_counts_rarely_shown_listings_more():
    rows = np.int32([1, 1, 1, 1, 2])
    weights = inverse_propensities(Impressions(np.arange(5), rows, np.zeros(5), np.zeros(5)), 4)
    assert weights.tolist() == [10, 1, 2, 10]
    truth = lists_of({1: 1, 2: 1})
    truth.tags[:] = Outcome.CO_SESSION
    values = per_listing(lists_of({2: 1}), truth, catalog_of("abcd"), weights)
    assert (values["co_session/recall@10"][0], values["co_session/ipw_recall@10"][0]) == pytest.approx((1 / 2, 2 / 3))


@pytest.fixture
def contest():
    recall = pd.DataFrame({"old": [0, 0.5, 1, 0.2, np.nan], "new": [1, 0.5, 0.4, 0.1, np.nan]})
    lengths = pd.DataFrame({"old": [0, 5, 5, 5, 0], "new": [9, 9, 9, 9, 0]})
    return findings.SystemScores(lambda name: lengths if name == "length" else recall, "old", "co_session", 100)


def test_the_shared_population_leaves_out_cold_listings_which_are_reported_apart(contest):
    shared = findings.shared_population(contest, pd.Categorical(list("xxxyy"))).query("metric == 'recall@100'")
    assert shared.set_index("segment").difference.to_dict() == pytest.approx({"all": -0.7 / 3, "x": -0.3, "y": -0.1})
    cold = findings.cold_start(contest).iloc[1]
    assert (cold.without_list, cold.served, cold.value, cold.judged) == (2, 1, 1, 1)


def test_who_got_worse(contest):
    counts, losers = findings.changes(contest)
    assert counts.iloc[0].to_dict() == {"system": "new", "better": 1, "same": 1, "worse": 2}
    assert losers[["row", "before", "after"]].to_numpy().tolist() == [[2, 1, 0.4], [3, 0.2, 0.1]]


def test_a_sample_is_checked_against_the_whole():
    recall = pd.DataFrame({"whole": [0.2, 0.4, 0.9], "sampled": [0.1, 0.1, np.nan]})
    row = findings.sample_check(findings.SystemScores(lambda _: recall, "whole", "booked", 10)).iloc[0]
    assert (row.system, row.value, row.everyone, row.judged) == ("whole", pytest.approx(0.3), pytest.approx(0.5), 2)


def test_a_sample_of_references_is_seeded_and_follows_ids():
    small, large = catalog_of(range(200)), catalog_of(range(201))

    def ids(catalog, seed):
        return set(catalog.ids.take(References(sample=50).rows(catalog, seed)).to_pylist())

    assert len(ids(small, 0)) == 50 > len(ids(small, 0) & ids(small, 1))
    assert len(ids(small, 0) & ids(large, 0)) >= 49
