"""Fitting a ranker: the linear correction to its prior, if it has one, and then LightGBM's trees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from altcg_core.errors import AltcgError
from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.columns import as_matrix
from altcg_core.ranking.features.base import Columns
from altcg_core.ranking.features.papers import is_cheap
from altcg_core.ranking.linear import PRIOR, SHORTLIST_FILE, LinearModel, Term, fit_correction
from altcg_core.ranking.objective import SoftmaxLoss
from altcg_core.ranking.recipes import Recipe
from altcg_core.ranking.screening import idle_features, own_column
from altcg_core.runtime.parallel import progress
from altcg_core.store.artifacts import BuildResult

MODEL_FILE = "model.txt"
MIN_LISTS = 50
_LINEAR_EVIDENCE, _TREE_EVIDENCE = 100, 700
"""How many labelled lists it takes for each correction to count by about half."""
_FUSED = "so the fused order stands"


@dataclass(frozen=True)
class TrainingPairs:
    """Lists whose tags are labels, and their features."""

    pairs: Candidates
    columns: Columns
    held_out: np.ndarray
    """For each list, whether it is kept for validation."""


def train(
    parts: Sequence[TrainingPairs], recipe: Recipe, seed: int, threads: int, folder: Path, event_weight: float = 1.0
) -> BuildResult:
    """Fit a ranker and write it to `folder`. `event_weight` is what a labelled list counts for as evidence.

    A recipe without a prior writes nothing where there is too little to learn from.
    """
    pairs = Candidates.join([part.pairs for part in parts])
    validating, names = np.concatenate([np.empty(0, bool), *(part.held_out for part in parts)]), _informative(parts)
    lists = int((pairs.lengths > 0).sum())
    summary: dict[str, Any] = {"lists": lists, "rows": len(pairs.rows), "positives": int((pairs.tags > 0).sum())}
    summary |= {"trees": 0, "features": len(names)}
    can_learn = bool(pairs.lengths[~validating].any() and names)
    if not recipe.prior and (lists < MIN_LISTS or not can_learn):
        return BuildResult(summary, [f"Too little history to train a ranker ({lists} labelled lists), {_FUSED}."])

    def subset(held: bool) -> _Subset:
        own = pairs.take(np.flatnonzero((validating == held) & (pairs.lengths > 0)))
        matrix, filled = np.empty((len(names), len(own.rows)), np.float32), 0
        for part in parts:
            rows = part.pairs.each(part.held_out == held)
            matrix[:, filled : filled + rows.sum()] = as_matrix(part.columns.items(), names, len(rows))[:, rows]
            filled += rows.sum()
        return _Subset(own, names, matrix, SoftmaxLoss(own, recipe.label_gain))

    evidence, result = lists * event_weight, BuildResult()
    linear = LinearModel(PRIOR, evidence / (evidence + _TREE_EVIDENCE)) if recipe.prior else LinearModel()
    if can_learn:
        training, validation = subset(False), subset(True) if pairs.lengths[validating].any() else None
        if recipe.prior:
            summary["features"] -= len(training.silence_noise(_LINEAR_EVIDENCE / event_weight))
            linear = replace(linear, terms=training.fit_terms(names, _LINEAR_EVIDENCE / event_weight))
        if recipe.shortlist and evidence >= _TREE_EVIDENCE and "retrieval" in recipe.features:
            cheap = training.fit_terms([name for name in names if is_cheap(name)], _LINEAR_EVIDENCE / event_weight)
            LinearModel(cheap).save(folder, SHORTLIST_FILE)
        result = _grow_trees(training, validation, linear, _parameters(recipe, seed, threads), recipe, folder)
    if not recipe.prior:
        notices = [] if result.summary else [f"The ranker found nothing to learn, {_FUSED}."]
        return replace(result, summary=summary | result.summary, notices=notices)
    # With no labels and no likeness, the prior would have nothing to go by.
    if can_learn or "walks" in recipe.features:
        linear.save(folder)
        summary |= {"terms": len(linear.terms), "evidence": evidence, "tree_weight": linear.tree_weight}
    kind = "labelled lists" if event_weight == 1 else "lists labelled by reviews"
    thin = f"The ranker has little to learn from ({lists:,} {kind}), so it stays close to its prior."
    return replace(result, summary=summary | result.summary, notices=[thin] if evidence < _LINEAR_EVIDENCE else [])


@dataclass(frozen=True)
class _Subset:
    """The training or the validation pairs, with their features as one matrix."""

    pairs: Candidates
    names: list[str]
    matrix: np.ndarray
    loss: SoftmaxLoss

    @property
    def columns(self) -> Columns:
        return dict(zip(self.names, self.matrix, strict=True))

    def scores(self, linear: LinearModel) -> np.ndarray:
        return linear.scores(self.columns.items(), len(self.pairs.rows))

    def silence_noise(self, ridge: float) -> list[str]:
        """Zeroes the features of own columns that add nothing to the others, so that nothing is fitted to them."""
        others = [name for name in self.names if not own_column(name)]
        if len(others) == len(self.names):
            return []
        errors = self.loss.gradients(self.scores(LinearModel(self.fit_terms(others, ridge))), None)[0]
        idle = idle_features(self.columns, self.pairs, errors)
        self.matrix[np.isin(self.names, idle)] = 0
        return idle

    def fit_terms(self, names: Sequence[str], ridge: float) -> tuple[Term, ...]:
        """The prior, and its correction by these features. The prior loses the terms of the others."""
        prior = LinearModel(PRIOR).without(set(self.names) - set(names))
        columns = {name: values for name, values in self.columns.items() if name in names}
        return (*prior.terms, *fit_correction(columns, self.scores(prior), self.loss, ridge))


def _grow_trees(
    training: _Subset,
    validation: _Subset | None,
    linear: LinearModel,
    parameters: dict[str, Any],
    recipe: Recipe,
    folder: Path,
) -> BuildResult:
    """Trees on top of the linear scores. The result is empty, and nothing is written, if they found no split."""
    import lightgbm as lgb

    def dataset(own: _Subset, reference: lgb.Dataset | None = None) -> lgb.Dataset:
        start = own.scores(linear) if linear.terms else None
        about: dict[str, Any] = {"group": own.pairs.lengths, "feature_name": own.names, "init_score": start}
        return lgb.Dataset(own.matrix.T, own.pairs.tags, reference=reference, **about)

    data, softmax = dataset(training), recipe.objective == "softmax"
    if softmax:
        parameters = parameters | {"objective": training.loss.gradients, "metric": "None"}
    history: dict[str, dict[str, list[float]]] = {}
    bar = progress("ranker", recipe.trees, "tree")
    watching: dict[str, Any] = {"callbacks": [lambda _state: bar.update()]}
    if validation:
        stop = lgb.early_stopping(recipe.patience, verbose=False)
        watching |= {"valid_sets": [dataset(validation, data)], "valid_names": ["validation"]}
        watching["feval"] = validation.loss.loss if softmax else None
        watching["callbacks"] += [lgb.record_evaluation(history), lambda state: stop(_only_last_metric(state))]
    try:
        with bar:
            booster = lgb.train(parameters, data, recipe.trees, **watching)
    except lgb.basic.LightGBMError as error:
        raise AltcgError(f"LightGBM could not train the ranker: {error} Check its `lightgbm` settings.") from error

    gains = booster.feature_importance("gain")
    if not gains.any():
        return BuildResult()
    booster.save_model(folder / MODEL_FILE)
    preview = [{"feature": training.names[i], "share_of_gain": gains[i] / gains.sum()} for i in np.argsort(-gains)[:15]]
    curves = {f"validation_{name}": curve for name, curve in history.get("validation", {}).items()}
    return BuildResult({"trees": booster.best_iteration or booster.current_iteration()}, preview=preview, curves=curves)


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
