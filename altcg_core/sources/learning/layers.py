"""The listings' features as tensors, and an embedding table that stays cheap to train at millions of rows."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from altcg_core.sources.learning.features import FeatureArrays
from altcg_core.sources.learning.shapes import unique_with_inverse

_FIRST_SQUARE = 1e-6  # Keeps the steps of a rarely seen row small.


class FeatureTensors(NamedTuple):
    """`FeatureArrays` on a device. `ids` is each listing's row in the table of id vectors, or 0 if it has none."""

    numbers: Tensor
    waves: Tensor
    amenities: Tensor
    tokens: Tensor
    ids: Tensor

    @classmethod
    def of(cls, features: FeatureArrays, ids: np.ndarray, device: torch.device) -> "FeatureTensors":
        return cls(*(torch.from_numpy(values).to(device) for values in (*features, ids)))

    def take(self, rows: Tensor) -> "FeatureTensors":
        """These catalog rows, widened to float32 and int64."""
        taken = (values.index_select(0, rows) for values in self)
        return FeatureTensors(*(values.float() if values.is_floating_point() else values.long() for values in taken))


class SparseEmbedding(nn.Module):
    """An embedding table with its own row-wise Adagrad, so that a step touches only the rows that it read.

    Row 0 stays zero.
    """

    vectors: Tensor
    squares: Tensor

    def __init__(self, rows: int, width: int, deviation: float) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.empty(rows, width).normal_(0, deviation))
        self.register_buffer("squares", torch.full((rows,), _FIRST_SQUARE))
        self.vectors[0] = 0
        self._read: list[tuple[Tensor, Tensor]] = []

    def forward(self, rows: Tensor) -> Tensor:
        """The vectors of these rows. Apart from 0, no row may be asked for twice."""
        vectors = self.vectors.index_select(0, rows)
        if torch.is_grad_enabled():
            self._read.append((rows, vectors.requires_grad_()))
        return vectors

    def sums(self, bags: Tensor) -> Tensor:
        """For each row of `bags`, the sum of the vectors that it names."""
        rows, (indexes,) = unique_with_inverse(len(self.vectors), bags.flatten())
        return functional.embedding_bag(indexes.view_as(bags), self(rows), mode="sum")

    @torch.no_grad()
    def learn(self, rate: Tensor | float) -> None:
        """Take an Adagrad step on the rows that were read since the last one."""
        while self._read:
            rows, vectors = self._read.pop()
            if vectors.grad is not None:
                self.squares.index_add_(0, rows, torch.linalg.vector_norm(vectors.grad, dim=1) ** 2 / vectors.shape[1])
                steps = -rate * (rows > 0) * self.squares[rows].rsqrt()
                self.vectors.index_copy_(0, rows, torch.addcmul(vectors, vectors.grad, steps[:, None]))
