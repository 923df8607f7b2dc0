"""The tables of settings for unattended runs."""

from pydantic import Field

from altcg_core.sections import Section


class RefreshSettings(Section):
    """The daily refresh, and what Dagster does by itself."""

    section = "refresh"

    enabled: bool = False
    """Whether the schedule and the sensor start switched on. Dagster's UI has a switch for each."""
    cron: str = "0 3 * * *"
    """When the schedule runs, in UTC."""
    systems: tuple[str, ...] = ()
    """The systems to keep fresh. Empty: those that are live, or else `best`."""
    retrain_days: int = Field(7, ge=0, le=3_650)
    """Models are carried over to later cutoffs until they are this old. 0 trains them at every cutoff."""
    late_days: int = Field(2, ge=0, le=3_650)
    """Events that are added to this many last days of a log are late, and no reason to train again."""
    evaluate_days: int = Field(7, ge=1, le=3_650)
    """The days between the cutoffs that the sensor evaluates."""


class PublishingSettings(Section):
    """The checks that new lists must pass to replace live ones. A share of 1 switches its check off."""

    section = "publishing"

    max_stale_days: int = Field(3, ge=0)
    """How many days the log may fall behind."""
    max_shrinkage: float = Field(0.3, ge=0, le=1)
    """The share of the live lists' listings, or of their training events, that may be lost."""
    max_coverage_fall: float = Field(0.2, ge=0, le=1)
    """How far the share of listings that have a list may fall, relative to the live lists'."""
    max_recall_fall: float = Field(0.3, ge=0, le=1)
    """How far recall@10 may fall, relative to the live lists' on the same listings and sessions."""
    min_listings: int = Field(30, ge=20)
    """Recall judged on fewer listings blocks nothing. Nor does the loss of fewer listings, lists or events."""


OPERATIONS: list[type[Section]] = [RefreshSettings, PublishingSettings]
