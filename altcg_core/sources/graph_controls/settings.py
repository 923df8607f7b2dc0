"""The controls' settings."""

from pydantic import Field

from altcg_core.sources.learning.settings import LearningSettings


class ControlSettings(LearningSettings):
    """What the settings of LightGCN and GraphSAGE share."""

    layers: int = Field(2, ge=1, le=4)
    """Rounds of message passing."""
    forward_days: float = Field(7, gt=0)
    """Targets come from this many days after an anchor. They shrink to a fifth of a short log."""


class LightGcnSettings(ControlSettings):
    """LightGCN, as a baseline for the GNN."""

    section = "lightgcn"

    learning_rate: float = Field(0.03, gt=0)
    """AdamW's peak rate."""


class GraphSageSettings(ControlSettings):
    """GraphSAGE, as a baseline for the GNN."""

    section = "graphsage"
