"""Scoring pools with a stored model."""

from pathlib import Path

import numpy as np

from altcg_core.candidates import Candidates
from altcg_core.ranking.features import Batch, Features, as_matrix
from altcg_core.ranking.forest import Forest

_BATCH_PAIRS = 32_768  # Few enough for their features to stay in cache.
_BASELINE_PAIRS = 32


class Ranker:
    def __init__(self, model: Path, features: Features) -> None:
        import lightgbm as lgb

        self._booster = lgb.Booster(model_file=model)
        self._forest, self._features = Forest(self._booster), features

    def rank(self, batch: Batch, k: int) -> Candidates:
        scores = [self._forest.predict(self._matrix(batch.between(*b))) for b in batch.pairs.batches(_BATCH_PAIRS)]
        return batch.pairs.with_scores(np.concatenate(scores)).top(k)

    def contributions(self, batch: Batch, chosen: np.ndarray) -> dict[str, np.ndarray]:
        """Each feature's SHAP value for the chosen pairs of one pool, less its mean over a sample of that pool."""
        matrix = self._matrix(batch).T
        typical = matrix[:: max(1, len(matrix) // _BASELINE_PAIRS)]
        values = np.asarray(self._booster.predict(np.vstack([matrix[chosen], typical]), pred_contrib=True))[:, :-1]
        above = values[: len(chosen)] - values[len(chosen) :].mean(axis=0)
        return dict(zip(self._forest.feature_names, above.T, strict=True))

    def _matrix(self, batch: Batch) -> np.ndarray:
        """Columns are matched to the model by name, never by position."""
        return as_matrix(self._features.columns(batch), self._forest.feature_names, len(batch.pairs.rows))
