"""The controls' settings."""

from pydantic import Field

from altcg_core.sources.learning.settings import LearningSettings


class ControlSettings(LearningSettings):
    layers: int = Field(2, ge=1, le=4)
    """Rounds of message passing."""
    forward_days: float = Field(7, gt=0)
    """As for the graph network."""


class LightGcnSettings(ControlSettings):
    """A control for the graph network."""

    section = "lightgcn"

    learning_rate: float = Field(0.03, gt=0)
    """AdamW's peak rate."""


class GraphSageSettings(ControlSettings):
    """A control for the graph network."""

    section = "graphsage"
