import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of
from altcg_core.runtime.parallel import shards
from altcg_core.runtime.workers import Workers
from altcg_core.store.lists import write_lists
from tests.builders import as_dicts, lists_of

SCORES = st.floats(width=32, allow_nan=False) | st.sampled_from([0.0, -0.0, 0.5, 1.0])


@given(
    st.lists(st.dictionaries(st.integers(0, 2**20), SCORES, max_size=90), min_size=1, max_size=4), st.integers(1, 99)
)
def test_top_is_a_sort_by_score_then_row(lists, k):
    for found, scores in zip(as_dicts(lists_of(*lists).top(k)), lists, strict=True):
        assert list(found.items()) == sorted(scores.items(), key=lambda pair: (-pair[1], pair[0]))[:k]


def test_top_of_long_lists_with_many_ties():
    rng = np.random.default_rng(0)
    for distinct in (1, 3, 50, 100_000):
        rows, scores = rng.permutation(30_000), rng.lognormal(0, 3, distinct).astype(np.float32)
        scores = rng.choice(scores, len(rows))
        lists = lists_of(dict(zip(rows, scores, strict=True)))
        for k in (1, 10, 1_000, 30_000):
            assert lists.top(k).rows.tolist() == rows[np.lexsort((rows, -scores))][:k].tolist()


def test_a_short_list_of_tied_scores_is_a_prefix_of_a_long_one():
    lists = lists_of(dict.fromkeys(np.random.default_rng(0).permutation(50).tolist(), 1.0))
    assert lists.top(20).rows[:10].tolist() == lists.top(10).rows.tolist()


def test_tags_follow_their_pairs():
    lists = lists_of({4: 0.1, 5: 0.9}, {}, {5: 0.2})
    lists.tags[:] = [1, 2, 3]
    assert lists.top(1).tags.tolist() == [2, 3]


def test_pairs_are_located_within_their_own_list():
    assert lists_of({1: 0, 2: 0}, {1: 0}).locate_in(lists_of({2: 0}, {3: 0, 1: 0})).tolist() == [-1, 0, 2]


def test_offsets_pass_two_to_the_31():
    assert offsets_of(np.array([2**31 - 1, 5], np.int32)).tolist() == [0, 2**31 - 1, 2**31 + 4]


@pytest.mark.parametrize("packed", [False, True])
def test_stored_lists_read_back_in_any_subset(tmp_path, packed):
    rng = np.random.default_rng(0)
    lists = lists_of(*({int(row): rng.random() for row in rng.integers(99, size=n)} for n in rng.integers(4, size=700)))
    stored = write_lists(tmp_path, lists.references, lists.take, Workers(2), "lists", packed)
    assert len(stored.shards) == len(shards(lists.references)) > 1
    assert as_dicts(Candidates.join([stored.read(shard) for shard in stored.shards])) == as_dicts(lists)
    some = np.flatnonzero(rng.random(700) < 0.1)
    assert as_dicts(stored.read(some)) == as_dicts(lists.take(some))
