"""Searching on a GPU. Importing this module loads torch and Triton.

One kernel reads a region's vectors in place, multiplies them with its queries, and blanks what is out of reach. It
always sums in the same order, so a score does not depend on its batch. The rules still have the last word.
"""

# Triton reads a kernel's annotations as instructions, so kernels have none but `constexpr`.
# mypy: allow-untyped-defs

import threading
from dataclasses import dataclass

import numpy as np
import torch
import triton
import triton.language as tl

from altcg_core.lists.candidates import Candidates
from altcg_core.rules.filter import RuleFilter
from altcg_core.search.exact import filtered_top_k
from altcg_core.search.vectors import BLOCK_VALUES, StoredVectors, chunks_of

_BATCH_SCORES, _BATCH_RESULTS, _RESIDENT_BLOCK = 2**27, 2**22, 2**18
_SHARE_OF_MEMORY = 0.6
_TILE = {"QUERIES": 64, "ROWS": 128, "DEPTH": 32}
_CHORD_SLACK = 1e-6  # Six metres, which is far more than float32 moves a point.


class DeviceIndex:
    """An index on a GPU. The vectors stay there if they fit, and else each block is sent when it is needed."""

    def __init__(self, stored: StoredVectors, points: np.ndarray, device: torch.device) -> None:
        self.device, self._stored, self._vectors = device, stored, None
        self.points = torch.from_numpy(points.astype(np.float32)).to(device)
        self.lock = threading.Lock()
        """Threads take turns on the device, so that they reuse one buffer of scores."""
        if stored.nbytes < _SHARE_OF_MEMORY * free_bytes(device):
            self._vectors = torch.empty(stored.shape, dtype=getattr(torch, stored.dtype.name), device=device)
            for part, chunk in zip(
                self._vectors.split(BLOCK_VALUES // stored.shape[1]), chunks_of(stored), strict=True
            ):
                part.copy_(torch.from_numpy(chunk))
        self.block_rows = BLOCK_VALUES // stored.shape[1] if self._vectors is None else _RESIDENT_BLOCK

    def block(self, rows: np.ndarray) -> "DeviceBlock":
        """These catalog rows, ready to be searched."""
        on_device = torch.from_numpy(rows).to(self.device)
        if self._vectors is not None:
            return DeviceBlock(self, rows, on_device, self._vectors, on_device)
        vectors = torch.from_numpy(self._stored[rows]).to(self.device)
        indexes = torch.arange(len(rows), dtype=on_device.dtype, device=self.device)
        return DeviceBlock(self, rows, on_device, vectors, indexes)


@dataclass(frozen=True)
class DeviceBlock:
    """A `VectorBlock` that is searched on a GPU."""

    index: DeviceIndex
    rows: np.ndarray
    device_rows: torch.Tensor
    vectors: torch.Tensor
    indexes: torch.Tensor
    """Where each row is in `vectors`."""

    def batch_size(self, shortlist_size: int) -> int:
        return max(1, min(_BATCH_SCORES // len(self.rows), _BATCH_RESULTS // min(shortlist_size, len(self.rows))))

    def lists(
        self, references: np.ndarray, queries: np.ndarray, rule_filter: RuleFilter, k: int, shortlist_size: int
    ) -> tuple[Candidates, np.ndarray]:
        device, count, size = self.index.device, len(queries), len(self.rows)
        on_device = [torch.from_numpy(values).to(device) for values in (queries, references.astype(np.int32))]
        grid = triton.cdiv(count, _TILE["QUERIES"]), triton.cdiv(size, _TILE["ROWS"])
        farthest = float(np.sqrt(rule_filter.max_squared_chord) + _CHORD_SLACK) ** 2
        with self.index.lock, torch.cuda.device_of(self.vectors):
            scores = torch.empty((count, size), device=device)
            stored = self.vectors, self.indexes, self.device_rows, self.index.points
            _scores[grid](*on_device, *stored, scores, count, size, farthest, queries.shape[1], **_TILE, num_warps=8)
            best, columns = scores.topk(min(shortlist_size, size), sorted=False)
            del scores
        rows = self.rows[columns.cpu().numpy()]
        return filtered_top_k(references, rows, best.cpu().numpy(), shortlist_size >= size, rule_filter, k)


def free_bytes(device: torch.device) -> int:
    """The GPU's free memory, after torch has given back its cache."""
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


@triton.jit(do_not_specialize=["count", "size"])
def _scores(
    queries,
    references,
    vectors,
    indexes,
    rows,
    points,
    scores,
    count,
    size,
    farthest,
    WIDTH: tl.constexpr,
    QUERIES: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    """Write one tile of the products of queries and rows, with -inf for rows that are too far away.

    A tile that hangs over an edge repeats the last query or row, and stores nothing for those.
    """
    query = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    column = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    inside = (query < count)[:, None] & (column < size)[None, :]
    query, column = tl.minimum(query, count - 1).to(tl.int64), tl.minimum(column, size - 1)
    vector = tl.load(indexes + column).to(tl.int64)
    products = tl.zeros((QUERIES, ROWS), tl.float32)
    for start in range(0, WIDTH, DEPTH):
        at = start + tl.arange(0, DEPTH)
        left = tl.load(queries + query[:, None] * WIDTH + at[None, :], at[None, :] < WIDTH, 0.0)
        right = tl.load(vectors + vector[None, :] * WIDTH + at[:, None], at[:, None] < WIDTH, 0.0)
        if left.dtype == tl.float16 and right.dtype == tl.float16:
            products = tl.dot(left, right, products)
        else:
            products = tl.dot(left.to(tl.float32), right.to(tl.float32), products, input_precision="ieee")

    own, other = tl.load(references + query), tl.load(rows + column)
    squared = tl.zeros((QUERIES, ROWS), tl.float32)
    for axis in tl.static_range(3):
        apart = tl.load(points + own * 3 + axis)[:, None] - tl.load(points + other * 3 + axis)[None, :]
        squared += apart * apart
    # An unknown distance is NaN, and so is never too far.
    products = tl.where(squared > farthest, float("-inf"), products)
    tl.store(scores + query[:, None] * size + column[None, :], products, inside)
