"""The `[reranker]` table."""

from pydantic import Field

from altcg_core.sections import Section


class RerankerSettings(Section):
    """The network that orders a stored list for one traveller and search."""

    section = "reranker"

    systems: tuple[str, ...] = ("best",)
    """The systems that get one. The recall-conversion study compares those that a run builds."""
    label_days: float = Field(7, gt=0, le=365)
    """How long after a request its labels may happen. It shrinks to a third of a shorter window."""
    max_lists: int = Field(20_000, ge=200)
    """The most lists to learn from."""
    max_judged: int = Field(2_000, ge=100)
    """The most requests that a validation or test figure is measured on."""
    validation_share: float = Field(0.25, gt=0, lt=1)
    """The share of travellers that is held out."""
    epochs: int = Field(8, ge=1)
    """The most passes over the lists. The one with the lowest validation loss is kept."""
    learning_rate: float = Field(0.003, gt=0)
    """AdamW's first step size for the layers, which falls to 0 over the epochs."""
    weight_decay: float = Field(20, ge=0)
    """AdamW's pull on the layers, without which they memorize the few travellers who booked."""

    operational = frozenset({"systems"})
