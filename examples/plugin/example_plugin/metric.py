import pandas as pd

from altcg_core.plugins import Side, SimpleMetric


class PriceGap(SimpleMetric):
    """How much more than the home in view its top 10 cost, on average."""

    name = "price_gap"

    def values(self, pairs: pd.DataFrame, reference: Side, candidate: Side) -> pd.Series:
        return (candidate.price - reference.price).groupby(pairs.reference_id).mean()
