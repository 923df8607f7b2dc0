"""Scoring trees on a GPU: a thread walks one row down each tree in turn. Importing this loads torch and Triton.

Leaf values are added in the order of the CPU's kernel, so the two give the same bits.
"""

# Triton reads a kernel's annotations as instructions, so kernels have none but `constexpr`.
# mypy: allow-untyped-defs

import threading
from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from altcg_core.ranking.forest_kernels import BLOCK, FIRST_BIN, Layout

_ROWS = 128


class Nodes(NamedTuple):
    """A forest as flat arrays: each tree's splits, then its leaves. Both children of a leaf are the leaf itself."""

    values: np.ndarray
    """A split's threshold, or a leaf's value."""
    tests: np.ndarray
    """Twice the feature, plus 1 where NaN goes right."""
    children: np.ndarray
    roots: np.ndarray
    depths: np.ndarray


class DeviceForest:
    """A forest that is held in a GPU's memory."""

    def __init__(self, layout: Layout, device: torch.device) -> None:
        self._nodes = [torch.from_numpy(values).to(device) for values in _nodes_of(layout)]
        self._device, self._trees, self._turn = device, len(layout.leaf_values), threading.Lock()

    def score(self, columns: np.ndarray) -> np.ndarray:
        """The score of each row, for float32 columns of shape (features, rows)."""
        sent, rows = torch.from_numpy(columns).to(self._device), columns.shape[1]
        scores = torch.empty(rows, device=self._device)
        with self._turn, torch.cuda.device_of(sent):  # The first call compiles.
            _walk[(triton.cdiv(rows, _ROWS),)](sent, scores, rows, *self._nodes, self._trees, _ROWS)
        return scores.cpu().numpy()


def _nodes_of(layout: Layout) -> Nodes:
    splits, (trees, width) = layout.splits, layout.leaf_values.shape
    scales, nan_goes_right = np.divmod(splits["offset"] // BLOCK, 2)
    ranks = splits["bin"].astype(np.int64) - FIRST_BIN - (1 - nan_goes_right)
    values = np.concatenate([layout.thresholds[scales, ranks], layout.leaf_values.ravel()])
    tests = np.pad(2 * layout.scale_features[scales] + nan_goes_right, (0, trees * width))

    # In pre-order, a child that is a split comes next on the left, and after the whole left subtree on the right.
    here, sizes = np.arange(len(splits)), np.diff(layout.tree_starts)
    tree, left, right = np.repeat(np.arange(trees), sizes), splits["left"].astype(int), splits["right"].astype(int)
    first_leaves = len(splits) + np.arange(trees) * width
    after = here + right - left
    right_is_split = (after < layout.tree_starts[tree + 1]) & (np.append(left, 0)[after] == right)
    children = np.arange(len(values)).repeat(2).reshape(-1, 2)
    children[here, 0] = np.where(right - left > 1, here + 1, first_leaves[tree] + left)
    children[here, 1] = np.where(right_is_split, after, first_leaves[tree] + right)

    roots, depths = np.where(sizes > 0, layout.tree_starts[:-1], first_leaves), np.zeros(trees, int)
    level = roots
    while len(level := level[level < len(splits)]):
        depths[tree[level]] += 1
        level = children[level].ravel()
    return Nodes(values, *(part.astype(np.int32) for part in (tests, children, roots, depths)))


@triton.jit(do_not_specialize=["rows", "trees"])
def _walk(columns, scores, rows, values, tests, children, roots, depths, trees, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    own = columns + tl.minimum(row, rows - 1)
    total = tl.zeros((ROWS,), tl.float32)
    for tree in range(trees):
        node = tl.load(roots + tree) + tl.zeros((ROWS,), tl.int32)
        for _ in range(tl.load(depths + tree)):
            test = tl.load(tests + node)
            value = tl.load(own + (test >> 1).to(tl.int64) * rows)
            goes_right = tl.where(value != value, test & 1, (value > tl.load(values + node)).to(tl.int32))
            node = tl.load(children + 2 * node + goes_right)
        total += tl.load(values + node)
    tl.store(scores + row, total, row < rows)
