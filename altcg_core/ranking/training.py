"""Fitting the LightGBM model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from altcg_core.errors import AltcgError
from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.columns import as_matrix
from altcg_core.ranking.features.base import Columns
from altcg_core.ranking.objective import SoftmaxLoss
from altcg_core.ranking.recipes import Recipe
from altcg_core.runtime.parallel import progress
from altcg_core.store.artifacts import BuildResult

MODEL_FILE = "model.txt"
MIN_LISTS = 50


@dataclass(frozen=True)
class TrainingPairs:
    """Lists whose tags are labels, and their features."""

    pairs: Candidates
    columns: Columns
    held_out: np.ndarray
    """For each list, whether it is kept for validation."""


def train(parts: Sequence[TrainingPairs], recipe: Recipe, seed: int, threads: int, folder: Path) -> BuildResult:
    """Fit a ranker and write it to `folder`. Where there is too little to learn from, no model is written."""
    import lightgbm as lgb

    pairs = Candidates.join([part.pairs for part in parts])
    validating, names = np.concatenate([np.empty(0, bool), *(part.held_out for part in parts)]), _informative(parts)
    lists = int((pairs.lengths > 0).sum())
    summary = {"lists": lists, "rows": len(pairs.rows), "positives": int((pairs.tags > 0).sum())}
    if lists < MIN_LISTS or not pairs.lengths[~validating].any() or not names:
        notice = f"Too little history to train a ranker ({lists} labelled lists), so the fused order stands."
        return BuildResult(summary | {"trees": 0}, [notice])

    def dataset(held: bool, reference: lgb.Dataset | None = None) -> tuple[lgb.Dataset, SoftmaxLoss]:
        chosen = [(part, part.pairs.each(part.held_out == held)) for part in parts]
        matrices = [np.ascontiguousarray(_matrix(part, names)[rows]) for part, rows in chosen if rows.any()]
        own = pairs.take(np.flatnonzero((validating == held) & (pairs.lengths > 0)))
        data = lgb.Dataset(matrices, own.tags, group=own.lengths, feature_name=names, reference=reference)
        return data, SoftmaxLoss(own, recipe.label_gain)

    training, loss = dataset(False)
    parameters, softmax = _parameters(recipe, seed, threads), recipe.objective == "softmax"
    if softmax:
        parameters |= {"objective": loss.gradients, "metric": "None"}
    history: dict[str, dict[str, list[float]]] = {}
    bar = progress("ranker", recipe.trees, "tree")
    watching: dict[str, Any] = {"callbacks": [lambda _state: bar.update()]}
    if pairs.lengths[validating].any():
        validation, loss = dataset(True, training)
        stop = lgb.early_stopping(recipe.patience, verbose=False)
        watching |= {"valid_sets": [validation], "valid_names": ["validation"], "feval": loss.loss if softmax else None}
        watching["callbacks"] += [lgb.record_evaluation(history), lambda state: stop(_only_last_metric(state))]
    try:
        with bar:
            booster = lgb.train(parameters, training, recipe.trees, **watching)
    except lgb.basic.LightGBMError as error:
        raise AltcgError(f"LightGBM could not train the ranker: {error} Check its `lightgbm` settings.") from error

    gains = booster.feature_importance("gain")
    if not gains.any():
        return BuildResult(summary | {"trees": 0}, ["The ranker found nothing to learn, so the fused order stands."])
    booster.save_model(folder / MODEL_FILE)
    preview = [{"feature": names[i], "share_of_gain": gains[i] / gains.sum()} for i in np.argsort(-gains)[:15]]
    summary |= {"trees": booster.best_iteration or booster.current_iteration(), "features": len(names)}
    curves = {f"validation_{name}": curve for name, curve in history.get("validation", {}).items()}
    return BuildResult(summary, preview=preview, curves=curves)


def _matrix(part: TrainingPairs, names: Sequence[str]) -> np.ndarray:
    return as_matrix(part.columns.items(), names, len(part.pairs.rows)).T


def _parameters(recipe: Recipe, seed: int, threads: int) -> dict[str, Any]:
    return {
        "objective": "lambdarank",
        "metric": "ndcg",
        "eval_at": list(recipe.ndcg_at),
        "lambdarank_truncation_level": recipe.ndcg_at[-1],
        "label_gain": list(recipe.label_gain),
        "num_leaves": recipe.leaves,
        "max_depth": recipe.max_depth,
        "learning_rate": recipe.learning_rate,
        "seed": seed,
        "num_threads": threads,
        "deterministic": True,
        "force_col_wise": True,
        "feature_pre_filter": False,
        "verbosity": -1,
        **recipe.lightgbm,
    }


def _only_last_metric(state: Any) -> Any:
    return replace(state, evaluation_result_list=state.evaluation_result_list[-1:])


def _informative(parts: Sequence[TrainingPairs]) -> list[str]:
    """A ranker uses only the features that its training folds had."""
    return list(dict.fromkeys(name for part in parts for name, v in part.columns.items() if not np.isnan(v).all()))
