"""The score adjustments of the ensemble paper (4.4), and a system's own boost."""

from collections.abc import Callable

import numpy as np
from pydantic import Field

from altcg_core.data.catalog import Catalog
from altcg_core.data.comparisons import policy_agreement, same
from altcg_core.data.schema import EventType
from altcg_core.data.view import AsOfView
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.fusion import Boost
from altcg_core.rules.program import values_of
from altcg_core.sections import Section

_WIDEST_FACTOR = 1e9


class Boosts(Section):
    """Factors on a pair's fused score and, after a ranker, on its odds. 1 changes nothing."""

    section = "boosts"

    multi_source: float = Field(1.0, gt=0)
    """For a candidate that several sources found."""
    same_policies: float = Field(1.0, gt=0)
    """For one that matches the reference on every policy that both state."""
    same_neighborhood: float = Field(1.0, gt=0)
    """For one in the reference's neighborhood."""
    premier: float = Field(1.0, gt=0)
    """For a premier listing."""
    high_conversion: float = Field(1.0, gt=0)
    """For one among the listings with the most bookings per visitor."""
    high_conversion_share: float = Field(0.1, gt=0, le=1)
    """The share of booked listings that count as high-conversion."""

    def factors(self, view: AsOfView) -> Boost | None:
        """A function that gives each pair its factor, or None where every factor is 1."""
        if self == Boosts():
            return None
        catalog = view.catalog
        own = np.where(catalog.number("premier") == 1, self.premier, 1)
        own = own * np.where(self._converts_well(view), self.high_conversion, 1)

        def boost(pool: Candidates, sources: np.ndarray) -> np.ndarray:
            return (
                own[pool.rows]
                * np.where(sources > 1, self.multi_source, 1)
                * np.where(policy_agreement(catalog, pool) == 1, self.same_policies, 1)
                * np.where(same(catalog.place("neighborhood"), pool) == 1, self.same_neighborhood, 1)
            )

        return boost

    def _converts_well(self, view: AsOfView) -> np.ndarray:
        # Ten imagined visitors keep one lucky booking from topping the table.
        rate = view.count(view.events.types == EventType.BOOKING) / (view.audience + 10)
        booked = rate > 0
        return booked & (rate >= np.quantile(rate[booked], 1 - self.high_conversion_share)) if booked.any() else booked


def log_boost(expression: str, catalog: Catalog) -> Callable[[Candidates], np.ndarray]:
    """What a system's `boost` adds to each pair's log-odds. A missing factor is 1, and one of 0 or less is tiny."""
    from altcg_core.rules.expressions import expression_of

    program = expression_of(expression, catalog.own_columns, is_rule=False).program(catalog)

    def added(pairs: Candidates) -> np.ndarray:
        factors = values_of(program, pairs).clip(1 / _WIDEST_FACTOR, _WIDEST_FACTOR).astype(np.float32)
        return np.log(factors, out=np.zeros_like(factors), where=factors == factors)

    return added
