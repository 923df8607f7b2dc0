"""Searching a stored index a region at a time, so that the hard rules apply before a list is cut to K."""

from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from altcg_core.components import FoldContext
from altcg_core.data.regions import Region
from altcg_core.errors import AltcgError
from altcg_core.lists.candidates import Candidates
from altcg_core.rules.filter import RuleFilter
from altcg_core.rules.hard import admitted
from altcg_core.runtime.devices import device_kind, torch_device
from altcg_core.search.exact import HostBlock
from altcg_core.search.index import open_index
from altcg_core.search.shortlists import Shortlist, faiss_gpu_shortlist, faiss_shortlist
from altcg_core.search.vectors import BLOCK_VALUES, as_float32, validated
from altcg_core.sections import Section

if TYPE_CHECKING:
    from altcg_core.search.cuda import DeviceIndex

_SHORTLIST_GROWTH = 4
_GPU_QUERIES, _GPU_REACH = 2**11, 2**19


class VectorBlock(Protocol):
    """The vectors of some catalog rows, ready to be searched on the CPU or a GPU."""

    def batch_size(self, shortlist_size: int, /) -> int:
        """How many queries to give `lists` at once."""

    def lists(
        self, references: np.ndarray, queries: np.ndarray, rule_filter: RuleFilter, k: int, shortlist_size: int
    ) -> tuple[Candidates, np.ndarray]:
        """Each query's best `k` that pass the rules, and whether each list is sure to be exact.

        Only the `shortlist_size` highest products may be looked at, and the rules can leave too few of those.
        """


class SearchSettings(Section):
    """How embeddings are searched."""

    section = "search"

    mode: Literal["regional", "catalog"] = "regional"
    """`regional`: the best K among listings that pass the rules. `catalog`, as in the papers: the best K of the
    whole catalog, from which the rules then remove some."""


class VectorSearch:
    """Searches the index that `save_index` wrote to `folder`. Several threads may call it at once."""

    def __init__(self, context: FoldContext, folder: Path) -> None:
        self._view, self._index = context.view, open_index(folder, len(context.view.catalog))
        self._regional = context.settings(SearchSettings).mode == "regional"
        # Within a region, sifting all products is faster on a CPU than FAISS's own selection.
        self.shortlist: Shortlist | None = None if self._regional else faiss_shortlist
        self.on_device: DeviceIndex | None = None
        if device_kind(context.device) == "cuda":
            device = torch_device(context.device)
            if not self._regional and (shortlist := faiss_gpu_shortlist(device.index)):
                self.shortlist = shortlist
            else:
                from altcg_core.search import cuda

                self.on_device = cuda.DeviceIndex(self._index, context.view.catalog.points, device)
        threadpool_limits(1, "blas")  # The shards are what runs side by side.

    def search(self, references: np.ndarray, queries: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        """The `k` listings that have the highest inner product with each query, and pass the rules.

        List `i` is for `queries[i]`, under the rules of `references[i]`. References must be sorted, and may repeat.
        """
        listings, width = self._index.shape
        if queries.shape != (len(references), width):
            raise AltcgError(f"Expected {len(references)} queries of {width} values, not {queries.shape}.")
        queries = validated(queries, "query vector")
        if not self._regional:
            rows = np.arange(listings, dtype=np.int32)
            return admitted(self._search_rows(rows, references, queries, _without_rules(rule_filter), k), rule_filter)

        waiting: list[Region] = []
        located = np.count_nonzero(self._view.catalog.located[references])  # These come first.

        def in_region(region: Region) -> Candidates:
            """Search one region. That would leave a GPU idle, so there it is put off and joined to the next few."""
            waiting.append(region)
            own = slice(
                references.searchsorted(waiting[0].references[0]),
                references.searchsorted(region.references[-1], "right"),
            )
            enough = own.stop - own.start >= _GPU_QUERIES or sum(len(each.reach) for each in waiting) >= _GPU_REACH
            if self.on_device and not enough and own.stop < located:
                return Candidates.empty(references[:0])
            reach = _union([each.reach for each in waiting])
            waiting.clear()
            return self._search_rows(reach[rule_filter.eligible[reach]], references[own], queries[own], rule_filter, k)

        return self._view.regions.each(references, rule_filter.radius_km, in_region)

    def _search_rows(
        self, rows: np.ndarray, references: np.ndarray, queries: np.ndarray, rule_filter: RuleFilter, k: int
    ) -> Candidates:
        """Search among `rows`, a block at a time, so that memory does not grow with their number."""
        if not (len(rows) and len(references)):
            return Candidates.empty(references)
        size = self.on_device.block_rows if self.on_device else BLOCK_VALUES // self._index.shape[1]
        blocks = (self._block(rows[start : start + size]) for start in range(0, len(rows), size))
        lists = (_search_block(block, references, queries, rule_filter, k, 2 * k + 32) for block in blocks)
        return reduce(lambda first, second: first.followed_by(second).top(k), lists)

    def _block(self, rows: np.ndarray) -> VectorBlock:
        if self.on_device:
            return self.on_device.block(rows)
        return HostBlock(rows, as_float32(self._index[rows]), self.shortlist)


def _search_block(
    block: VectorBlock,
    references: np.ndarray,
    queries: np.ndarray,
    rule_filter: RuleFilter,
    k: int,
    shortlist_size: int,
) -> Candidates:
    """Search one block in batches. A list that may not be exact is made again from a longer shortlist."""
    size, parts = block.batch_size(shortlist_size), []
    for start in range(0, len(references), size):
        owners, batch = references[start : start + size], queries[start : start + size]
        lists, is_exact = block.lists(owners, batch, rule_filter, k, shortlist_size)
        if not is_exact.all():
            again = _search_block(
                block, owners[~is_exact], batch[~is_exact], rule_filter, k, shortlist_size * _SHORTLIST_GROWTH
            )
            chosen = np.where(is_exact, np.arange(len(owners)), len(owners) + np.cumsum(~is_exact) - 1)
            lists = Candidates.join([lists, again]).take(chosen)
        parts.append(lists)
    return Candidates.join(parts)


def _union(parts: list[np.ndarray]) -> np.ndarray:
    if len(parts) == 1:
        return parts[0]
    rows = np.sort(np.concatenate(parts))  # Many times faster than `np.unique`.
    return rows[np.append(True, rows[1:] != rows[:-1])]


def _without_rules(rule_filter: RuleFilter) -> RuleFilter:
    """A rule filter that refuses only the reference itself."""
    return rule_filter._replace(
        max_squared_chord=np.inf,
        points=np.zeros(rule_filter.points.shape),
        eligible=np.ones_like(rule_filter.eligible),
        pair_rules=None,
    )
