"""The settings that every learned source has."""

from typing import Literal

from pydantic import Field

from altcg_core.sections import Section

AttributeGroup = Literal["structure", "location", "policies", "quality", "amenities", "own"]


class LearningSettings(Section):
    """The features, batches and training schedule of a model that learns embeddings."""

    dimensions: int = Field(64, ge=2, le=1_024)
    """The width of the embeddings."""
    features: tuple[AttributeGroup, ...] = ("structure", "location", "policies", "quality", "amenities", "own")
    """The groups of listing attributes that the model reads. `own` is your own columns."""
    amenities: int = Field(62, ge=0)
    """How many of the commonest amenities are read."""
    max_ids: int = Field(1_000_000, ge=0)
    """How many of the most visited listings get a learned vector of their own."""
    history_dropout: float = Field(0.1, ge=0, lt=1)
    """The share of references that are shown in training as if they had no events."""

    batch_size: int = Field(512, ge=1)
    """References in a step."""
    targets_per_reference: int = Field(32, ge=1)
    """The most alternatives that are drawn for one reference in a step."""
    district: int = Field(8_192, ge=2)
    """A batch comes from this many listings that are neighbours on the map."""
    district_negatives: int = Field(1_024, ge=0)
    """Negatives from the batch's district. The other references' targets are negatives too."""
    catalog_negatives: int = Field(64, ge=0)
    """Negatives from anywhere."""
    logq_correction: bool = True
    """Correct each logit for the chance that its candidate was drawn."""

    epochs: int = Field(8, ge=1)
    """The most epochs."""
    min_epoch_steps: int = Field(16, ge=1)
    """A small log is drawn from again until an epoch has this many steps."""
    max_steps: int = Field(3_000, ge=1)
    """The budget for all of training. Epochs are shortened to fit it."""
    patience: int = Field(3, ge=1)
    """Stop after this many epochs without a better recall on the held-out days."""
    closing_epochs: int = Field(2, ge=0)
    """Epochs that go on from the best weights, with the held-out days included."""
    learning_rate: float = Field(0.002, gt=0)
    """AdamW's peak rate, for the layers."""
    table_learning_rate: float = Field(0.1, gt=0)
    """Adagrad's peak rate, for the vectors of ids and categories."""
    weight_decay: float = Field(5e-7, ge=0)
    """AdamW's decay of the layers' weights."""
    warmup: float = Field(0.1, ge=0, lt=1)
    """The share of steps over which the rate rises, before it falls along a cosine."""
    training_threads: int = Field(1, ge=1)
    """Torch's threads on a CPU. Each number gives its own rounding, so this does not follow `threads`."""
    checkpoint_seconds: float = Field(60, ge=0)
    """The time between checkpoints, from which an interrupted run resumes."""

    operational = frozenset({"checkpoint_seconds"})
