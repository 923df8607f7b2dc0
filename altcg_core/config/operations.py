"""The settings that say how altcg is operated. None of them changes a list."""

from pydantic import Field

from altcg_core.runtime.workers import ClusterSettings
from altcg_core.sections import Section


class RefreshSettings(Section):
    """The daily refresh, and what Dagster does by itself."""

    section = "refresh"

    enabled: bool = False
    """Whether the schedule and the sensor start switched on. Dagster's UI has a switch for each."""
    cron: str = "0 3 * * *"
    """When the schedule runs, in UTC."""
    systems: tuple[str, ...] = ()
    """The systems to keep fresh. Empty: those of the deployment, or else `best`."""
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
    max_shrinkage: float | None = Field(None, ge=0, le=1)
    """The share of the live lists' catalog, or of their training events, that may be lost. Unset: a tenth of the
    catalog, and 30% of the events."""
    max_coverage_fall: float = Field(0.2, ge=0, le=1)
    """How far the share of listings that have a list may fall, relative to the live lists'. The share of the catalog
    that is in some top 10 may fall twice as far."""
    max_slate_rise: float = Field(0.15, ge=0, le=1)
    """How much may be added to each of three shares: top-10 places that go to misfits, top 10s that one host
    dominates, and top 10s that hold the biggest hub."""
    max_recall_fall: float = Field(0.3, ge=0, le=1)
    """How far recall@10 may fall, relative to the live lists' on the same listings and sessions."""
    min_listings: int = Field(30, ge=20)
    """Recall judged on fewer listings blocks nothing. Nor does the loss of fewer lists or events."""

    def loses_too_many(self, listings: int, left: int) -> bool:
        """Whether a catalog that had these many listings is taken to be cut short. Any catalog may lose two."""
        return listings - left > max(2, listings * (0.1 if self.max_shrinkage is None else self.max_shrinkage))

    @property
    def max_event_loss(self) -> float:
        return 0.3 if self.max_shrinkage is None else self.max_shrinkage


class HomeSettings(Section):
    """What `altcg prune` keeps, and the check for room before a run."""

    section = "home"

    keep_cutoffs: int = Field(4, ge=1)
    """How many cutoffs keep their lists, counting from the last one built. What is published is kept besides."""
    keep_snapshot_days: int = Field(180, ge=0, le=36_500)
    """Kept copies of an undated catalog stay for this long, for later backtests, even if no kept cutoff needs them."""
    check_disk: bool = True
    """Refuse a run when the disk has less room than the input takes."""


class TrackingSettings(Section):
    """Where MLflow records runs."""

    section = "tracking"

    uri: str | None = None
    """A tracking server or database. Unset: `MLFLOW_TRACKING_URI`, or else SQLite under the home."""
    experiment: str = "altcg"
    """The name of the MLflow experiment that holds the runs."""
    mlflow_url: str = "http://127.0.0.1:5000"
    """Where a browser finds MLflow, for links from Dagster, when `uri` is not an HTTP address."""
    dagster_url: str = "http://127.0.0.1:3000"
    """Where a browser finds Dagster, for links from MLflow."""


OPERATIONS: list[type[Section]] = [TrackingSettings, ClusterSettings, RefreshSettings, PublishingSettings, HomeSettings]
