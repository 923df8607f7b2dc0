"""Listings as tensors, and tables of learned vectors that stay cheap at millions of rows."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from altcg_core.sources.learning.features import Features
from altcg_core.sources.learning.shapes import distinct

_FIRST_SQUARE = 1e-6  # Keeps the steps of a rarely seen row small.


class Listings(NamedTuple):
    """`Features` on a device, with each listing's row in the table of ids, which is 0 where it has none."""

    numbers: Tensor
    waves: Tensor
    amenities: Tensor
    tokens: Tensor
    ids: Tensor

    @classmethod
    def of(cls, features: Features, ids: np.ndarray, device: torch.device) -> "Listings":
        return cls(*(torch.from_numpy(values).to(device) for values in (*features, ids)))

    def take(self, rows: Tensor) -> "Listings":
        taken = (values.index_select(0, rows) for values in self)
        return Listings(*(values.float() if values.is_floating_point() else values.long() for values in taken))


class Table(nn.Module):
    """Vectors that learn by row-wise Adagrad, so that a step touches only the rows it read. Row 0 stays zero."""

    vectors: Tensor
    squares: Tensor

    def __init__(self, rows: int, width: int, deviation: float) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.empty(rows, width).normal_(0, deviation))
        self.register_buffer("squares", torch.full((rows,), _FIRST_SQUARE))
        self.vectors[0] = 0
        self._read: list[tuple[Tensor, Tensor]] = []

    def forward(self, rows: Tensor) -> Tensor:
        """Apart from 0, no row may be asked for twice."""
        vectors = self.vectors.index_select(0, rows)
        if torch.is_grad_enabled():
            self._read.append((rows, vectors.requires_grad_()))
        return vectors

    def sums(self, bags: Tensor) -> Tensor:
        rows, (places,) = distinct(len(self.vectors), bags.flatten())
        return functional.embedding_bag(places.view_as(bags), self(rows), mode="sum")

    @torch.no_grad()
    def learn(self, rate: Tensor | float) -> None:
        while self._read:
            rows, vectors = self._read.pop()
            if vectors.grad is not None:
                self.squares.index_add_(0, rows, torch.linalg.vector_norm(vectors.grad, dim=1) ** 2 / vectors.shape[1])
                steps = -rate * (rows > 0) * self.squares[rows].rsqrt()
                self.vectors.index_copy_(0, rows, torch.addcmul(vectors, vectors.grad, steps[:, None]))
