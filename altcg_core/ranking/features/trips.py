"""Whether two homes serve the same kind of trip, by the catalog and by the parties that asked about them."""

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.data import comparisons
from altcg_core.data.view import AsOfView
from altcg_core.ranking.columns import Column
from altcg_core.ranking.features.base import Family, PairBatch, PairColumns, of_candidates
from altcg_core.rules.fit import fit_traits, misfits

_PRIOR_EVENTS = 0.5
_PRICE_BAND = 1.5  # Prices within this ratio of each other serve the same budget.


class Trips(Family):
    """Whether the candidate is a misfit or for another budget, and how the typical parties and stays compare."""

    name = "trips"

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        stated = {"guests": context.view.events.guests, "nights": context.view.events.nights}
        self._leanings = {name: _leaning(context.view, v) for name, v in stated.items() if not np.isnan(v).all()}
        price = context.view.catalog.number("price")
        self._log_prices = np.log(np.where(price > 0, price, np.nan)) if (price > 0).any() else None

    def columns(self, batch: PairBatch) -> PairColumns:
        pairs, catalog = batch.pairs, self.view.catalog
        columns: dict[str, Column] = of_candidates(self._leanings, pairs)
        for name, leaning in self._leanings.items():
            columns[f"{name}_gap"] = np.abs(comparisons.difference(leaning, pairs))
            columns[f"{name}_match"] = pairs.at(leaning) * pairs.each(leaning[pairs.references])
        if self._log_prices is not None:
            gap = np.abs(comparisons.difference(self._log_prices, pairs))
            columns["price_beyond_band"] = np.maximum(gap - np.float32(np.log(_PRICE_BAND)), 0)
        if len(fit_traits(catalog)):
            columns["misfit"] = misfits(catalog, pairs).astype(np.float32)
        return columns


def _leaning(view: AsOfView, values: np.ndarray) -> np.ndarray:
    """How far each listing's events lie above the average, in logarithms. It is 0 for a listing with none."""
    logs = np.log(values.clip(1))
    return view.count(np.nan_to_num(logs - np.nanmean(logs))) / (view.count(~np.isnan(logs)) + _PRIOR_EVENTS)
