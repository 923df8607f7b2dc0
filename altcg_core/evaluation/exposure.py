"""Who gets shown: the side of a recommender that hosts care about."""

import numpy as np

from altcg_core.data.view import AsOfView
from altcg_core.ranking.tail import in_tail


def exposure_measures(shown: np.ndarray, view: AsOfView) -> dict[str, float]:
    """How evenly top-10 places are spread over the catalog. `shown` counts the top 10s that each listing is in."""
    if not shown.any():
        return {"catalog_coverage": 0.0}
    share, popularity = shown / shown.sum(), (view.audience + 1) / (view.audience + 1).sum(dtype=np.float64)
    return {
        "catalog_coverage": float((shown > 0).mean()),
        "novelty": float(share @ -np.log2(popularity)),
        "long_tail_exposure": float(share[in_tail(view)].sum()),
        "gini": gini(shown),
    }


def gini(amounts: np.ndarray) -> float:
    """The Gini coefficient: 0 where all get the same, and near 1 where one gets everything."""
    return float(1 - (2 * np.cumsum(np.sort(amounts)).sum() / amounts.sum() - 1) / len(amounts))


def lorenz(amounts: np.ndarray, points: int = 51) -> np.ndarray:
    """The share of the total that goes to the least favoured 0%, 2%, 4% and so on."""
    running = np.concatenate([[0], np.cumsum(np.sort(amounts))]) / max(amounts.sum(), 1)
    return np.interp(np.linspace(0, len(amounts), points), np.arange(len(running)), running)
