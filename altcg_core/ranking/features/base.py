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
        """The batch of a run of its references, without copying."""
        return PairBatch(self.pairs.between(first, stop), {n: s.between(first, stop) for n, s in self.sources.items()})


class Family(Component, ABC):
    """A group of related features that is prepared once for a fold. Several threads call one instance at once."""

    @abstractmethod
    def columns(self, batch: PairBatch) -> PairColumns:
        """One value a pair under each name, NaN where missing. A value must not depend on the other pairs."""


def of_references(per_listing: Columns, pairs: Candidates) -> dict[str, Column]:
    """Per-listing values as features of each pair's reference, named `reference_*`."""
    return {f"reference_{name}": ListingColumn(values, pairs.owners) for name, values in per_listing.items()}


def of_candidates(per_listing: Columns, pairs: Candidates) -> dict[str, Column]:
    """Per-listing values as features of each pair's candidate, named `candidate_*`."""
    return {f"candidate_{name}": ListingColumn(values, pairs.rows) for name, values in per_listing.items()}


def for_both(per_listing: Columns, pairs: Candidates) -> dict[str, Column]:
    """Per-listing values as features of both listings of each pair."""
    return of_references(per_listing, pairs) | of_candidates(per_listing, pairs)


def without_empty(per_listing: Columns) -> Columns:
    """The columns that hold at least one value."""
    return {name: values for name, values in per_listing.items() if not np.isnan(values).all()}


def relative_to_mean(values: np.ndarray) -> np.ndarray:
    """Each listing's value as a multiple of the average listing's, so that a busy fold and a quiet one look alike."""
    return (values / (values.mean() or np.nan)).astype(np.float32)
