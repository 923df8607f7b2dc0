"""The re-ranker's trees: a linear correction to the stored order, and LightGBM trees fitted to what that leaves.

They are stored as a ranker is, and like it they trust each part more the more lists they learned from.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.columns import as_matrix
from altcg_core.ranking.forest import Forest
from altcg_core.ranking.linear import LinearModel, Term, fit_correction
from altcg_core.ranking.objective import SoftmaxLoss
from altcg_core.ranking.training import MODEL_FILE
from altcg_core.reranking.examples import Examples, signal_names
from altcg_core.reranking.features import TASKS
from altcg_core.reranking.profiles import Profiles
from altcg_core.reranking.requests import RequestBatch
from altcg_core.reranking.signals import RANK, Signals
from altcg_core.reranking.steps import TURN

if TYPE_CHECKING:
    import lightgbm

_STORED_ORDER = Term(RANK, 1, -0.4)
_LINEAR_EVIDENCE, _TREE_EVIDENCE = 100, 700
"""How many lists it takes for each correction to count by about half."""
_TREES = 50
_PARAMETERS: dict[str, Any] = {
    "num_leaves": 15,
    "learning_rate": 0.16,
    "lambda_l2": 30,
    "min_sum_hessian_in_leaf": 2,
    "feature_fraction": 0.5,
    "max_bin": 63,
    "metric": "None",
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "verbosity": -1,
}
_GAINS = [1 if tag & TASKS["booking"] else 1 / (tag // TURN or 3) if tag else 0 for tag in range(256)]
"""What each label is worth: 1 for the next listing or a booked one, and less the later a listing's turn."""


class TreesModel:
    """Scores pairs from their signals alone."""

    vocabulary = None

    def __init__(self, linear: LinearModel, booster: "lightgbm.Booster", curves: dict[str, list[float]]) -> None:
        self._linear, self._booster, self._forest, self.curves = linear, booster, Forest(booster), curves

    @classmethod
    def load(cls, folder: Path) -> "TreesModel":
        import lightgbm

        return cls(LinearModel.load(folder), lightgbm.Booster(model_file=folder / MODEL_FILE), {})

    def save(self, folder: Path) -> None:
        self._linear.save(folder)
        self._booster.save_model(folder / MODEL_FILE)

    def scores(
        self, _profiles: Profiles, _requests: RequestBatch, lists: Candidates, signals: Signals, _task: str | None
    ) -> np.ndarray:
        linear = np.zeros(len(lists.rows), np.float32)
        trees = self._forest.predict_named(self._linear.adding(signals.items(), linear), len(linear))
        return linear + np.float32(self._linear.tree_weight) * trees


def fit_trees(examples: Sequence[Examples], seed: int, threads: int) -> TreesModel:
    """Fit both parts with a listwise softmax. The number of trees is fixed, so no traveller is needed to stop them."""
    import lightgbm

    pairs, names = Candidates.join([part.pairs for part in examples]), signal_names(examples) or [RANK]
    matrix = np.hstack([as_matrix(part.signals.items(), names, len(part.pairs.rows)) for part in examples])
    columns, loss, lists = dict(zip(names, matrix, strict=True)), SoftmaxLoss(pairs, _GAINS), len(pairs.references)
    start = LinearModel((_STORED_ORDER,)).scores(columns.items(), len(pairs.rows))
    terms = (_STORED_ORDER, *fit_correction(columns, start, loss, _LINEAR_EVIDENCE))
    linear = LinearModel(terms, lists / (lists + _TREE_EVIDENCE))

    data = lightgbm.Dataset(
        matrix.T, pairs.tags, init_score=linear.scores(columns.items(), len(start)), feature_name=names
    )
    parameters = _PARAMETERS | {"objective": loss.gradients, "seed": seed, "num_threads": threads}
    return TreesModel(linear, lightgbm.train(parameters, data, _TREES), {})
