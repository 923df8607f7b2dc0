import numpy as np

from altcg_core.plugins import SimpleFusion


class Borda(SimpleFusion):
    """Each source gives 100 points to its first candidate, 99 to its second, and so on."""

    name = "borda"

    def scores(self, ranks: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.nansum(weights * (101 - ranks).clip(min=0), axis=1)
