"""How each ranker is trained."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from altcg_core.data.windows import MOST_FOLDS
from altcg_core.ranking.parameters import checked_parameters
from altcg_core.sections import Section

Labels = Literal["ensemble", "long_tail", "graded"]
HIGHEST_LABEL = {"ensemble": 2, "long_tail": 4, "graded": 2}


class Recipe(Section):
    """A LightGBM model, trained on the pools of earlier cutoffs."""

    like: str | None = Field(None, exclude=True)
    """Another recipe to start from."""
    features: tuple[str, ...] = Field(("retrieval", "properties", "pairwise", "own"), min_length=1)
    """The feature families. `own` is your own columns and embeddings."""
    more_features: tuple[str, ...] = Field((), exclude=True)
    """Families to add to those, such as a plugin's."""
    prior: bool = False
    """Start from a fixed order that needs no training, and learn a correction to it, first linear and then by trees,
    that counts for more the more labels there are. Without it, under 50 labelled lists leave the fused order."""
    labels: Labels = "ensemble"
    """`ensemble`: 2 if booked after the reference, 1 if opened after it. `long_tail`: 4 if booked in a shared
    session, 1 for a shared session. `graded`: 2 if booked in either way, 1 for a shared session."""
    label_gain: tuple[float, ...] = (0, 3, 10)
    """The gain of each label."""
    objective: Literal["lambdarank", "softmax"] = "lambdarank"
    """`softmax` is a listwise loss that aims at recall for every K at once."""
    negatives: Literal["stratified", "uniform", "by_rank"] = "stratified"
    """`stratified` draws 40% hard, 30% rule-bending, 20% middling and 10% random ones from the pool. `by_rank` draws
    about 20 of a pool of 1,000, more often near its top, and at most about 20 positives."""
    negatives_per_positive: float = Field(5, gt=0)
    """Within each list, for `stratified` and `uniform`."""
    max_pairs: int = Field(5_000_000, ge=1_000)
    """The most training pairs, over all folds."""
    folds: int = Field(1, ge=1, le=MOST_FOLDS)
    """The most earlier cutoffs to learn from."""
    enough_lists: int | None = Field(None, ge=1)
    """Once two or more of the latest folds hold this many labelled listings, earlier folds are not built. A `run` then
    also makes its live lists with the ranker that its backtest judged. Unset: every fold is used."""
    shortlist: int | None = Field(None, ge=1)
    """How many candidates of each pool get every feature. A linear model of the cheap features chooses them. It is
    raised to the system's `k`, and in a small catalog until all shortlists hold 5 million pairs. Unset: the pool."""
    trees: int = Field(500, ge=1)
    """The most trees."""
    leaves: int = Field(127, ge=2, le=256)
    """The most leaves of a tree."""
    max_depth: int = Field(8, ge=1)
    """The greatest depth of a tree."""
    learning_rate: float = Field(0.05, gt=0)
    """The weight of each tree."""
    ndcg_at: tuple[int, ...] = Field((100,), min_length=1)
    """The cutoffs of the validation NDCG. The last one stops training early, and sets LambdaRank's truncation."""
    validation_share: float = Field(0.2, ge=0, lt=1)
    """The share of references that is held out. With 0, all the trees are grown."""
    patience: int = Field(30, ge=1)
    """Training stops after this many trees without a gain."""

    lightgbm: dict[str, bool | int | float] = Field(default_factory=dict)
    """Further LightGBM parameters, such as `feature_fraction`. One that is unknown or unsupported is refused."""

    @field_validator("lightgbm")
    @classmethod
    def _check_parameters(cls, given: dict[str, Any]) -> dict[str, Any]:
        return checked_parameters(given)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.label_gain) <= HIGHEST_LABEL[self.labels]:
            raise ValueError(f"`{self.labels}` labels need {HIGHEST_LABEL[self.labels] + 1} values in label_gain")
        return self


RECIPES: dict[str, dict[str, Any]] = {
    "ensemble": {},
    "long_tail": {
        "features": ["retrieval", "properties", "pairwise", "demand", "segments", "text", "own"],
        "labels": "long_tail",
        "label_gain": [0, 1, 3, 7, 15],
        "negatives": "uniform",
        "ndcg_at": [5, 10, 50],
    },
    "best": {
        "features": [
            *("retrieval", "properties", "pairwise", "segments", "trips"),
            *("covisits", "sequences", "activity", "walks", "affinity", "own"),
        ],
        "prior": True,
        "labels": "graded",
        "label_gain": [0, 1, 3],
        "objective": "softmax",
        "negatives": "by_rank",
        "max_pairs": 180_000,
        "folds": 8,
        "enough_lists": 5_000,
        "shortlist": 400,
        "trees": 63,
        "leaves": 15,
        "learning_rate": 0.18,
        "validation_share": 0,
        "lightgbm": {
            "extra_trees": True,
            "feature_fraction": 0.3,
            "max_bin": 63,
            "bin_construct_sample_cnt": 30_000,
            "min_sum_hessian_in_leaf": 1,
            "lambda_l2": 10,
            "max_delta_step": 2,
        },
    },
}
