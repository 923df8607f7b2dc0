"""Exact top-k search on the CPU, within one block of vectors.

A matrix library's products vary in their last bits with the shape of the batch. Here they only choose which
listings are worth scoring again by `dot`, which always gives the same answer.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import int64, uint32, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from altcg_core.lists.candidates import Candidates
from altcg_core.lists.selection import OutputBuffer, Workspace, keep_best, output_buffer, workspace
from altcg_core.rules.filter import RuleFilter, admit
from altcg_core.runtime.jit import inner_kernel, kernel
from altcg_core.search.shortlists import Shortlist, all_products
from altcg_core.search.vectors import as_float32, dot

_BINS = 512
_SAMPLE_STRIDE = 8
_MARGIN = 1.1
_BYTES_TO_BITS = np.uint64(0x0102040810204080)  # Multiplying by it gathers eight flags in the highest byte.
_BATCH_SCORES, _FEWEST_QUERIES = 2**22, 32


@dataclass(frozen=True)
class HostBlock:
    """A `VectorBlock` that is searched on the CPU: some catalog rows and their float32 vectors."""

    rows: np.ndarray
    vectors: np.ndarray
    shortlist: Shortlist | None

    @cached_property
    def error_bound(self) -> float:
        """Two ways of summing a product differ by at most this, times the length of the query."""
        return self.vectors.shape[1] * float(np.finfo(np.float32).eps) * _largest_norm(self.vectors)

    def batch_size(self, shortlist_size: int) -> int:
        products_per_query = min(shortlist_size, len(self.rows)) if self.shortlist else len(self.rows)
        return max(_FEWEST_QUERIES, _BATCH_SCORES // products_per_query)

    def lists(
        self, references: np.ndarray, queries: np.ndarray, rule_filter: RuleFilter, k: int, shortlist_size: int
    ) -> tuple[Candidates, np.ndarray]:
        queries, shortlist = as_float32(queries), self.shortlist if shortlist_size < len(self.rows) else None
        scored = shortlist(queries, self.vectors, shortlist_size) if shortlist else all_products(queries, self.vectors)
        width, block = scored[0].shape[1], (self.rows, self.vectors, self.error_bound)
        out, is_exact = output_buffer(len(references), len(references) * min(k, width)), np.empty(len(references), bool)
        _exact_lists(references, queries, *scored, *block, rule_filter, k, workspace(width), out, is_exact)
        return Candidates.of(references, out), is_exact


def filtered_top_k(
    references: np.ndarray, rows: np.ndarray, scores: np.ndarray, complete: bool, rule_filter: RuleFilter, k: int
) -> tuple[Candidates, np.ndarray]:
    """The best `k` of each shortlist that pass the rules, and whether each list is sure to be exact.

    The scores are final, and -inf means too far away. `complete` says that the shortlists hold every row of the block.
    """
    width = rows.shape[1]
    out, is_exact = output_buffer(len(references), len(references) * min(k, width)), np.empty(len(references), bool)
    _filtered_top_k(references, rows, scores, rule_filter, k, workspace(width), out, is_exact)
    return Candidates.of(references, out), is_exact | complete


@kernel
def _filtered_top_k(
    references: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
    rule_filter: RuleFilter,
    k: int,
    space: Workspace,
    out: OutputBuffer,
    is_exact: np.ndarray,
) -> None:
    for index, reference in enumerate(references):
        for i in range(rows.shape[1]):
            space.rows[i], space.scores[i] = rows[index, i], scores[index, i]
        lowest, count = scores[index].min(), admit(rule_filter, reference, space, np.int64(0), rows.shape[1])
        is_exact[index] = lowest == -np.inf or _count_above(space.scores[:count], lowest) >= k
        keep_best(space, count, k, out, index)


@kernel
def _exact_lists(
    references: np.ndarray,
    queries: np.ndarray,
    products: np.ndarray,
    indexes: np.ndarray,
    block_rows: np.ndarray,
    vectors: np.ndarray,
    error_bound: float,
    rule_filter: RuleFilter,
    k: int,
    space: Workspace,
    out: OutputBuffer,
    is_exact: np.ndarray,
) -> None:
    """Lower a floor until `k` admitted listings lie so far above it that none below it can overtake them."""
    rows, scores = space.rows, space.scores
    above, found = np.empty(_BINS, np.int64), np.empty(products.shape[1] + 1, np.uint32)
    words = np.zeros(-(-products.shape[1] // 64) * 8, np.uint64)
    tried_per_kept = 1.0  # Carried from query to query. It affects speed alone.
    for index, reference in enumerate(references):
        query, approximate, own_indexes = queries[index], products[index], indexes[index % len(indexes)]
        slack = error_bound * np.sqrt(dot(query, query))
        lowest, step = _histogram(approximate, above)
        level, ceiling, tried, count, safe = _BINS, np.float32(np.inf), 0, 0, 0
        while level > 0 and safe < k:
            wanted = _MARGIN * (k - safe + 2 * _SAMPLE_STRIDE) * tried_per_kept
            wanted += above[level] if level < _BINS else 0
            level -= 1
            while level > 0 and above[level] < wanted:
                level -= 1
            floor = np.float32(lowest + level * step if level else -np.inf)
            fresh = _between(approximate, floor, ceiling, words, found)
            for i in range(fresh):
                at = uint32(own_indexes[found[i]])
                rows[count + i], scores[count + i] = block_rows[at], at  # `admit` carries scores along.
            start, count = count, admit(rule_filter, reference, space, count, count + fresh)
            _score_again(query, vectors, scores[start:count])
            ceiling, tried, safe = floor, tried + fresh, _count_above(scores[:count], floor + slack)
            tried_per_kept = (tried + 1) / (count + 1)
        complete = len(approximate) == len(vectors)
        is_exact[index] = complete or _count_above(scores[:count], approximate.min() + slack) >= k
        keep_best(space, int64(count), k, out, index)


@inner_kernel
def _score_again(query: np.ndarray, vectors: np.ndarray, scores: np.ndarray) -> None:
    """`scores` come in as indexes into `vectors`."""
    for i in range(len(scores)):
        scores[i] = dot(query, vectors[uint32(scores[i])])


@kernel
def _histogram(values: np.ndarray, above: np.ndarray) -> tuple[float, float]:
    """Estimate how many values reach each of evenly spaced levels. Returns the lowest level and the spacing."""
    low = high = values[0]
    for i in range(0, len(values), _SAMPLE_STRIDE):
        low, high = min(low, values[uint64(i)]), max(high, values[uint64(i)])
    above[:] = 0
    step = (np.float64(high) - low) / (_BINS - 1)
    if step > 0:
        scale = 1 / step
        for i in range(0, len(values), _SAMPLE_STRIDE):
            above[min(uint32((np.float64(values[uint64(i)]) - low) * scale), uint32(_BINS - 1))] += _SAMPLE_STRIDE
    for level in range(_BINS - 2, -1, -1):
        above[level] += above[level + 1]
    return low, step


@kernel
def _between(values: np.ndarray, floor: float, ceiling: float, words: np.ndarray, found: np.ndarray) -> int:
    """Write the indexes of the values in `[floor, ceiling)` to `found`, and return their number.

    The comparisons are vectorized into a byte each, and 64 such bytes become the bits of one word.
    """
    flags, count = words.view(np.uint8), uint64(0)
    for i in range(len(values)):
        flags[i] = (values[i] >= floor) & (values[i] < ceiling)
    for first in range(0, len(words), 8):
        bits = uint64(0)
        for word in range(8):
            bits |= (words[uint64(first + word)] * _BYTES_TO_BITS) >> uint64(56) << uint64(8 * word)
        while bits:
            found[count] = uint64(8 * first) + trailing_zeros(bits)  # type: ignore[call-arg]
            bits, count = bits & (bits - uint64(1)), count + uint64(1)
    return int(int64(count))


@kernel
def _count_above(values: np.ndarray, limit: float) -> int:
    count = 0
    for i in range(len(values)):
        count += int(values[i] > limit)
    return count


@kernel
def _largest_norm(vectors: np.ndarray) -> float:
    squared = 0.0
    for i in range(len(vectors)):
        squared = max(squared, dot(vectors[i], vectors[i]))
    return np.sqrt(squared)
