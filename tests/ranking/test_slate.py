"""Fit, variety and exposure, each beside a plain twin."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from altcg_core.data.catalog import Catalog
from altcg_core.evaluation.shopper import shopper_measures, top_tens
from altcg_core.ranking import fairness
from altcg_core.ranking.slate import MisfitPenalty, Slate, arrange, vary
from altcg_core.rules.fit import misfits
from altcg_core.sources.lookalike import Lookalike
from tests.builders import KM, as_dicts, catalog_of, lists_of, retrieve, view_of

HOMES = st.tuples(
    st.sampled_from([None, "entire", "private", "shared"]),
    st.sampled_from([None, 1, 2, 3, 5, 6, 7, 10, 12, 13]),
    st.sampled_from([None, 1, 27, 28, 90]),
)


def numbered(count, **columns):
    return catalog_of([f"{row:04}" for row in range(count)], **columns)


def in_order(*rows):
    return lists_of({row: -place for place, row in enumerate(rows)})


@given(HOMES, HOMES)
def test_what_a_misfit_is(own, other):
    rooms, sleeps, nights = zip(own, other, strict=True)
    expected = (
        (None not in rooms and rooms[0] != rooms[1])
        or (None not in sleeps and not 0.6 * sleeps[0] <= sleeps[1] <= 2 * sleeps[0] + 2)
        or (None not in nights and (nights[0] < 28) != (nights[1] < 28))
    )
    catalog = numbered(2, room_type=rooms, sleeps=sleeps, minimum_nights=nights)
    assert misfits(catalog, in_order(1)).tolist() == [expected]


def test_a_catalog_stored_without_the_newer_columns_is_arranged_by_the_others():
    table = numbered(3, sleeps=[8, 2, 8]).table.drop_columns(["room_type", "minimum_nights", "building_id"])
    arranged = arrange(in_order(1, 2), Catalog(table), Slate())
    assert as_dicts(arranged) == [{2: 0, 1: -1}]


def test_a_misfit_keeps_its_place_only_where_many_travellers_compared_the_two():
    catalog = numbered(4, sleeps=[8, 2, 2, 8])
    events = [(user, name) for user in range(5) for name in ("0000", "0002")] + [(0, "0001")]
    view = view_of(catalog, events)
    stored = MisfitPenalty(view, Slate()).apply(in_order(1, 2, 3)).top(3)
    assert stored.rows.tolist() == [2, 3, 1]
    assert arrange(in_order(1, 2, 3), catalog, Slate(), stored).rows.tolist() == [2, 3, 1]
    reviews = MisfitPenalty(replace(view, events_are_reviews=True), Slate())
    assert reviews.apply(in_order(1, 2, 3)).top(3).rows.tolist() == [3, 1, 2]


@given(st.lists(st.tuples(*[st.sampled_from([None, "a", "b", "c"])] * 2), min_size=1, max_size=30), st.integers(1, 5))
def test_no_host_or_building_takes_over_a_top_10_and_nothing_is_lost(owners, most):
    top, held = [], Counter()
    for row, names in enumerate(owners):
        keys = [key for key in enumerate(names) if key[1]]
        if len(top) < 10 and all(held[key] < most for key in keys):
            top.append(row)
            held.update(keys)
    hosts, buildings = zip(*owners, strict=True)
    varied = vary(in_order(*range(len(owners))), numbered(len(owners), host_id=hosts, building_id=buildings), most)
    assert varied.rows.tolist() == top + [row for row in range(len(owners)) if row not in top]


def test_look_alikes_reach_past_a_crowd_of_misfits_and_fall_back_on_them():
    sleeps, km = [16] + [2] * 600 + [14, 12], np.append(np.arange(601) / 1_000, [20, 30])
    catalog = numbered(603, sleeps=sleeps, latitude=1 + km * KM, longitude=[1] * 603)
    house = retrieve(Lookalike, view_of(catalog), 5).take(catalog.rows_of(["0000"]))
    assert catalog.number("sleeps")[house.rows].tolist() == [14, 12, 2, 2, 2]


@pytest.fixture(scope="module")
def crowded():
    """Everybody's list leans to the same few listings."""
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 0.1, (200, 200)) - np.arange(200) / 300
    return lists_of(*[dict(enumerate(row)) for row in scores]).top(200), numbered(200)


def test_exposure_is_shared_alike_however_the_lists_are_split(crowded):
    lists, catalog = crowded
    split = [lists.between(first, first + 50) for first in range(0, 200, 50)]
    added = fairness.adjustments([lists], catalog, np.zeros(200), Slate(), 1)
    np.testing.assert_array_equal(fairness.adjustments(split, catalog, np.zeros(200), Slate(), 3), added)
    shared = fairness.adjusted(lists, added, catalog, Slate())
    (before, _), (after, shown) = (shopper_measures([top_tens(own, catalog)], 200) for own in (lists, shared))
    assert after["biggest_hub"] < 0.6 * before["biggest_hub"] and after["share_shown"] > 1.4 * before["share_shown"]
    assert np.abs(added + Slate().exposure * np.log1p(shown)).mean() < 0.03


def test_the_tail_gets_more_help_the_less_it_is_expected():
    lists = lists_of({0: np.log(3), 1: 0}, {})
    assert fairness.expected_tail_share(lists, np.array([False, True])) == pytest.approx([0.25])
    assert 0 < fairness.tail_bonus(0.5, Slate()) < fairness.tail_bonus(0.05, Slate()) < fairness.tail_bonus(0, Slate())
    assert fairness.tail_bonus(0.05, Slate(tail_weight=0)) == 0


def test_the_shopper_measures():
    catalog = numbered(8, sleeps=[2] * 7 + [12], host_id=[None, None] + ["h"] * 5 + [None])
    lists = lists_of(dict.fromkeys(range(2, 8), 1), {0: 1, 2: 1}, {})
    assert shopper_measures([top_tens(lists, catalog)], 8)[0] == {
        "misfit_share": 1 / 8,
        "host_concentration": 1 / 2,
        "biggest_hub": 2,
        "share_shown": 7 / 8,
    }
