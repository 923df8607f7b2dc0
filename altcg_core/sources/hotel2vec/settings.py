"""Hotel2Vec's settings."""

from pydantic import Field

from altcg_core.learning.settings import LearningSettings


class Hotel2VecSettings(LearningSettings):
    """Skip-gram over sessions, with attributes."""

    section = "hotel2vec"

    window: int = Field(10, ge=1)
    """How many visits before and after a listing are its context."""
    held_out_days: float = Field(7, gt=0)
    """The last days, which judge each epoch. They shrink to a fifth of a short log."""
    temperature: float = Field(0.15, gt=0)
    """Cosines are divided by this in the softmax."""
