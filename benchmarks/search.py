"""Regional search under the rules, against FAISS over the whole catalog with no rules.

The vectors are stand-ins that cluster by market and city, as learned ones do. altcg answers every
`stride`-th shard of the catalog, and the peers a random sample. Building the indexes is not timed.
"""

import tempfile
import time
from collections.abc import Callable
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
from benchmarks.timing import THREADS, best_time

IVF_RECALL = 0.99
TUNING_QUERIES = 100


def run(listings: int = 2_000_000, dimensions: int = 64, k: int = 1_000, sample: int = 1_000, stride: int = 1) -> dict:
    with view_of(simulated_folder(listings, 0)) as view, tempfile.TemporaryDirectory() as folder:
        vectors, rule_filter = stand_ins(view.catalog, dimensions), Rules().filter_for(view.catalog)
        queries = vectors[np.random.default_rng(0).choice(len(vectors), sample)]
        with threadpool_limits(THREADS):
            rates, probes = peers(vectors, queries, k)

        save_index(Path(folder), vectors)
        search = VectorSearch(FoldContext(view, {SearchSettings: SearchSettings()}), Path(folder))
        check(search, view.catalog, vectors, rule_filter, k)
        chosen = shards(np.arange(len(vectors), dtype=np.int32))[::stride]

        def pairs_of(shard: np.ndarray) -> int:
            return len(search.search(shard, vectors[shard], rule_filter, k).rows)

        own = rate(lambda: sum(in_parallel(pairs_of, chosen, THREADS, "search")), sum(map(len, chosen)))
    return {
        "ratio": own["wall"] / rates["FAISS flat"]["wall"],
        "ratio_to_ivf": own["wall"] / rates["FAISS IVF"]["wall"],
        "queries_per_second": {"altcg": own, **rates},
        "ivf": probes,
        **{"listings": listings, "dimensions": dimensions, "k": k, "stride": stride, "threads": THREADS},
    }


def stand_ins(catalog: Catalog, dimensions: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((len(catalog), dimensions), np.float32)
    for codes in (catalog.codes("market"), catalog.place("city")):
        vectors += rng.standard_normal((codes.max() + 2, dimensions), np.float32)[codes]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def rate(function: Callable[[], object], queries: int) -> dict[str, float]:
    """Queries a second, by the clock and by the processor time of all threads."""
    start = time.process_time()
    return {"wall": queries / best_time(function, 1), "cpu": queries / (time.process_time() - start)}


def peers(vectors: np.ndarray, queries: np.ndarray, k: int) -> tuple[dict, dict]:
    """IVF gets the fewest probes at which it finds 99% of the flat index's answers."""
    flat, answers = faiss.IndexFlatIP(vectors.shape[1]), []
    flat.add(vectors)
    faiss.cvar.distance_compute_blas_threshold = 0  # The sample gets the matrix products that all queries would.
    rates = {"FAISS flat": rate(lambda: answers.extend(flat.search(queries, k)[1]), len(queries))}
    ivf = faiss.index_factory(vectors.shape[1], f"IVF{int(len(vectors) ** 0.5)},Flat", faiss.METRIC_INNER_PRODUCT)
    ivf.train(np.random.default_rng(0).choice(vectors, min(len(vectors), 40 * ivf.nlist), replace=False))
    ivf.add(vectors)

    def recall(probes: int) -> float:
        ivf.nprobe = probes
        found = ivf.search(queries[:TUNING_QUERIES], k)[1]
        return float(np.mean([np.isin(exact, some).mean() for exact, some in zip(answers, found, strict=False)]))

    probes = 1
    while (reached := recall(probes)) < IVF_RECALL:
        probes += probes // 4 + 1
    rates["FAISS IVF"] = rate(lambda: ivf.search(queries, k), len(queries))
    return rates, {"lists": ivf.nlist, "probes": probes, "recall": reached}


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
