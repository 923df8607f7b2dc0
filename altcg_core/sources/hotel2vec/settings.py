"""Hotel2Vec's settings."""

from pydantic import Field

from altcg_core.sources.learning.settings import LearningSettings


class Hotel2VecSettings(LearningSettings):
    """Skip-gram over sessions, with attributes."""

    section = "hotel2vec"

    window: int = Field(10, ge=1)
    """How many visits before and after a listing are its context."""
    held_out_days: float = Field(7, gt=0)
    """The last days, which judge each epoch. They shrink to a fifth of a short log."""
    history_dropout: float = Field(0.5, ge=0, lt=1)
    """The share of listings that predict their context without their click vector."""
    table_learning_rate: float = Field(0.04, gt=0)
    """Adagrad's peak rate, for the vectors of clicks and categories."""
    min_epoch_steps: int = Field(25, ge=1)
    """A small log is drawn from again until an epoch has this many steps."""
    temperature: float = Field(0.12, gt=0)
    """Cosines are divided by this in the softmax."""
