import math
import tracemalloc

import faiss
import numpy as np
import pytest

from altcg_core.components import FoldContext
from altcg_core.errors import AltcgError
from altcg_core.lists.candidates import Candidates
from altcg_core.rules.hard import Rules
from altcg_core.runtime.parallel import in_parallel
from altcg_core.search import SearchSettings, VectorSearch, save_index, searcher
from altcg_core.search import vectors as vector_files
from altcg_core.search.index import open_index
from altcg_core.search.shortlists import faiss_shortlist
from tests.builders import as_dicts, assert_best_of, catalog_of, everyone, plain_allowed, random_view, view_of

SHORTLISTS = {"all products": None, "faiss": faiss_shortlist}


@pytest.fixture(scope="module", params=[0.9, 0.0], ids=["mostly located", "no coordinates"])
def view(request):
    return random_view(2, listings=700, events=10, located=request.param)


def search_of(view, vectors, folder, mode="regional"):
    save_index(folder, vectors)
    return VectorSearch(FoldContext(view, {SearchSettings: SearchSettings(mode=mode)}), folder)


def random_vectors(view, width=64, seed=0):
    return np.random.default_rng(seed).normal(size=(len(view.catalog), width)).astype(np.float32)


def in_order(lists):
    return [list(scores.items()) for scores in as_dicts(lists)]


@pytest.mark.parametrize(("k", "radius_km"), [(5, 40), (60, 15), (1_000, 40)])
@pytest.mark.parametrize("precision", [np.float32, np.float16])
def test_regional_search_equals_brute_force_under_the_rules(view, k, radius_km, precision, tmp_path):
    vectors, queries = random_vectors(view).astype(precision), random_vectors(view, seed=1)
    rule_filter = Rules(radius_km=radius_km).filter_for(view.catalog)
    lists = search_of(view, vectors, tmp_path).search(everyone(view), queries, rule_filter, k)
    assert_best_of(lists, queries @ vectors.T.astype(np.float64), plain_allowed(view.catalog, radius_km), k)


@pytest.mark.parametrize("shortlist", SHORTLISTS)
def test_lists_do_not_depend_on_the_batch_the_block_or_the_library(view, shortlist, tmp_path, monkeypatch):
    # Near copies of a few vectors, whose order hangs on the last bits, and exact copies, which tie.
    vectors = random_vectors(view, 200)[everyone(view) % 7] + 1e-7 * random_vectors(view, 200, 1)[everyone(view) // 2]
    references = np.repeat(everyone(view)[::3], 3)
    queries = np.random.default_rng(2).normal(size=(len(references), 200)).astype(np.float32)
    queries[::5] = 0
    search, rule_filter = search_of(view, vectors, tmp_path), Rules().filter_for(view.catalog)
    expected = search.search(references, queries, rule_filter, 20)

    search.shortlist = SHORTLISTS[shortlist]
    monkeypatch.setattr(searcher, "BLOCK_VALUES", 200 * 150)
    batches = np.split(np.arange(len(references)), [1, 2, 40, 41, 300])
    parts = in_parallel(
        lambda some: search.search(references[some], queries[some], rule_filter, 20), batches, 2, "search"
    )
    assert in_order(Candidates.join(list(parts))) == in_order(expected)
    assert in_order(search.search(references, queries, rule_filter, 6)) == in_order(expected.head(6))


@pytest.mark.parametrize("width", [7, 32, 384])
def test_a_score_of_half_precision_vectors_is_their_exact_product_rounded_once(width):
    """So it cannot depend on the order in which a CPU sums."""
    vectors = np.random.default_rng(0).normal(1, 1, (300, width))
    vectors = vector_files.as_float32(np.float16(vectors / np.linalg.norm(vectors, axis=1, keepdims=True)))
    a, b = np.arange(300), np.arange(300)[::-1].copy()
    exact = [math.fsum(products) for products in vectors[a].astype(np.float64) * vectors[b]]
    np.testing.assert_array_equal(vector_files.pair_products(vectors, a, b), np.float32(exact))


def test_catalog_mode_filters_the_top_of_a_flat_index(view, tmp_path):
    # Sums of these products are exact in float32, so FAISS gives the same ones on every CPU.
    vectors, allowed = np.round(random_vectors(view) * 128) / 128, plain_allowed(view.catalog)
    search, rule_filter = search_of(view, vectors, tmp_path, "catalog"), Rules().filter_for(view.catalog)
    lists = search.search(everyone(view), vectors, rule_filter, 30)
    scores, rows = faiss.read_index(str(tmp_path / "index.faiss")).search(vectors, 40)
    best = np.take_along_axis(rows, np.lexsort((rows, -scores)), axis=1)[:, :31]
    expected = [[other for other in others if allowed[row, other]] for row, others in enumerate(best)]
    assert [list(scores) for scores in as_dicts(lists)] == expected


@pytest.mark.parametrize("precision", [np.float32, np.float16])
def test_an_index_written_in_chunks_is_the_file_that_faiss_writes(precision, tmp_path, monkeypatch):
    vectors = np.random.default_rng(0).normal(size=(50, 7)).astype(precision)
    whole = faiss.index_factory(7, "Flat" if precision == np.float32 else "SQfp16", faiss.METRIC_INNER_PRODUCT)
    whole.add(vectors)
    assert save_index(tmp_path, iter(np.split(vectors, [1, 20]))).summary["rows"] == 50
    assert (tmp_path / "index.faiss").read_bytes() == faiss.serialize_index(whole).tobytes()
    monkeypatch.setattr(vector_files, "_MOST_MAPPED_BYTES", 0)
    index = open_index(tmp_path, 50)
    for rows in (np.array([49, 3, 3]), slice(10, 60)):
        np.testing.assert_array_equal(index[rows], vectors[rows])
    with pytest.raises(AltcgError, match="Expected vectors of 7"):
        save_index(tmp_path, [vectors, vectors[:, :3]])


@pytest.mark.parametrize("places", [{}, {"latitude": [1] * 8_000, "longitude": [1] * 8_000}], ids=["none", "one"])
def test_memory_is_bounded_by_a_block_however_many_listings_are_in_reach(places, tmp_path, monkeypatch):
    view = view_of(catalog_of(range(8_000), **places))
    vectors, rule_filter = random_vectors(view, 256), Rules().filter_for(view.catalog)
    search, references = search_of(view, vectors, tmp_path), everyone(view)[:20]
    expected = search.search(references, vectors[references], rule_filter, 10)
    monkeypatch.setattr(searcher, "BLOCK_VALUES", 256 * 250)
    search.search(references, vectors[references], rule_filter, 10)  # Compiles the merging of blocks.
    tracemalloc.start()
    lists = search.search(references, vectors[references], rule_filter, 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert in_order(lists) == in_order(expected)
    assert peak < vectors.nbytes / 8


def test_identical_listings_find_each_other_but_not_themselves(tmp_path):
    view, vectors = view_of(catalog_of("abc")), np.ones((3, 64), np.float32)
    lists = search_of(view, vectors, tmp_path).search(everyone(view), vectors, Rules().filter_for(view.catalog), 10)
    assert as_dicts(lists) == [{1: 64, 2: 64}, {0: 64, 2: 64}, {0: 64, 1: 64}]


def test_bad_vectors_and_another_catalogs_index_are_refused(tmp_path):
    view, vectors = view_of(catalog_of("abc")), np.ones((3, 8), np.float32)
    search, rule_filter = search_of(view, vectors, tmp_path), Rules().filter_for(view.catalog)
    with pytest.raises(AltcgError, match="query vector holds NaN"):
        search.search(everyone(view), vectors * np.nan, rule_filter, 2)
    with pytest.raises(AltcgError, match="3 queries of 8 values"):
        search.search(everyone(view), vectors[:, :4], rule_filter, 2)
    for bad in (vectors * np.nan, np.float16(vectors * -np.inf)):
        with pytest.raises(AltcgError, match="listing vector holds NaN"):
            save_index(tmp_path, bad)
    save_index(tmp_path, vectors)
    with pytest.raises(AltcgError, match="holds 3 listings"):
        VectorSearch(FoldContext(view_of(catalog_of("abcd")), {SearchSettings: SearchSettings()}), tmp_path)
