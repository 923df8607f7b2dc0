"""Each kernel behind the signals against a plain twin, and the examples that are drawn with them."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from altcg_core.data.events import DAY, microseconds
from altcg_core.data.schema import EventType
from altcg_core.lists.sparse import offsets_of
from altcg_core.reranking.examples import LabelledRequests, examples_of
from altcg_core.reranking.journeys import Journeys
from altcg_core.reranking.knowledge import Knowledge, ListTable
from altcg_core.reranking.profiles import profiles_of
from altcg_core.reranking.requests import requests_of
from altcg_core.reranking.signals import signals_of
from altcg_core.reranking.stays import Stays
from altcg_core.reranking.visits import MOST_VISITS, REACH, Visits
from tests.builders import CUTOFF, lists_of, plain_distances, random_view

LISTINGS, EVENTS, NOW = 40, 1_500, microseconds(CUTOFF)


@pytest.fixture(scope="module", params=range(3))
def world(request):
    """One request with every kind of input, and the signals of all the other listings."""
    rng, view = np.random.default_rng(request.param), random_view(request.param, LISTINGS, 200, located=1)
    times = NOW - np.sort(rng.choice(3 * DAY, EVENTS, replace=False).reshape(50, -1))[:, ::-1].ravel()
    rows, types = (
        (LISTINGS * rng.random(EVENTS) ** 3).astype(np.int32),
        rng.choice(np.int8([0, 4]), EVENTS, p=[0.6, 0.4]),
    )
    stays = np.where(rng.random((EVENTS, 1)) < 0.2, rng.integers(1, [7, 9, 60], (EVENTS, 3)), np.nan).astype(np.float32)
    journeys = Journeys(np.arange(50), offsets_of(np.full(50, 30)), rows, times, types, stays)
    stored = lists_of(*({row: rng.normal() for row in rng.choice(LISTINGS, 25)} for _ in range(LISTINGS))).top(25)
    past = journeys, Visits.of(journeys, LISTINGS), Stays.of(journeys, LISTINGS, NOW)
    known = Knowledge(NOW, ListTable.of(stored, LISTINGS), profiles_of(view)[0], *past)
    session = [1, 0, 7, 3]
    requests = requests_of(
        journeys, NOW, np.array([5]), np.array([1]), np.array([[1, 0, 7, 0, 3]]), np.array([[3, 4, 20]])
    )
    lists = lists_of({row: 0 for row in range(LISTINGS) if row not in session})
    return view, known, session, requests, lists, signals_of(known, requests, lists)


def assert_equal(world, plain):
    *_, lists, signals = world
    for name, values in plain.items():
        assert any(values[row] for row in lists.rows), name
        np.testing.assert_allclose(
            signals[name], [values[row] for row in lists.rows], rtol=1e-3, atol=1e-5, err_msg=name
        )


def test_standing_in_the_sessions_lists(world):
    _, known, session, *_ = world
    plain, weights = defaultdict(lambda: defaultdict(float)), 0.75 ** np.arange(len(session))
    plain["stored_rank"] = defaultdict(lambda: np.nan)
    for listing, weight in zip(session, weights / weights.sum(), strict=True):
        own = known.lists.read(np.array([listing]))
        for rank, (row, share) in enumerate(zip(own.rows, np.exp(own.scores) / np.exp(own.scores).sum(), strict=True)):
            plain["session_share"][row] += weight * share
            if listing == session[0]:
                plain["stored_rank"][row], plain["stored_share"][row] = rank, share
            else:
                plain["viewed_rank"][row] += weight * np.log1p(330 / (rank + 1.5))
    assert_equal(world, plain)


def test_what_other_travellers_opened_around_the_session(world):
    _, known, session, *_ = world
    rows, times, plain = known.journeys.rows, known.journeys.times, defaultdict(lambda: defaultdict(float))
    assert (rows == 0).sum() > MOST_VISITS
    for age, listing in enumerate(session):
        visits = sorted(np.flatnonzero(rows == listing), key=times.__getitem__)[-MOST_VISITS:]
        weight, suffix = 0.7 ** max(age - 1, 0) / (3 + len(visits)), "_session" * bool(age)
        for visit in (visit for visit in visits if visit // 30 != 5):
            for step, side in ((1, "after"), (-1, "before")):
                path = [e for e in range(visit + step, visit + step * (REACH + 1), step) if e // 30 == visit // 30]
                path = path[: [*rows[path], listing].index(listing)] if step == 1 else path
                moves = [e for e in path if rows[e] not in session and rows[e] != rows[e - step]]
                for number, event in enumerate(moves, 1):
                    soon = weight / (1 + 8 * abs(times[event] - times[visit]) / DAY)
                    plain[f"opened_{side}{suffix}"][rows[event]] += soon / number
                    plain[f"opened_around{suffix}"][rows[event]] += weight
                    plain["opened_next"][rows[event]] += soon * ((age, step, number) == (0, 1, 1))
    assert_equal(world, plain)


def test_the_travellers_own_past_and_the_stays_that_were_asked_for(world):
    journeys, plain = world[1].journeys, defaultdict(lambda: defaultdict(float))
    for event in range(150, 180):
        plain["own_visits"][journeys.rows[event]] += 1
        plain["own_freshness"][journeys.rows[event]] = 1 / (1 + (NOW - journeys.times[event]) / DAY / 7)
    for row in range(LISTINGS):
        own = (journeys.rows == row) & ~np.isnan(journeys.stays[:, 0])
        (guests, nights, ahead), booked = journeys.stays[own].T, journeys.types[own] == EventType.BOOKING
        first = ahead + journeys.times[own] // DAY - NOW // DAY
        plain["party_gap"][row] = np.log1p(guests).mean() - np.log1p(3) if own.any() else np.nan
        plain["party_was_asked_for"][row] = guests.max() >= 3 if own.any() else np.nan
        plain["asked_for_those_days"][row] = sum(max(4 - abs(day - 20), 0) for day in set(first))
        plain["booked_on_those_nights"][row] = (booked & (first < 24) & (first + nights > 20)).any()
    assert_equal(world, plain)


def test_likeness_to_the_session(world):
    catalog = world[0].catalog
    nearness, price = 3 / (1 + plain_distances(catalog)), np.log1p(catalog.number("price"))
    viewed = np.average(nearness[:, [0, 7, 3]], axis=1, weights=[1, 0.8, 0.64])
    assert_equal(world, {"viewed_nearness": viewed, "pair_price_gap": price - price[1]})


def test_a_pairs_signals_do_not_depend_on_its_list_or_its_batch(world):
    _, known, _, requests, lists, signals = world
    twice = lists.take(np.zeros(2, int))
    kept = np.random.default_rng(0).random(len(twice.rows)) < 0.5
    for name, values in signals_of(known, requests.take(np.zeros(2, int)), twice.where(kept)).items():
        np.testing.assert_array_equal(values, np.tile(signals[name], 2)[kept], name)


def test_a_sample_of_candidates_stands_for_its_whole_list(world):
    _, known, _, requests, lists, _ = world
    each, label = np.zeros(2_000, int), replace(lists_of({30: 1}), tags=np.uint8([17]))
    fold = LabelledRequests(known, requests, np.arange(1), lists, label, lists_of({31: 1})).take(each)
    examples = examples_of(fold, with_shown=True, seed=0)
    pairs = examples.pairs
    assert pairs.rows[pairs.tags > 0].tolist() == [30] * 2_000 and set(pairs.rows[examples.shown]) == {31}
    assert pairs.lengths.mean() < 20 and (1 / pairs.scores).sum() / 2_000 == pytest.approx(len(lists.rows), rel=0.02)
    assert 0.1 < (examples.requests.earlier[:, 0] < 0).mean() < 0.3
