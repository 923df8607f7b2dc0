"""An A/B test's settings, and the arm that each traveller is in."""

from datetime import date
from hashlib import blake2b
from typing import Literal, Self

from pydantic import Field, model_validator

from altcg_core.sections import Section, known_name

Rate = Literal["click_rate", "booking_rate"]


class Arm(Section):
    """What one group of travellers is shown."""

    system: str
    """A published system."""
    share: float = Field(gt=0, le=1)
    """The share of all travellers that it gets."""
    rerank: bool = True
    """Whether the system's final re-ranker may order its lists."""


class AbTest(Section):
    """One A/B test. Travellers beyond the arms' shares are outside it, and get the default system."""

    arms: dict[str, Arm] = Field(min_length=2)
    """By name."""
    control: str = "control"
    """The arm that the others are compared with."""
    start: date = date.min
    """The first day, in UTC. By default it runs at once."""
    end: date = date.max
    """The day after the last. By default it runs until it is removed."""
    metric: Rate = "click_rate"
    """The rate that decides."""
    min_lift: float = Field(0.05, gt=0)
    """The smallest relative change of that rate that matters. It sets how long the test needs."""
    click_minutes: float = Field(30, gt=0, le=10_080)
    """How long after a list was served a look at one of its listings counts as a click."""
    booking_days: float = Field(14, gt=0, le=365)
    """How long after a traveller's first list of the test a booking counts."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        known_name(self.control, self.arms, "control arm")
        if sum(arm.share for arm in self.arms.values()) > 1 + 1e-9:
            raise ValueError("The arms' shares add up to more than 1")
        if self.end <= self.start:
            raise ValueError("end must be after start")
        return self

    def arm_of(self, name: str, traveller: str) -> str | None:
        """The traveller's arm in the test of this name, or None outside it.

        One hash decides who takes part and another decides the arm, so raising all shares in step moves nobody.
        """
        hashed = blake2b(f"{name}\0{traveller}".encode(errors="replace"), digest_size=16).digest()
        total = sum(arm.share for arm in self.arms.values())
        if int.from_bytes(hashed[:8]) >= total * 2**64:
            return None
        place = int.from_bytes(hashed[8:]) / 2**64 * total
        for chosen in sorted(self.arms):
            if (place := place - self.arms[chosen].share) < 0:
                break
        return chosen
