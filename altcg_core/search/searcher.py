"""Searching a stored index a region at a time, so that the rules come before the cut."""

from functools import reduce
from pathlib import Path
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from altcg_core.candidates import Candidates
from altcg_core.components import Work
from altcg_core.errors import AltcgError
from altcg_core.gate import Gate
from altcg_core.options import Options
from altcg_core.regions import Region
from altcg_core.rules import admitted
from altcg_core.search.exact import Block, block_of, exact_lists
from altcg_core.search.index import BLOCK_VALUES, checked, open_index
from altcg_core.search.shortlists import all_products, faiss_shortlist, gpu_shortlist

_BATCH_SCORES = 2**22
_FEWEST_QUERIES = 32
_SHORTLIST_GROWTH = 4


class SearchSettings(Options):
    """How embeddings are searched."""

    section = "search"

    mode: Literal["regional", "catalog"] = "regional"
    """`regional`: the best K among listings that pass the rules. `catalog`, as in the papers: the best K of the
    whole catalog, from which the rules then remove some."""


class VectorSearch:
    """Searches the index that `save_index` wrote to `folder`. Several threads may call it at once."""

    def __init__(self, work: Work, folder: Path) -> None:
        self._view, self._index = work.view, open_index(folder, len(work.view.catalog))
        self._regional = work.options(SearchSettings).mode == "regional"
        # Within a region, sifting all products is faster on a CPU than FAISS's own selection.
        self.shortlist = gpu_shortlist(work.device, work.threads) or (None if self._regional else faiss_shortlist)
        threadpool_limits(1, "blas")  # The shards are what runs side by side.

    def search(self, references: np.ndarray, queries: np.ndarray, gate: Gate, k: int) -> Candidates:
        """List `i` is for `queries[i]`, under the rules of `references[i]`. References never fall, but may repeat."""
        import faiss

        if queries.shape != (len(references), self._index.d):
            raise AltcgError(f"Expected {len(references)} queries of {self._index.d} values, not {queries.shape}.")
        faiss.omp_set_num_threads(1)  # For the calling thread alone.
        queries = checked(queries, "query vector")
        if not self._regional:
            everything = np.arange(self._index.ntotal, dtype=np.int32)
            return admitted(self._among(everything, references, queries, _open(gate), k), gate)

        def in_region(region: Region) -> Candidates:
            own = queries[np.searchsorted(references, region.references[0]) :][: len(region.references)]
            return self._among(region.reach[gate.eligible[region.reach]], region.references, own, gate, k)

        return self._view.regions.each(references, gate.radius_km, in_region)

    def _among(self, rows: np.ndarray, references: np.ndarray, queries: np.ndarray, gate: Gate, k: int) -> Candidates:
        if not (len(rows) and len(references)):
            return Candidates.empty(references)
        parts = np.array_split(rows, -(-len(rows) * self._index.d // BLOCK_VALUES))
        blocks = (block_of(part, self._index.reconstruct_batch(part)) for part in parts)
        lists = (self._in_block(block, references, queries, gate, k, 2 * k + 32) for block in blocks)
        return reduce(lambda first, second: _merged(first, second, k), lists)

    def _in_block(
        self, block: Block, references: np.ndarray, queries: np.ndarray, gate: Gate, k: int, fetch: int
    ) -> Candidates:
        shortlist = self.shortlist if fetch < len(block.rows) else None
        size = max(_FEWEST_QUERIES, _BATCH_SCORES // (fetch if shortlist else len(block.rows)))
        parts = []
        for start in range(0, len(references), size):
            owners, batch = references[start : start + size], queries[start : start + size]
            scored = shortlist(batch, block.vectors, fetch) if shortlist else all_products(batch, block.vectors)
            lists, certain = exact_lists(owners, batch, scored, block, gate, k)
            if not certain.all():
                again = self._in_block(block, owners[~certain], batch[~certain], gate, k, fetch * _SHORTLIST_GROWTH)
                chosen = np.where(certain, np.arange(len(owners)), len(owners) + np.cumsum(~certain) - 1)
                lists = Candidates.join([lists, again]).take(chosen)
            parts.append(lists)
        return Candidates.join(parts)


def _open(gate: Gate) -> Gate:
    """A gate that refuses only the listing itself."""
    return gate._replace(
        points=np.zeros(gate.points.shape),
        eligible=np.ones_like(gate.eligible),
        min_capacity_ratio=np.nan,
        max_capacity_ratio=np.nan,
    )


def _merged(first: Candidates, second: Candidates, k: int) -> Candidates:
    both = Candidates.join([first, second]).take(np.arange(2 * len(first.references)).reshape(2, -1).T.ravel())
    return Candidates(first.references, both.offsets[::2].copy(), both.rows, both.scores, both.tags).top(k)
