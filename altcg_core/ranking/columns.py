"""A feature's values for a batch of pairs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ListingColumn:
    """A feature that depends on one listing of the pair: `per_listing[rows]`, not yet looked up.

    A scorer can then prepare each listing's value once for all its pairs.
    """

    per_listing: np.ndarray
    rows: np.ndarray


Column = np.ndarray | ListingColumn
NamedColumns = Iterable[tuple[str, Column]]


def values_of(column: Column) -> np.ndarray:
    """The column as a plain array, with one value a pair."""
    return column.per_listing.take(column.rows) if isinstance(column, ListingColumn) else column


def as_matrix(columns: NamedColumns, names: Sequence[str], pairs: int) -> np.ndarray:
    """A matrix with a row for each of `names` and a column for each pair. A feature that is not given is NaN."""
    matrix = np.empty((len(names), pairs), np.float32)
    unfilled = dict(zip(names, matrix, strict=True))
    for name, column in columns:
        if name in unfilled:
            unfilled.pop(name)[:] = values_of(column)
    for row in unfilled.values():
        row[:] = np.nan
    return matrix
