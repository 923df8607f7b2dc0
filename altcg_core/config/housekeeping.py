"""The `[home]` table."""

from pydantic import Field

from altcg_core.sections import Section


class HomeSettings(Section):
    """What `altcg prune` keeps, and the check for room before a run."""

    section = "home"

    keep_cutoffs: int = Field(4, ge=1)
    """How many cutoffs keep their lists, counting from the last one built. What is published is kept besides."""
    keep_snapshot_days: int = Field(180, ge=0, le=36_500)
    """Kept copies of an undated catalog stay for this long, for later backtests, even if no kept cutoff needs them."""
    check_disk: bool = True
    """Refuse a run that is expected to fill the disk."""


HOUSEKEEPING: list[type[Section]] = [HomeSettings]
