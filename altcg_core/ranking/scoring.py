"""Scoring pools with a stored model."""

from pathlib import Path

import numpy as np

from altcg_core.candidates import Candidates
from altcg_core.ranking.features import Batch, Features, as_matrix
from altcg_core.ranking.forest import Forest

_BATCH_PAIRS = 32_768  # Few enough for their features to stay in cache.


class Ranker:
    def __init__(self, model: Path, features: Features) -> None:
        import lightgbm as lgb

        self._forest, self._features = Forest(lgb.Booster(model_file=model)), features

    def rank(self, batch: Batch, k: int) -> Candidates:
        scores = [self._forest.predict(self._matrix(batch.between(*b))) for b in batch.pairs.batches(_BATCH_PAIRS)]
        return batch.pairs.with_scores(np.concatenate(scores)).top(k)

    def _matrix(self, batch: Batch) -> np.ndarray:
        """Columns are matched to the model by name, never by position."""
        return as_matrix(self._features.columns(batch), self._forest.feature_names, len(batch.pairs.rows))
