import duckdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from altcg_core.config.registry import BUILT_IN
from altcg_core.lists.fusion import Priority, Union, fuse, rank_normalized
from tests.builders import as_dicts, lists_of

FIRST, SECOND = lists_of({1: 9, 2: 5, 3: 1}), lists_of({3: 0.8, 4: 0.7, 5: 0.1, 1: 0})
ROWS = st.lists(st.integers(0, 30), unique=True, max_size=20)


def in_order(rows):
    return lists_of({row: -place for place, row in enumerate(rows)})


@pytest.mark.parametrize(
    ("fusion", "scores", "credited"),
    [
        ("rank_max", {1: 1, 3: 1, 4: 2 / 3, 2: 0.5, 5: 1 / 3}, [0, 1, 1, 0, 1]),
        ("min_max", {1: 1, 3: 1, 4: 0.875, 2: 0.5, 5: 0.125}, [0, 1, 1, 0, 1]),
        ("rrf", {3: 1 / 63 + 1 / 61, 1: 1 / 61 + 1 / 64, 2: 1 / 62, 4: 1 / 62, 5: 1 / 63}, [1, 0, 0, 1, 1]),
        ("priority", {1: 1, 2: 6 / 7, 3: 5 / 7, 4: 3 / 7, 5: 2 / 7}, [0, 0, 0, 1, 1]),
    ],
)
def test_worked_cases(fusion, scores, credited):
    pool = fuse([FIRST, SECOND], BUILT_IN.fusions[fusion], 10)
    assert pool.rows.tolist() == list(scores)
    assert pool.scores.tolist() == pytest.approx(list(scores.values()))
    assert pool.tags.tolist() == credited


@given(st.lists(st.integers(0, 5), min_size=1, max_size=12))
def test_normalized_ranks_equal_sql(scores):
    query = "SELECT 1 - percent_rank() OVER (ORDER BY s DESC) FROM unnest(?) t(s) ORDER BY s DESC"
    expected = [value for (value,) in duckdb.execute(query, [scores]).fetchall()]
    assert rank_normalized(lists_of(dict(enumerate(scores))).top(99)).tolist() == pytest.approx(expected, abs=1e-6)


@given(ROWS, ROWS, st.sets(st.integers(0, 30)), st.integers(1, 30), st.integers(0, 99))
def test_union_is_algorithm_1_and_never_loses_recall(first, second, relevant, k, seed):
    def wild_boost(pool, _sources):
        return np.random.default_rng(seed).uniform(0.1, 9, len(pool.rows))

    union = fuse([in_order(first), in_order(second)], Union, k, wild_boost).rows.tolist()
    assert union == (first + [row for row in second if row not in first])[:k]
    for depth in range(1, k + 1):
        assert len(relevant & set(union[:depth])) >= len(relevant & set(first[:depth]))


def test_boosts_come_before_the_cut_and_know_how_many_sources_agree():
    pool = fuse([FIRST, SECOND], Priority, 2, lambda _pool, sources: np.where(sources > 1, 2, 1))
    assert list(as_dicts(pool)[0]) == [1, 3]
