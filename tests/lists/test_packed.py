import numpy as np
import pytest

from altcg_core.lists.candidates import STEPS_A_UNIT, Candidates
from altcg_core.lists.sparse import offsets_of
from altcg_core.store.packed import BYTES_FILE, PackedLists, pack, write_packed


def written(folder, lists, listings):
    parts = [pack(lists.between(0, 7)), pack(lists.between(7, len(lists.references)))]
    lengths, sizes = np.zeros((2, listings), np.int64)
    lengths[lists.references], sizes[lists.references] = write_packed(folder, parts)
    return PackedLists(folder, offsets_of(sizes), offsets_of(lengths))


@pytest.mark.parametrize("seed", range(4))
def test_any_lists_come_back_as_they_were(tmp_path, seed):
    rng = np.random.default_rng(seed)
    references, offsets = np.sort(rng.permutation(50)[:30]).astype(np.int32), offsets_of(rng.integers(0, 9, 30))
    rows, tags = rng.integers(2**31, size=offsets[-1], dtype=np.int32), rng.integers(256, size=offsets[-1], dtype="u1")
    odd = rng.choice([0, np.inf, -np.inf, 3e38, -3e38, 1e-40, 1 / 3], len(rows))
    scores = odd if seed % 2 else np.rint(rng.normal(0, 100, len(rows)) * STEPS_A_UNIT) / STEPS_A_UNIT
    lists, order = Candidates(references, offsets, rows, scores.astype(np.float32), tags), rng.permutation(30)
    stored = written(tmp_path, lists, 50)
    for name in ("references", "offsets", "rows", "scores", "tags"):
        np.testing.assert_array_equal(getattr(stored.read(references[order]), name), getattr(lists.take(order), name))
    assert not len(stored.read(np.setdiff1d(np.arange(50), references)).rows)


def test_a_slates_lists_of_neighbours_take_about_four_bytes_a_pair(tmp_path):
    rng, references = np.random.default_rng(0), np.arange(20, dtype=np.int32)
    scores = -np.cumsum(rng.integers(60, size=(20, 300)), axis=1).ravel().astype(np.float32) / STEPS_A_UNIT
    rows, tags = rng.integers(10_000, size=6_000, dtype=np.int32), rng.integers(5, size=6_000, dtype="u1")
    written(tmp_path, Candidates(references, np.arange(21) * 300, rows, scores, tags), 20)
    assert (tmp_path / BYTES_FILE).stat().st_size < 4 * 6_000
