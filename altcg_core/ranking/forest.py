"""A LightGBM model laid out for fast scoring. `forest_kernels` explains the method."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from altcg_core.errors import AltcgError
from altcg_core.ranking.columns import Column, ListingColumn, NamedColumns, as_matrix
from altcg_core.ranking.forest_kernels import (
    BLOCK,
    FIRST_BIN,
    MAX_THRESHOLDS,
    SPLIT,
    TREES_PER_PASS,
    Layout,
    binned,
    bins_for,
    place,
    score,
)
from altcg_core.runtime.devices import device_kind, torch_device

if TYPE_CHECKING:
    import lightgbm

MAX_LEAVES = 256
BATCH_PAIRS = 2**17  # A column of them stays in a CPU's cache, and they fill a GPU.
# The objectives whose prediction is the plain sum of the trees.
SUMMED_OBJECTIVES = ("lambdarank", "rank_xendcg", "regression", "regression_l1", "huber", "fair", "quantile", "custom")

# The bits of a split's `decision_type`.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_ZERO = float(np.float32(1e-35))  # LightGBM reads any value up to this size as zero.

_NODE = np.dtype([("feature", "i4"), ("threshold", "f8"), ("decision", "u1"), ("left", "u1"), ("right", "u1")])


class Forest:
    """A fast scorer that gives the scores of `Booster.predict`, up to the best iteration. Threads may share it.

    `device` is the setting of that name. A GPU gives the same bits as a CPU.
    """

    def __init__(self, booster: lightgbm.Booster, device: str = "cpu") -> None:
        self.feature_names: list[str] = booster.feature_name()
        # The text format, because the JSON dump rounds infinite thresholds to 1e300.
        sections = booster.model_to_string().partition("\nend of trees")[0].split("\nTree=")
        header, *trees = (dict(line.partition("=")[::2] for line in text.splitlines()) for text in sections)
        _refuse_unsupported(header, trees)
        self.layout = _lay_out([_read_tree(tree) for tree in trees])
        self._scales: dict[str, list[int]] = {}
        for scale, feature in enumerate(self.layout.scale_features):
            self._scales.setdefault(self.feature_names[feature], []).append(scale)
        self._of_listings: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        """For each scale, the last per-listing values that it was given, and their bins."""
        self._on_device: Callable[[np.ndarray], np.ndarray] | None = None
        if device_kind(device) == "cuda":
            from altcg_core.ranking.forest_cuda import DeviceForest

            self._on_device = DeviceForest(self.layout, torch_device(device)).score

    def predict(self, columns: np.ndarray) -> np.ndarray:
        """Score a float32 array of shape (features, rows), without holding the GIL."""
        if columns.dtype != np.float32 or columns.ndim != 2 or len(columns) != len(self.feature_names):
            expected = f"float32 of shape ({len(self.feature_names)}, rows)"
            raise ValueError(f"Expected {expected}, not {columns.dtype} of shape {columns.shape}.")
        if self._on_device:
            return self._on_device(np.ascontiguousarray(columns))
        return self.predict_named(zip(self.feature_names, columns, strict=True), columns.shape[1])

    def predict_named(self, columns: NamedColumns, rows: int) -> np.ndarray:
        """Score columns that come by name, binning each while it is in cache. One that never comes counts as NaN."""
        if self._on_device:
            return self._on_device(as_matrix(columns, self.feature_names, rows))
        bins, waiting = bins_for(self.layout, rows), dict(self._scales)
        for name, column in columns:
            for scale in waiting.pop(name, ()):
                self._place(column, scale, bins)
        for scale in chain(*waiting.values()):
            self._place(np.full(rows, np.nan, np.float32), scale, bins)
        return score(self.layout, bins)[:rows]

    def _place(self, column: Column, scale: int, bins: np.ndarray) -> None:
        if isinstance(column, ListingColumn):
            known = self._of_listings.get(scale)
            if known is None or known[0] is not column.per_listing:
                known = self._of_listings[scale] = column.per_listing, self._binned(column.per_listing, scale)
            place(known[1], column.rows, scale, self.layout.sides, bins)
        else:
            place(self._binned(column, scale), None, scale, self.layout.sides, bins)

    def _binned(self, values: np.ndarray, scale: int) -> np.ndarray:
        layout = self.layout
        return binned(np.ascontiguousarray(values, np.float32), layout.thresholds[scale], layout.scale_sizes[scale])


def _refuse_unsupported(header: dict[str, str], trees: list[dict[str, str]]) -> None:
    decisions = {int(decision) for tree in trees for decision in tree["decision_type"].split()}
    objective = header.get("objective", "custom")
    unsupported = {
        "categorical splits": any(decision & _CATEGORICAL for decision in decisions),
        "zero_as_missing": any(decision & _ZERO_IS_MISSING for decision in decisions),
        f"more than {MAX_LEAVES} leaves in a tree": any(int(tree["num_leaves"]) > MAX_LEAVES for tree in trees),
        "linear trees": any(tree.get("is_linear") == "1" for tree in trees),
        "random forest boosting": "average_output" in header,
        "several classes": header["num_class"] != "1",
        f"the objective '{objective}'": objective not in SUMMED_OBJECTIVES,
    }
    for what, is_used in unsupported.items():
        if is_used:
            raise AltcgError(f"Cannot score a LightGBM model that uses {what}. Train the ranker without that.")


def _read_tree(tree: dict[str, str]) -> tuple[np.ndarray, list[float]]:
    """The tree's splits in pre-order, and its leaf values from left to right."""
    features, decisions, left_children, right_children = (
        [int(word) for word in tree[key].split()]
        for key in ("split_feature", "decision_type", "left_child", "right_child")
    )
    thresholds, values = ([float(word) for word in tree[key].split()] for key in ("threshold", "leaf_value"))
    nodes = np.zeros(len(features), _NODE)
    leaf_values: list[float] = []

    def visit(node: int, position: int) -> None:
        if node < 0:
            leaf_values.append(values[~node])
            return
        left = len(leaf_values)
        visit(left_children[node], position + 1)
        right = len(leaf_values)
        nodes[position] = features[node], thresholds[node], decisions[node], left, right
        visit(right_children[node], position + right - left)  # A subtree has one split fewer than it has leaves.

    visit(0 if features else ~0, 0)
    return nodes, leaf_values


def _lay_out(trees: list[tuple[np.ndarray, list[float]]]) -> Layout:
    trees = trees + [(np.zeros(0, _NODE), [0.0])] * (TREES_PER_PASS - len(trees) % TREES_PER_PASS)
    leaf_values = np.zeros((len(trees), max(len(values) for _, values in trees)), np.float32)
    for row, (_, values) in zip(leaf_values, trees, strict=True):
        row[: len(values)] = values

    nodes = np.concatenate([nodes for nodes, _ in trees])
    thresholds = _as_float32(nodes["threshold"])
    # Where training saw no missing value, LightGBM reads NaN as zero.
    nan_goes_right = (
        np.where(nodes["decision"] & _NAN_IS_MISSING, ~nodes["decision"] & _DEFAULT_LEFT, thresholds < 0) > 0
    )
    splits = np.zeros(len(nodes), SPLIT)
    splits["left"], splits["right"] = nodes["left"], nodes["right"]
    scales: list[tuple[int, np.ndarray]] = []
    for feature in np.unique(nodes["feature"]):
        uses = nodes["feature"] == feature
        distinct, rank = np.unique(thresholds[uses], return_inverse=True)
        splits["offset"][uses] = (2 * (len(scales) + rank // MAX_THRESHOLDS) + nan_goes_right[uses]) * BLOCK
        splits["bin"][uses] = FIRST_BIN + rank % MAX_THRESHOLDS + ~nan_goes_right[uses]
        scales += [(feature, distinct[at : at + MAX_THRESHOLDS]) for at in range(0, len(distinct), MAX_THRESHOLDS)]

    padded = np.full((len(scales), 256), np.inf, np.float32)
    for row, (_, scale) in zip(padded, scales, strict=True):
        row[: len(scale)] = scale
    return Layout(
        scale_features=np.array([feature for feature, _ in scales], np.int64),
        scale_sizes=np.array([len(scale) for _, scale in scales], np.int64),
        thresholds=padded,
        sides=np.isin(np.arange(2 * len(scales)), splits["offset"] // BLOCK).reshape(-1, 2),
        splits=splits,
        tree_starts=np.cumsum([0] + [len(nodes) for nodes, _ in trees]),
        leaf_values=leaf_values,
    )


def _as_float32(thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, the largest float32 that LightGBM sends left."""
    is_tiny = (thresholds >= -_ZERO) & (thresholds < _ZERO)
    thresholds = np.where(is_tiny, np.where(thresholds < 0, np.nextafter(-_ZERO, -1), _ZERO), thresholds)
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
