"""The contract of a feature family."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from altcg_core.components import Component
from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.columns import Column, ListingColumn

Columns = dict[str, np.ndarray]
PairColumns = Mapping[str, Column]


@dataclass(frozen=True)
class PairBatch:
    """Pairs to describe, and each source's own lists for the same references."""

    pairs: Candidates
    sources: Mapping[str, Candidates]

    def between(self, first: int, stop: int) -> "PairBatch":
        return PairBatch(self.pairs.between(first, stop), {n: s.between(first, stop) for n, s in self.sources.items()})


class Family(Component, ABC):
    @abstractmethod
    def columns(self, batch: PairBatch) -> PairColumns:
        """One value a pair under each name, NaN where missing. A value must not depend on the other pairs."""


def of_references(per_listing: Columns, pairs: Candidates) -> dict[str, Column]:
    return {f"reference_{name}": ListingColumn(values, pairs.owners) for name, values in per_listing.items()}


def of_candidates(per_listing: Columns, pairs: Candidates) -> dict[str, Column]:
    return {f"candidate_{name}": ListingColumn(values, pairs.rows) for name, values in per_listing.items()}


def for_both(per_listing: Columns, pairs: Candidates) -> dict[str, Column]:
    return of_references(per_listing, pairs) | of_candidates(per_listing, pairs)


def without_empty(per_listing: Columns) -> Columns:
    """Without the columns that the data lacks."""
    return {name: values for name, values in per_listing.items() if not np.isnan(values).all()}


def relative_to_mean(values: np.ndarray) -> np.ndarray:
    """As multiples of the average listing's, so that a busy fold and a quiet one look alike."""
    return (values / (values.mean() or np.nan)).astype(np.float32)
