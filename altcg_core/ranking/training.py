"""Fitting the LambdaRank model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from altcg_core.candidates import Candidates
from altcg_core.ranking.features import Columns, as_matrix
from altcg_core.ranking.recipes import Recipe
from altcg_core.store.artifacts import Result

MODEL_FILE = "model.txt"
MIN_LISTS = 50


@dataclass(frozen=True)
class Examples:
    """Lists whose tags are labels, and their features."""

    pairs: Candidates
    columns: Columns
    held_out: np.ndarray
    """For each list, whether it is kept for validation."""


def held_out(ids: pa.Array, share: float, seed: int) -> np.ndarray:
    """Decided by id, so that a listing is on the same side in every fold."""
    hashes = pd.util.hash_array(ids.to_numpy(zero_copy_only=False), hash_key=f"{seed:016d}")
    return hashes / 2**64 < share


def train(parts: Sequence[Examples], recipe: Recipe, seed: int, threads: int, folder: Path) -> Result:
    """Writes no model where there is too little to learn from."""
    import lightgbm as lgb

    pairs = Candidates.join([part.pairs for part in parts])
    validating = np.concatenate([np.empty(0, bool), *(part.held_out for part in parts)])[pairs.lengths > 0]
    sizes, names = pairs.lengths[pairs.lengths > 0], _informative(parts)
    summary = {"lists": len(sizes), "rows": len(pairs.rows), "positives": int((pairs.tags > 0).sum())}
    if len(sizes) < MIN_LISTS or validating.all() or not validating.any() or not names:
        notice = f"Too little history to train a ranker ({len(sizes)} labelled lists), so the fused order stands."
        return Result(summary | {"trees": 0}, [notice])

    def dataset(validation: bool, reference: lgb.Dataset | None = None) -> lgb.Dataset:
        chosen = [part.pairs.each(part.held_out == validation) for part in parts]
        matrices = [
            np.ascontiguousarray(as_matrix(part.columns, names, len(rows)).T[rows])
            for part, rows in zip(parts, chosen, strict=True)
            if rows.any()
        ]
        labels, groups = pairs.tags[np.concatenate(chosen)], sizes[validating == validation]
        return lgb.Dataset(matrices, labels, group=groups, feature_name=names, reference=reference)

    parameters = {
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
        "verbosity": -1,
    }
    history: dict[str, dict[str, list[float]]] = {}
    stop = lgb.early_stopping(recipe.patience, verbose=False)
    callbacks = [lgb.record_evaluation(history), lambda state: stop(_only_last_metric(state))]
    training = dataset(False)
    booster = lgb.train(
        parameters, training, recipe.trees, [dataset(True, training)], ["validation"], callbacks=callbacks
    )
    booster.save_model(folder / MODEL_FILE)
    gains = booster.feature_importance("gain")
    preview = [{"feature": names[i], "share_of_gain": gains[i] / (gains.sum() or 1)} for i in np.argsort(-gains)[:15]]
    summary |= {"trees": booster.best_iteration or booster.current_iteration(), "features": len(names)}
    return Result(summary, preview=preview, curves={f"validation_{n}": v for n, v in history["validation"].items()})


def _only_last_metric(state: Any) -> Any:
    return replace(state, evaluation_result_list=state.evaluation_result_list[-1:])


def _informative(parts: Sequence[Examples]) -> list[str]:
    """A ranker uses only the features that its training folds had."""
    return list(dict.fromkeys(name for part in parts for name, v in part.columns.items() if not np.isnan(v).all()))
