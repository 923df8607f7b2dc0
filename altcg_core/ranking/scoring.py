"""Scoring pools with a stored ranker."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.columns import as_matrix
from altcg_core.ranking.features.base import PairBatch
from altcg_core.ranking.features.table import PairFeatures
from altcg_core.ranking.forest import BATCH_PAIRS, Forest
from altcg_core.ranking.linear import LinearModel
from altcg_core.ranking.training import MODEL_FILE

_BASELINE_PAIRS = 32


class Ranker:
    """The linear terms and the trees that `train` wrote to a folder. Columns are matched by name, never by position."""

    def __init__(self, folder: Path, features: PairFeatures, device: str = "cpu") -> None:
        self._linear, self._features, self._forest = LinearModel.load(folder), features, None
        if (folder / MODEL_FILE).exists():
            import lightgbm as lgb

            self._booster = lgb.Booster(model_file=folder / MODEL_FILE)
            self._forest = Forest(self._booster, device)

    def score(self, batch: PairBatch) -> Candidates:
        """The batch's pairs in their own order, scored in log-odds."""
        parts = (batch.between(*bounds) for bounds in batch.pairs.batches(BATCH_PAIRS))
        return batch.pairs.with_scores(np.concatenate([self._scores(part) for part in parts]))

    def contributions(self, batch: PairBatch, chosen: np.ndarray) -> dict[str, np.ndarray]:
        """What each feature adds to the chosen pairs of one pool, above its mean over a sample of that pool."""
        size = len(batch.pairs.rows)
        pairs = np.concatenate([chosen, np.arange(0, size, max(1, size // _BASELINE_PAIRS))])
        columns = {name: values[pairs] for name, values in self._features.columns(batch).items()}
        added: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(pairs)))
        for name in columns.keys() & {term.feature for term in self._linear.terms}:
            added[name] += self._linear.scores([(name, columns[name])], len(pairs))
        if self._forest:
            matrix = as_matrix(columns.items(), self._forest.feature_names, len(pairs)).T
            shap_values = np.asarray(self._booster.predict(matrix, pred_contrib=True))[:, :-1].T
            for name, values in zip(self._forest.feature_names, shap_values, strict=True):
                added[name] += self._linear.tree_weight * values
        return {name: added[name][: len(chosen)] - added[name][len(chosen) :].mean() for name in sorted(added)}

    def _scores(self, batch: PairBatch) -> np.ndarray:
        columns, pairs = self._features.each(batch), len(batch.pairs.rows)
        if not self._forest:
            return self._linear.scores(columns, pairs)
        linear = np.zeros(pairs, np.float32)
        trees = self._forest.predict_named(self._linear.adding(columns, linear), pairs)
        return linear + np.float32(self._linear.tree_weight) * trees
