"""The `[reranker]` table."""

from typing import Literal

from pydantic import Field

from altcg_core.sections import Section


class RerankerSettings(Section):
    """The model that orders a stored list for one traveller and search."""

    section = "reranker"

    systems: tuple[str, ...] = ("best",)
    """The systems that get one when they are published. If this is set, each backtest also trains theirs, and compares
    them in the recall-conversion study."""
    models: tuple[Literal["trees", "network"], ...] = Field(("trees",), min_length=1)
    """The kinds of model that compete to be served. `network` is the ensemble paper's, and needs the extra `deep`."""
    least_gain: float = Field(0.01, ge=0)
    """A model is served only if the 95% interval of its gain lies above this share of the stored order's score."""
    label_days: float = Field(7, gt=0, le=365)
    """How long after a request a funnel step, a booking or a cancellation still counts as its label."""
    max_lists: int = Field(9_000, ge=200)
    """The most session steps to learn from and to judge on. At most a third as many listings get lists for them."""
    max_judged: int = Field(2_000, ge=100)
    """Shares of the travellers are held out in turn until this many steps are judged. It also limits the study."""
    validation_share: float = Field(0.25, gt=0, lt=1)
    """The share of travellers that is held out at a time."""
    epochs: int = Field(8, ge=1)
    """The network's most passes over the lists. The one with the lowest validation loss is kept."""
    learning_rate: float = Field(0.003, gt=0)
    """AdamW's first step size for the network's layers, which falls to 0 over the epochs."""
    weight_decay: float = Field(20, ge=0)
    """AdamW's pull on the layers, without which they memorize the few travellers who booked."""

    operational = frozenset({"systems"})

    @property
    def is_studied(self) -> bool:
        """Whether backtests train re-rankers, although their lists are not published."""
        return "systems" in self.model_fields_set
