"""The `[evaluation]` table, and studies."""

from typing import Any, Literal

from pydantic import Field

from altcg_core.sections import Section


class Study(Section):
    """Variants of some systems, built and compared by `altcg study NAME`."""

    systems: tuple[str, ...] = Field(min_length=1)
    """Each is built as it is, and once for each variant."""
    variants: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """A name, and the settings that it changes."""
    beside: tuple[str, ...] = ()
    """Other systems to compare, which the variants leave alone."""
    reranked: tuple[str, ...] = ()
    """The systems whose pools go into the recall-conversion study."""
    sample: int | None = Field(10_000, ge=100)
    """The variants get lists for a seeded sample of this many listings."""


class EvaluationSettings(Section):
    """How systems are compared."""

    section = "evaluation"

    reference: str = "ibknn"
    """The system or source that others are measured against. Where a run lacks it, the run's first system."""
    truth: Literal["co_session", "booked"] = "co_session"
    """The truth behind the verdict and the breakdowns."""
    k: Literal[5, 10, 50, 100, 200, 300, 500, 1000] = 100
    """The K of the recall behind the verdict and the breakdowns."""
    studies: dict[str, Study] = Field(default_factory=dict)
    """Your own studies, beside the built-in ones."""
