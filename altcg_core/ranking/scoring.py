"""Scoring pools with a stored model."""

from pathlib import Path

import numpy as np

from altcg_core.candidates import Candidates
from altcg_core.ranking.features import Batch, Features, fill
from altcg_core.ranking.forest import Forest
from altcg_core.scratch import kept

_BASELINE_PAIRS = 32


class Ranker:
    def __init__(self, model: Path, features: Features, device: str = "cpu") -> None:
        import lightgbm as lgb

        self._booster = lgb.Booster(model_file=model)
        self._forest, self._features = Forest(self._booster, device), features

    def rank(self, batch: Batch, k: int) -> Candidates:
        parts = (batch.between(*bounds) for bounds in batch.pairs.batches(self._forest.batch_pairs))
        scores = [self._forest.predict(self._matrix(part)) for part in parts]
        return batch.pairs.with_scores(np.concatenate(scores)).top(k)

    def contributions(self, batch: Batch, chosen: np.ndarray) -> dict[str, np.ndarray]:
        """Each feature's SHAP value for the chosen pairs of one pool, less its mean over a sample of that pool."""
        matrix = self._matrix(batch).T
        typical = matrix[:: max(1, len(matrix) // _BASELINE_PAIRS)]
        values = np.asarray(self._booster.predict(np.vstack([matrix[chosen], typical]), pred_contrib=True))[:, :-1]
        above = values[: len(chosen)] - values[len(chosen) :].mean(axis=0)
        return dict(zip(self._forest.feature_names, above.T, strict=True))

    def _matrix(self, batch: Batch) -> np.ndarray:
        """Columns are matched to the model by name, never by position. The thread's next call overwrites it."""
        names, pairs = self._forest.feature_names, len(batch.pairs.rows)
        matrix = kept("features", len(names) * pairs, np.float32).reshape(len(names), pairs)
        return fill(matrix, names, self._features.each(batch))
