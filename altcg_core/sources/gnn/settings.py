"""The graph network's settings."""

from typing import Literal, Self

from pydantic import Field, model_validator

from altcg_core.sources.learning.settings import LearningSettings

Aggregation = Literal["sum", "mean", "min", "max", "std"]
AGGREGATIONS: tuple[Aggregation, ...] = ("sum", "mean", "min", "max", "std")
LEAST_VARIANCE = 1e-5  # As in PyG, a smaller one counts as none.


class GnnSettings(LearningSettings):
    """Link prediction on listings, users, interactions and labels."""

    section = "gnn"

    dimensions: int = Field(128, ge=2, le=1_024)
    """The width of the embeddings. The paper's is 64."""
    message_passing: bool = True
    """False leaves a two-tower model of ids, attributes and visit counts."""
    label_neighbours: int = Field(48, ge=0)
    """The most labels that send a reference a message."""
    interaction_neighbours: int = Field(64, ge=0)
    """The most messages that interactions send a reference."""
    second_hop: int = Field(8, ge=0)
    """The most listings that are reached through one interaction's user. 0 stops at the user."""
    hidden_channels: int = Field(128, ge=2)
    """The width of the nodes' states."""
    aggregations: tuple[Aggregation, ...] = Field(AGGREGATIONS, min_length=1)
    """How the messages of each kind are combined."""
    activation: Literal["gelu", "relu"] = "gelu"
    """The activation function of the hidden layers."""
    layer_norm: bool = True
    """Normalize the hidden layers."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """The share of the hidden layer that is left out of each training example."""
    inference_samples: int = Field(4, ge=1)
    """A stored reference embedding is the mean over this many sampled neighbourhoods."""

    forward_days: float = Field(7, gt=0)
    """Targets come from this many days after an anchor. They shrink to a fifth of a short log."""
    co_view_weight: float = Field(1.0, ge=0)
    """The weight of a reference's co-view targets, where its booking targets weigh 1. 0 trains on bookings alone."""
    min_booking_labels: int = Field(1_000, ge=1)
    """With fewer, clicks and co-views alone are the targets."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.dimensions > self.hidden_channels + 1:
            raise ValueError("`dimensions` may be at most `hidden_channels` + 1")
        return self
