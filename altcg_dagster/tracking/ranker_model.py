"""A ranker as an MLflow model: its linear terms and its trees, which together give the pipeline's scores."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from altcg_core.ranking.linear import LinearModel
from altcg_core.ranking.training import MODEL_FILE


class RankerModel:
    """Scores pairs from a DataFrame of their features, whose columns are matched by name."""

    def __init__(self, folder: Path) -> None:
        import lightgbm

        self.linear = LinearModel.load(folder)
        self.trees = lightgbm.Booster(model_file=folder / MODEL_FILE) if (folder / MODEL_FILE).exists() else None

    @property
    def features(self) -> list[str]:
        of_trees = self.trees.feature_name() if self.trees else []
        return list(dict.fromkeys([*of_trees, *(term.feature for term in self.linear.terms)]))

    def predict(self, pairs: pd.DataFrame, params: Any = None) -> np.ndarray:
        scores = self.linear.scores(((name, pairs[name].to_numpy(np.float32)) for name in pairs), len(pairs))
        if self.trees:
            return scores + self.linear.tree_weight * np.asarray(self.trees.predict(pairs[self.trees.feature_name()]))
        return scores


def _load_pyfunc(folder: str) -> RankerModel:
    """MLflow calls this by its name."""
    return RankerModel(Path(folder))
