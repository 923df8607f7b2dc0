import itertools
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from altcg_core.data.truth import Outcome, Truth
from altcg_core.evaluation.metrics import KS, averages, per_listing
from tests.builders import KM, as_dicts, catalog_of, events_of, everyone, lists_of, plain_distances, random_view


def judged(lists, truth, catalog=None):
    truth = lists_of(*(dict.fromkeys(rows, 1) for rows in truth))
    truth.tags[:] = Outcome.CO_SESSION
    lists = lists_of(*({row: -place for place, row in enumerate(rows)} for rows in lists))
    return averages(per_listing(lists, truth, catalog or catalog_of(range(1_500))))


def test_truth_counts_a_listing_once():
    catalog = catalog_of("ABCXY")
    truth = Truth(catalog, events_of(catalog, [(1, "A"), (1, "B"), (2, "A"), (2, "B"), (2, "C")])).of(np.int32([0]))
    assert averages(per_listing(lists_of({1: 3, 3: 2, 4: 1}), truth, catalog))["co_session"]["recall@5"] == 0.5


def test_the_ideal_list_comes_from_the_truth():
    means = judged([range(1, 11)], [range(1, 21)])["co_session"]
    assert (means["ndcg@10"], means["recall@10"]) == (1, 0.5)
    assert means["ndcg@50"] < 0.7


def test_an_empty_list_scores_zero_and_a_listing_without_truth_is_not_judged():
    means = judged([[1], [], [1]], [[1], [2], []])
    assert (means["co_session"]["recall@5"], means["co_session"]["judged"]) == (0.5, 2)
    assert means["booked"] == {}
    assert means["lists"]["coverage"] == pytest.approx(2 / 3)


def test_mean_distance():
    catalog = catalog_of("abc", latitude=[1, 1 + KM, 1 + 3 * KM], longitude=[1, 1, 1])
    assert judged([[1, 2], [], []], [[], [], []], catalog)["lists"]["distance_km@5"] == pytest.approx(2, rel=1e-4)


RANX = """
import json, sys, ranx
qrels, run, metrics = json.load(sys.stdin)
print(json.dumps(ranx.evaluate(ranx.Qrels(qrels), ranx.Run(run), metrics)))
"""


def test_recall_and_ndcg_agree_with_ranx():
    rng = np.random.default_rng(0)
    lists = [rng.permutation(1_500)[: rng.integers(1, 1_200)].tolist() for _ in range(12)]
    truth = [rng.permutation(1_500)[: rng.integers(1, 400)].tolist() for _ in range(12)]
    qrels = {str(i): dict.fromkeys(map(str, rows), 1) for i, rows in enumerate(truth)}
    run = {str(i): {str(row): -place for place, row in enumerate(rows)} for i, rows in enumerate(lists)}
    task = json.dumps([qrels, run, [f"{name}@{k}" for name in ("recall", "ndcg") for k in KS]])
    uncompiled = os.environ | {"NUMBA_DISABLE_JIT": "1"}  # Compiling ranx takes most of a minute.
    expected = json.loads(subprocess.check_output([sys.executable, "-c", RANX], input=task.encode(), env=uncompiled))
    assert judged(lists, truth)["co_session"] == pytest.approx(expected | {"judged": 12}, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_truth_equals_a_plain_loop(seed):
    view = random_view(seed, listings=60, events=500)
    events, km = view.events, plain_distances(view.catalog)
    expected = [{} for _ in range(60)]
    for a, b in itertools.permutations(range(len(events)), 2):
        first, second, later = events.rows[a], events.rows[b], events.times[b] > events.times[a]
        bits, booked = 0, events.types[b] == 4
        if events.sessions[a] == events.sessions[b]:
            bits = Outcome.CO_SESSION | Outcome.LATER * int(later) | Outcome.BOOKED_IN_SESSION * int(booked)
        if (
            events.users[a] == events.users[b]
            and events.types[a] <= 1
            and booked
            and later
            and not km[first, second] > 40
        ):
            bits |= Outcome.BOOKED
        if bits and first != second:
            expected[first][second] = expected[first].get(second, 0) | bits
    truth = Truth(view.catalog, events).of(everyone(view))
    assert as_dicts(truth.with_scores(truth.tags)) == expected
