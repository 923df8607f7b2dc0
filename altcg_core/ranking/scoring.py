"""Scoring pools with a stored ranker."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.columns import ListingColumn, as_matrix
from altcg_core.ranking.features.base import PairBatch
from altcg_core.ranking.features.papers import retrieval_columns
from altcg_core.ranking.features.table import PairFeatures
from altcg_core.ranking.forest import BATCH_PAIRS, Forest
from altcg_core.ranking.linear import SHORTLIST_FILE, LinearModel
from altcg_core.ranking.training import MODEL_FILE

_BASELINE_PAIRS = 32


class _FoldedModel(NamedTuple):
    """A linear model whose terms of the candidate alone are summed once for each listing, and not for each pair."""

    of_pairs: LinearModel
    of_candidates: np.ndarray | None

    def start(self, pairs: Candidates) -> np.ndarray:
        """What those terms add to each pair."""
        return np.zeros(len(pairs.rows), np.float32) if self.of_candidates is None else pairs.at(self.of_candidates)


class Ranker:
    """The linear terms and the trees that `train` wrote to a folder. Columns are matched by name, never by position."""

    def __init__(self, folder: Path, features: PairFeatures, device: str = "cpu") -> None:
        self._linear, self._features, self._forest = LinearModel.load(folder), features, None
        self._rough, self._folded = LinearModel.load(folder, SHORTLIST_FILE), dict[LinearModel, _FoldedModel]()
        if (folder / MODEL_FILE).exists():
            import lightgbm as lgb

            self._booster = lgb.Booster(model_file=folder / MODEL_FILE)
            self._forest = Forest(self._booster, device)

    def score(self, batch: PairBatch) -> Candidates:
        """The batch's pairs in their own order, scored in log-odds."""
        return _scored_in_parts(batch, self._scores)

    def score_roughly(self, batch: PairBatch) -> Candidates:
        """Like `score`, by the cheap features alone. With too few labels for that, odds fall with the pool's order."""
        if not self._rough.terms:
            return batch.pairs.with_scores(-np.log1p(batch.pairs.positions))
        return _scored_in_parts(batch, self._rough_scores)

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
        model, columns, pairs = self._fold(self._linear, batch), self._features.each(batch), len(batch.pairs.rows)
        linear = model.start(batch.pairs)
        if not self._forest:
            return linear + model.of_pairs.scores(columns, pairs)
        trees = self._forest.predict_named(model.of_pairs.adding(columns, linear), pairs)
        return linear + np.float32(self._linear.tree_weight) * trees

    def _rough_scores(self, batch: PairBatch) -> np.ndarray:
        model = self._fold(self._rough, batch)
        return model.start(batch.pairs) + model.of_pairs.scores(retrieval_columns(batch).items(), len(batch.pairs.rows))

    def _fold(self, model: LinearModel, batch: PairBatch) -> _FoldedModel:
        """The features of any one list show which depend on the candidate alone, and hold every listing's value."""
        if model not in self._folded:
            probe = batch.between(0, min(1, len(batch.pairs.references)))
            own = {
                name: column.per_listing
                for name, column in self._features.each(probe)
                if isinstance(column, ListingColumn) and column.rows is probe.pairs.rows
            }
            totals = model.scores(own.items(), len(next(iter(own.values())))) if own else None
            self._folded[model] = _FoldedModel(model.without(own), totals)
        return self._folded[model]


def _scored_in_parts(batch: PairBatch, scores: Callable[[PairBatch], np.ndarray]) -> Candidates:
    parts = (batch.between(*bounds) for bounds in batch.pairs.batches(BATCH_PAIRS))
    return batch.pairs.with_scores(np.concatenate([scores(part) for part in parts]))
