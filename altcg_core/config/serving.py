"""The `[serving]` table."""

from pydantic import Field

from altcg_core.config.systems import MAX_LIST
from altcg_core.sections import Section


class ServingSettings(Section):
    """What is published, and how the service keeps up with it."""

    section = "serving"

    depth: int = Field(300, ge=1, le=MAX_LIST)
    """How much of each list is published. Live filters and the final re-ranker work on all of it."""
    refresh_seconds: float = Field(1, gt=0)
    """How often the service looks for a new publication, and for changed listings or calendar files."""
    data: str | None = None
    """The folder whose listings and calendar are watched. Unset: the one that each publication was built from."""

    operational = frozenset({"refresh_seconds", "data"})
