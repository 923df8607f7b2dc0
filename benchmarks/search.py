"""Regional search under the rules, against a flat FAISS index for each market, and against NumPy doing the same.

The vectors are stand-ins that cluster by market and city, as learned ones do. All answer every `stride`-th shard of the
catalog. The peers apply no rule, and miss neighbours across a market's edge. Building the indexes is not timed.
"""

import tempfile
from pathlib import Path

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from altcg_core.components import FoldContext
from altcg_core.data.catalog import Catalog
from altcg_core.lists.geo import EARTH_KM
from altcg_core.rules.filter import RuleFilter
from altcg_core.rules.hard import Rules
from altcg_core.runtime.parallel import in_parallel, shards
from altcg_core.search import SearchSettings, VectorSearch, save_index
from benchmarks.marketplace import simulated_folder, view_of
from benchmarks.timing import THREADS, ratio_of, side_by_side

_QUERIES_AT_ONCE = 256


def run(listings: int = 200_000, dimensions: int = 64, k: int = 1_000, stride: int = 10) -> dict:
    with view_of(simulated_folder(listings, 0)) as view, tempfile.TemporaryDirectory() as folder:
        vectors, rule_filter = stand_ins(view.catalog, dimensions), Rules().filter_for(view.catalog)
        save_index(Path(folder), vectors)
        search = VectorSearch(FoldContext(view, {SearchSettings: SearchSettings()}), Path(folder))
        check(search, view.catalog, vectors, rule_filter, k)
        chosen, markets = shards(np.arange(len(vectors), dtype=np.int32))[::stride], view.catalog.codes("market")
        asked = np.concatenate(chosen)
        jobs = [(vectors[asked[markets[asked] == m]], vectors[markets == m]) for m in np.unique(markets[asked])]
        indexes = [faiss.IndexFlatIP(dimensions) for _ in jobs]
        for index, (_, members) in zip(indexes, jobs, strict=True):
            index.add(members)
        faiss.cvar.distance_compute_blas_threshold = 0  # Matrix products, however few a market's queries are.

        def ours() -> None:
            list(
                in_parallel(lambda rows: search.search(rows, vectors[rows], rule_filter, k), chosen, THREADS, "search")
            )

        def with_faiss() -> None:
            with threadpool_limits(THREADS):
                for index, (queries, _) in zip(indexes, jobs, strict=True):
                    index.search(queries, min(k, index.ntotal))

        def with_numpy() -> None:
            steps = [
                (q[at : at + _QUERIES_AT_ONCE], own) for q, own in jobs for at in range(0, len(q), _QUERIES_AT_ONCE)
            ]
            list(in_parallel(lambda step: top_products(*step, k), steps, THREADS, "NumPy"))

        seconds = side_by_side({"altcg": ours, "FAISS by market": with_faiss, "NumPy by market": with_numpy})
    sizes = {"listings": listings, "queries": len(asked), "dimensions": dimensions, "k": k, "threads": THREADS}
    reach = np.average([len(members) for _, members in jobs], weights=[len(queries) for queries, _ in jobs])
    return {"ratio": ratio_of(seconds), "seconds": seconds, "listings_in_a_market": reach, **sizes}


def top_products(queries: np.ndarray, vectors: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each query's `k` highest products in order, and their vectors' indexes."""
    products, k = queries @ vectors.T, min(k, len(vectors))
    top = np.argpartition(products, -k, axis=1)[:, -k:]
    scores = np.take_along_axis(products, top, 1)
    order = np.argsort(-scores, axis=1)
    return np.take_along_axis(scores, order, 1), np.take_along_axis(top, order, 1)


def stand_ins(catalog: Catalog, dimensions: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((len(catalog), dimensions), np.float32)
    for codes in (catalog.codes("market"), catalog.place("city")):
        vectors += rng.standard_normal((codes.max() + 2, dimensions), np.float32)[codes]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def check(search: VectorSearch, catalog: Catalog, vectors: np.ndarray, rule_filter: RuleFilter, k: int) -> None:
    """Brute force over the whole catalog, with the distance rule written out, for a sample of listings."""
    rows = np.sort(np.random.default_rng(1).choice(np.flatnonzero(catalog.located), 30)).astype(np.int32)
    lists, markets = search.search(rows, vectors[rows], rule_filter, k), catalog.codes("market")
    for index, row in enumerate(rows):
        cosines = catalog.points @ catalog.points[row]
        near = np.where(np.isnan(cosines), markets == markets[row], cosines >= np.cos(40 / EARTH_KM))
        allowed = near & rule_filter.eligible
        allowed[row] = False
        found = lists.between(index, index + 1)
        assert allowed[found.rows].all()
        np.testing.assert_allclose(found.scores, np.sort(vectors[allowed] @ vectors[row])[::-1][:k], atol=1e-5)
