"""The LightGBM parameters that a recipe may set. LightGBM ignores what it does not know, so they are checked here."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, TypeAdapter, ValidationError

from altcg_core.sections import known_name

_Share, _SeveralOf = Annotated[float, Field(gt=0, le=1)], Annotated[int, Field(ge=2)]
_KINDS: dict[str, Any] = {
    **dict.fromkeys(("feature_fraction", "feature_fraction_bynode", "bagging_fraction"), _Share),
    **dict.fromkeys(("lambda_l1", "lambda_l2", "min_gain_to_split", "min_sum_hessian_in_leaf"), NonNegativeFloat),
    **dict.fromkeys(("max_delta_step", "path_smooth", "cegb_tradeoff", "cegb_penalty_split"), NonNegativeFloat),
    **dict.fromkeys(("bagging_freq", "min_data_in_leaf"), NonNegativeInt),
    **dict.fromkeys(("min_data_in_bin", "bin_construct_sample_cnt", "lambdarank_truncation_level"), PositiveInt),
    **dict.fromkeys(("max_bin", "num_grad_quant_bins"), _SeveralOf),
    **dict.fromkeys(("extra_trees", "bagging_by_query", "lambdarank_norm", "use_missing", "enable_bundle"), bool),
    **dict.fromkeys(("use_quantized_grad", "quant_train_renew_leaf", "stochastic_rounding"), bool),
    "sigmoid": PositiveFloat,
}
_ALIASES = {
    "colsample_bytree": "feature_fraction",
    "colsample_bynode": "feature_fraction_bynode",
    "subsample": "bagging_fraction",
    "subsample_freq": "bagging_freq",
    "reg_alpha": "lambda_l1",
    "reg_lambda": "lambda_l2",
    "min_split_gain": "min_gain_to_split",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "min_child_samples": "min_data_in_leaf",
}
_SET_ELSEWHERE = {
    **dict.fromkeys(("learning_rate", "eta", "shrinkage_rate"), "the ranker's `learning_rate`"),
    **dict.fromkeys(("num_leaves", "num_leaf", "max_leaves", "max_leaf", "max_leaf_nodes"), "the ranker's `leaves`"),
    **dict.fromkeys(("num_iterations", "num_trees", "num_boost_round", "n_estimators"), "the ranker's `trees`"),
    **dict.fromkeys(("early_stopping_round", "early_stopping_rounds"), "the ranker's `patience`"),
    "max_depth": "the ranker's `max_depth`",
    **dict.fromkeys(("seed", "random_state"), "the setting `seed`"),
    **dict.fromkeys(("num_threads", "n_jobs"), "the setting `threads`"),
}
_UNSCORABLE = ("linear_tree", "linear_lambda", "zero_as_missing")


def checked_parameters(given: dict[str, Any]) -> dict[str, Any]:
    """The parameters under their main names. Raises for one that is unknown, out of range, or would have no effect."""
    checked = {}
    for written, value in given.items():
        if written in _SET_ELSEWHERE:
            raise ValueError(f"`{written}` is not set here. Use {_SET_ELSEWHERE[written]}")
        if written in _UNSCORABLE:
            raise ValueError(f"altcg cannot score trees that were trained with `{written}`")
        name = known_name(_ALIASES.get(written, written), _KINDS, "supported LightGBM parameter")
        try:
            checked[name] = TypeAdapter(_KINDS[name]).validate_python(value)
        except ValidationError as error:
            raise ValueError(f"`{written}` is {value!r}. {error.errors()[0]['msg']}") from None
    if checked.get("bagging_fraction", 1) < 1 and not checked.get("bagging_freq"):
        raise ValueError("`bagging_fraction` does nothing unless `bagging_freq` is above 0")
    return checked
