"""How each ranker is trained."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from altcg_core.options import Options, known_name
from altcg_core.ranking.features import FAMILIES

Labels = Literal["ensemble", "long_tail", "graded"]
HIGHEST_LABEL = {"ensemble": 2, "long_tail": 4, "graded": 2}


class Recipe(Options):
    """A LambdaRank model, trained on the pools of earlier cutoffs."""

    features: tuple[str, ...] = Field(("retrieval", "properties", "pairwise"), min_length=1)
    """The feature families."""
    labels: Labels = "ensemble"
    """`ensemble`: 2 if booked after the reference, 1 if opened after it. `long_tail`: 4 if booked in a shared
    session, 1 for a shared session. `graded`: 2 if booked in either way, 1 for a shared session."""
    label_gain: tuple[float, ...] = (0, 3, 10)
    """The gain of each label."""
    negatives: Literal["stratified", "uniform"] = "stratified"
    """`stratified` draws 40% hard, 30% rule-bending, 20% middling and 10% random ones from the pool."""
    negatives_per_positive: float = Field(5, gt=0)
    """Within each list."""
    max_pairs: int = Field(5_000_000, ge=1_000)
    """The most training pairs, over all folds."""
    folds: int = Field(1, ge=1, le=8)
    """How many earlier cutoffs to learn from."""
    trees: int = Field(500, ge=1)
    """The most trees."""
    leaves: int = Field(127, ge=2, le=256)
    """The most leaves of a tree."""
    max_depth: int = Field(8, ge=1)
    """The greatest depth of a tree."""
    learning_rate: float = Field(0.05, gt=0)
    """The weight of each tree."""
    ndcg_at: tuple[int, ...] = Field((100,), min_length=1)
    """The cutoffs of the validation NDCG. The last one stops training early, and sets the truncation level."""
    validation_share: float = Field(0.2, gt=0, lt=1)
    """The share of references that is held out."""
    patience: int = Field(30, ge=1)
    """Training stops after this many trees without a gain."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.features:
            known_name(name, FAMILIES, "feature family")
        if len(self.label_gain) <= HIGHEST_LABEL[self.labels]:
            raise ValueError(f"`{self.labels}` labels need {HIGHEST_LABEL[self.labels] + 1} values in label_gain")
        return self


RECIPES: dict[str, dict[str, Any]] = {
    "ensemble": {},
    "long_tail": {
        "features": ["retrieval", "properties", "pairwise", "demand", "segments", "text"],
        "labels": "long_tail",
        "label_gain": [0, 1, 3, 7, 15],
        "negatives": "uniform",
        "ndcg_at": [5, 10, 50],
    },
    "best": {
        "features": ["retrieval", "properties", "pairwise", "demand", "segments"],
        "labels": "graded",
        "label_gain": [0, 1, 3],
        "negatives": "uniform",
        "negatives_per_positive": 20,
        "folds": 2,
        "trees": 150,
        "leaves": 15,
    },
}
