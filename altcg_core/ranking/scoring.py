"""Scoring pools with a stored model."""

from pathlib import Path

import numpy as np

from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.columns import as_matrix
from altcg_core.ranking.features.base import PairBatch
from altcg_core.ranking.features.table import PairFeatures
from altcg_core.ranking.forest import BATCH_PAIRS, Forest

_BASELINE_PAIRS = 32


class Ranker:
    """A trained model that orders pools. Columns are matched to it by name, never by position."""

    def __init__(self, model: Path, features: PairFeatures, device: str = "cpu") -> None:
        import lightgbm as lgb

        self._booster = lgb.Booster(model_file=model)
        self._forest, self._features = Forest(self._booster, device), features

    def rank(self, batch: PairBatch, k: int) -> Candidates:
        """Each list's best `k` pairs, with the model's scores."""
        parts = (batch.between(*bounds) for bounds in batch.pairs.batches(BATCH_PAIRS))
        scores = [self._forest.predict_named(self._features.each(part), len(part.pairs.rows)) for part in parts]
        return batch.pairs.with_scores(np.concatenate(scores)).top(k)

    def contributions(self, batch: PairBatch, chosen: np.ndarray) -> dict[str, np.ndarray]:
        """Each feature's SHAP value for the chosen pairs of one pool, less its mean over a sample of that pool."""
        matrix = as_matrix(self._features.each(batch), self._forest.feature_names, len(batch.pairs.rows)).T
        typical = matrix[:: max(1, len(matrix) // _BASELINE_PAIRS)]
        values = np.asarray(self._booster.predict(np.vstack([matrix[chosen], typical]), pred_contrib=True))[:, :-1]
        above = values[: len(chosen)] - values[len(chosen) :].mean(axis=0)
        return dict(zip(self._forest.feature_names, above.T, strict=True))
