"""A listwise softmax loss that aims at recall.

Recall averages `hits / truth size` over listings, so at every K the best order is by the expected value of
`label / truth size`. That is what a softmax learns when each list's labels are scaled to sum to 1. It costs time
in proportion to the pairs, where LambdaRank's grows with their square.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from altcg_core.lists.candidates import Candidates
from altcg_core.runtime.jit import kernel

_LISTS_AT_ONCE = 64


class SoftmaxLoss:
    """LightGBM's objective and metric, for pairs whose tags are labels and whose scores are their sampling chances."""

    def __init__(self, pairs: Candidates, label_gain: Sequence[float]) -> None:
        # A pair sampled with chance q stands for 1 / q pairs, so the sample's loss estimates the whole pool's.
        gains = np.asarray(label_gain)[pairs.tags] / pairs.scores
        self._targets = gains / pairs.each(np.maximum(pairs.reduce(np.add, gains), 1e-12))
        self._offsets, self._shifts = np.unique(pairs.offsets), -np.log(pairs.scores)

    def gradients(self, scores: np.ndarray, _data: Any) -> tuple[np.ndarray, np.ndarray]:
        """The first and second derivative of the loss, for each pair's score."""
        shares = _softmax(self._offsets, scores, self._shifts)
        return shares - self._targets, shares * (1 - shares) + 1e-9

    def loss(self, scores: np.ndarray, _data: Any) -> tuple[str, float, bool]:
        """The mean cross-entropy of a list, in the form of a LightGBM metric."""
        return "cross_entropy", self.total(scores) / (len(self._offsets) - 1), False

    def total(self, scores: np.ndarray) -> float:
        """The cross-entropy, summed over the lists."""
        log_shares = np.log(_softmax(self._offsets, scores.astype(np.float64), self._shifts) + 1e-30) - self._shifts
        return float(-(self._targets * log_shares).sum())

    def linear_derivatives(self, scores: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the Hessian of `total`, in the weights with which the rows of `design` add to the scores."""
        shares = _softmax(self._offsets, scores.astype(np.float64), self._shifts).astype(np.float32)
        hessian = np.zeros((len(design), len(design)))
        for first in range(0, len(self._offsets) - 1, _LISTS_AT_ONCE):
            offsets = self._offsets[first : first + _LISTS_AT_ONCE + 1]
            roots = np.sqrt(shares[offsets[0] : offsets[-1]])
            scaled = design[:, offsets[0] : offsets[-1]] * roots
            means = np.add.reduceat(scaled * roots, offsets[:-1] - offsets[0], axis=1)
            hessian += scaled @ scaled.T - means @ means.T
        return design @ (shares - self._targets).astype(np.float32), hessian


@kernel
def _softmax(offsets: np.ndarray, scores: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    shares = scores + shifts
    for index in range(len(offsets) - 1):
        own = shares[offsets[index] : offsets[index + 1]]
        highest, total = own[0] if len(own) else 0.0, 0.0
        for i in range(len(own)):
            highest = max(highest, own[i])
        for i in range(len(own)):
            own[i] = np.exp(np.float32(own[i] - highest))
            total += own[i]
        for i in range(len(own)):
            own[i] /= total
    return shares
