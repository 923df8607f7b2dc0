"""IBKNN with the amenity boost and the rules, against sparse libraries that do just the audience overlap.

Everyone starts from a user-listing matrix and its transpose, and ends with lists in memory. All get the same rows
in the same order, which is altcg's geographic one: it makes the peers about a third quicker than the order of the ids.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import similaripy
from implicit.nearest_neighbours import all_pairs_knn
from sparse_dot_topn import sp_matmul_topn

from altcg_core.components import FoldContext
from altcg_core.data.view import AsOfView
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.geo import EARTH_KM
from altcg_core.rules.hard import Rules
from altcg_core.runtime.parallel import in_parallel, shards
from altcg_core.sources.ibknn import Ibknn, IbknnSettings
from benchmarks.marketplace import simulated_folder, view_of
from benchmarks.timing import THREADS, ratio_of, side_by_side


def run(listings: int = 200_000, events: int = 3_000_000, k: int = 1_000) -> dict:
    with view_of(simulated_folder(listings, events)) as view:
        everyone = np.arange(len(view.catalog), dtype=np.int32)
        audiences = view.users.audiences
        by_listing = sp.csr_matrix((np.ones(len(audiences.targets), np.float32), audiences.targets, audiences.offsets))

        def ours() -> list[Candidates]:
            source, rule_filter = (
                Ibknn(FoldContext(view, {IbknnSettings: IbknnSettings()})),
                Rules().filter_for(view.catalog),
            )
            return list(
                in_parallel(lambda shard: source.retrieve(shard, rule_filter, k), shards(everyone), THREADS, "ibknn")
            )

        lists = Candidates.join(ours())
        check(lists, view, by_listing, by_listing.T.tocsr(), k)
        # similaripy fails on a matrix that ends in an empty row.
        seconds = side_by_side({"altcg": ours, **peers(by_listing[view.audience > 0], k)})
    sizes = {"listings": listings, "events": events, "k": k, "pairs": len(lists.rows), "threads": THREADS}
    return {"ratio": ratio_of(seconds), "seconds": seconds, **sizes}


def peers(by_listing: sp.csr_matrix, k: int) -> dict[str, Callable[[], object]]:
    by_listing.sort_indices()
    by_user = by_listing.T.tocsr()
    doubles = by_user.astype(np.float64)
    return {
        "sparse_dot_topn": lambda: sp_matmul_topn(by_listing, by_user, top_n=k, sort=True, n_threads=THREADS),
        "similaripy": lambda: similaripy.jaccard(by_listing, by_user, k=k, num_threads=THREADS, verbose=False),
        "implicit": lambda: all_pairs_knn(doubles, k, num_threads=THREADS, show_progress=False),
    }


def check(lists: Candidates, view: AsOfView, by_listing: sp.csr_matrix, by_user: sp.csr_matrix, k: int) -> None:
    """Equations 1 to 3 and the rules, written out plainly for a sample of listings."""
    catalog, audience = view.catalog, np.diff(by_listing.indptr)
    amenities = catalog.amenity_matrix()[0].astype(np.float64)
    sizes = amenities.sum(axis=1)
    shown = (catalog.number("active") != 0) & (catalog.number("open_days") != 0)
    for row in np.random.default_rng(0).choice(np.flatnonzero(catalog.located), 200):
        shared = by_listing[row] @ by_user
        others, both = shared.indices, shared.data
        km = EARTH_KM * np.arccos(np.clip(catalog.points[others] @ catalog.points[row], -1, 1))
        near = np.where(np.isnan(km), catalog.codes("market")[others] == catalog.codes("market")[row], km <= 40)
        common = amenities[others] @ amenities[[row]].toarray()[0]
        boost = common / np.maximum(sizes[others] + sizes[row] - common, 1)
        boost *= 0.2 * (1 - np.exp(-0.2 * np.minimum(sizes[others], sizes[row])))
        scores = both / (audience[others] + audience[row] - both) * (1 + boost)
        expected = np.sort(scores[near & shown[others] & (others != row)])[::-1][:k]
        np.testing.assert_allclose(lists.between(row, row + 1).scores, expected, rtol=1e-5)
