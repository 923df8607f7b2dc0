"""A team's own listing columns as features."""

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.data import comparisons
from altcg_core.data.view import AsOfView
from altcg_core.ranking.features.base import Family, PairBatch, PairColumns, for_both, without_empty

_IMAGINED_LISTINGS = 10


class Own(Family):
    """Each of the team's own columns for both listings, and their difference or match.

    A category has no order, so each side's feature is how much the listings in its category are browsed.
    """

    name = "own"

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        catalog = context.view.catalog
        kinds = catalog.own_columns
        values = without_empty({name: catalog.number(name) for name in kinds if kinds[name] != "category"})
        categories = {name: catalog.codes(name) for name in kinds if kinds[name] == "category"}
        categories = {name: codes for name, codes in categories.items() if codes.max() > 0}
        flags = {name: catalog.codes(name) for name in values if kinds[name] == "flag"}
        self._numbers, self._codes = {name: v for name, v in values.items() if name not in flags}, categories | flags
        values |= {name: _appeal(codes, context.view) for name, codes in categories.items()}
        self._sides = {f"own_{name}": own for name, own in values.items()}

    def columns(self, batch: PairBatch) -> PairColumns:
        pairs = batch.pairs
        columns = for_both(self._sides, pairs) if self._sides else {}
        for name, values in self._numbers.items():
            difference = comparisons.difference(values, pairs)
            columns |= {f"own_{name}_difference": difference, f"own_{name}_apart": np.abs(difference)}
        return columns | {f"own_{name}_same": comparisons.same(codes, pairs) for name, codes in self._codes.items()}


def _appeal(codes: np.ndarray, view: AsOfView) -> np.ndarray:
    """The mean audience of each listing's category, as a multiple of the catalog's."""
    audience = view.audience / (view.audience.mean() or 1)
    means = (np.bincount(codes + 1, audience) + _IMAGINED_LISTINGS) / (np.bincount(codes + 1) + _IMAGINED_LISTINGS)
    return np.where(codes < 0, np.nan, means[codes + 1]).astype(np.float32)
