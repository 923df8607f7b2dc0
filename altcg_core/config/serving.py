"""The `[serving]` table."""

import re
from itertools import pairwise
from typing import Self

from pydantic import Field, model_validator

from altcg_core.ab_tests.design import AbTest
from altcg_core.config.systems import MAX_LIST
from altcg_core.sections import Section


class ServingSettings(Section):
    """What is published, how the service keeps up with it, and what it records."""

    section = "serving"

    depth: int = Field(300, ge=1, le=MAX_LIST)
    """How much of each list is published. Live filters and the final re-ranker work on all of it."""
    refresh_seconds: float = Field(1, gt=0)
    """How often the service looks for a new publication, and for changed listings or calendar files."""
    data: str | None = None
    """The folder whose listings and calendar are watched. Unset: the one that each publication was built from."""
    follow: bool = True
    """Whether the listings and the calendar are watched at all. Without it, delistings wait for the next refresh."""
    max_slow_calls: int = Field(64, ge=1)
    """The most calls other than plain lookups that a worker holds at once. Further ones get a 503."""
    log: bool = False
    """Write every list that is served to the served log. Lists of an A/B test are written in any case."""
    log_seconds: float = Field(30, gt=0, le=3_600)
    """How often a worker starts a new file of the served log. A worker that is killed loses at most this much."""
    log_days: int = Field(180, ge=1, le=36_500)
    """`altcg prune` keeps this many days of the served log."""
    ab_tests: dict[str, AbTest] = Field(default_factory=dict)
    """A/B tests by name, one at a time."""

    operational = frozenset(
        {"refresh_seconds", "data", "follow", "max_slow_calls", "log", "log_seconds", "log_days", "ab_tests"}
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in (name for key, test in self.ab_tests.items() for name in (key, *test.arms)):
            if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
                raise ValueError(f"The name {name!r} of an A/B test or arm may hold up to 64 letters, digits, - and _")
        for (one, earlier), (other, later) in pairwise(sorted(self.ab_tests.items(), key=lambda own: own[1].start)):
            if later.start < earlier.end:
                raise ValueError(f"The A/B tests {one} and {other} overlap. Give one an `end` and the other a `start`")
        return self
