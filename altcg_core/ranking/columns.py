"""A feature's values for a batch of pairs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ListingColumn:
    """`per_listing[rows]`, left undone, so that a scorer can prepare each listing's value once for all its pairs."""

    per_listing: np.ndarray
    rows: np.ndarray


Column = np.ndarray | ListingColumn
NamedColumns = Iterable[tuple[str, Column]]


def values_of(column: Column) -> np.ndarray:
    return column.per_listing.take(column.rows) if isinstance(column, ListingColumn) else column


def as_matrix(columns: NamedColumns, names: Sequence[str], pairs: int) -> np.ndarray:
    """Features by pairs, in the order of `names`. A feature that is not given is missing throughout."""
    matrix = np.empty((len(names), pairs), np.float32)
    unfilled = dict(zip(names, matrix, strict=True))
    for name, column in columns:
        if name in unfilled:
            unfilled.pop(name)[:] = values_of(column)
    for row in unfilled.values():
        row[:] = np.nan
    return matrix
