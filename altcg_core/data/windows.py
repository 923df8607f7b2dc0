"""Which days a run learns from and is judged on."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from pydantic import Field

from altcg_core.data.pace import Pace
from altcg_core.sections import Section

TRAIN_DAYS, TEST_DAYS = 90, 30
SPARSE_TRAIN_DAYS = (180, 365, 730)
ENOUGH_STEPS = 1
"""A window is sparse if travellers moved from one listing to another fewer times than this, for each listing."""
LABEL_SHARE, MOST_FOLDS = 1 / 6, 8
_FEWEST_FOLD_LISTINGS = 25_000


class WindowSettings(Section):
    """The days before and after a cutoff. Times are UTC."""

    section = "windows"

    train_days: int | None = Field(None, ge=1, le=36_500)
    """Days of events that models see. Unset: 90, fewer when the log is shorter, and up to 730 when it is sparse."""
    test_days: int | None = Field(None, ge=1, le=36_500)
    """Days of events that judge the lists. Unset: 30, or fewer when the log is shorter."""
    label_days: float | None = Field(None, gt=0, le=3_650)
    """Days of events that label each history fold. Unset: those that hold the last sixth of the browsing
    that is left, but at most `test_days`."""
    history_references: int = Field(20_000, ge=100)
    """The most listings of a history fold that get pools. They are drawn from those that have labels."""
    history_listings: int = Field(1_000_000, ge=1)
    """A budget for the catalogs of one cutoff's history folds together. A fold whose catalog holds over an eighth of
    it, or far more labels than it needs, keeps only some whole areas of the map. Each fold keeps other ones."""


@dataclass(frozen=True)
class Window:
    """The days around one cutoff. Models see `[start, cutoff)`, and only truths see `[cutoff, end)`."""

    start: datetime
    cutoff: datetime
    end: datetime

    @property
    def train_days(self) -> float:
        return (self.cutoff - self.start) / timedelta(days=1)

    @property
    def test_days(self) -> float:
        return (self.end - self.cutoff) / timedelta(days=1)


@dataclass(frozen=True)
class Timeline:
    """The whole days that the event log covers, `[first, end)`, and the windows that fit in them."""

    first: datetime
    end: datetime
    settings: WindowSettings
    pace: Pace | None = None
    """Without it, the log is taken to be dense and even."""

    @classmethod
    def of(
        cls,
        first_event: datetime | None,
        last_event: datetime | None,
        settings: WindowSettings,
        pace: Pace | None = None,
    ) -> "Timeline":
        """The timeline of a log with these first and last events. An empty log stands at today."""
        if first_event is None or last_event is None:
            today = midnight(datetime.now(UTC).date())
            return cls(today, today, settings)
        return cls(midnight(first_event.date()), midnight(last_event.date()) + timedelta(days=1), settings, pace)

    def evaluation_cutoff(self) -> date | None:
        """The latest cutoff that has events before it and a full test window after it."""
        days = (self.end - self.first).days
        history = self.settings.train_days or TRAIN_DAYS
        fitted = TEST_DAYS if days >= history + TEST_DAYS else min(TEST_DAYS, max(1, days // 4))
        test_days = self.settings.test_days or fitted
        return (self.end - timedelta(days=test_days)).date() if test_days < days else None

    def window(self, cutoff: date, fold: int = 0) -> Window:
        """The window of one fold. Fold 0 is the present, and fold `n` ends where fold `n - 1` is cut."""
        present, settings = midnight(cutoff), self.settings
        train = self._train_length(present)
        if fold == 0:
            known = min(train, max(present - self.first, timedelta(0)))
            left = min(timedelta(days=TEST_DAYS), max(self.end - present, timedelta(0)))
            test = timedelta(days=settings.test_days) if settings.test_days else left
            return Window(present - (train if settings.train_days else known), present, present + test)
        # Nothing here may depend on the end of the data, which lies after the cutoff.
        then = end = present
        for _ in range(fold):
            then, end = then - self._label_length(then, train), then
        return Window(self._start(then, train), then, end)

    def fold_listings(self, cutoff: date, fold: int, listings: int) -> int:
        """How many of a catalog's listings a history fold keeps. Of a busy one, enough for two steps a reference."""
        window, most = self.window(cutoff, fold), -(-self.settings.history_listings // MOST_FOLDS)
        steps = self.pace.steps_between(window.cutoff, window.end) if self.pace else 0
        enough = listings * 2 * self.settings.history_references / max(steps, 1)
        return min(most, max(round(enough), _FEWEST_FOLD_LISTINGS))

    def _start(self, cutoff: datetime, train: timedelta) -> datetime:
        return min(cutoff, max(cutoff - train, self.first))

    def _train_length(self, cutoff: datetime) -> timedelta:
        """As set, or else the shortest of the usual lengths that is not sparse."""
        if self.settings.train_days or not self.pace:
            return timedelta(days=self.settings.train_days or TRAIN_DAYS)
        lengths = [timedelta(days=days) for days in (TRAIN_DAYS, *SPARSE_TRAIN_DAYS)]
        enough = (days for days in lengths if self.pace.steps_per_listing(cutoff - days, cutoff) >= ENOUGH_STEPS)
        return next(enough, lengths[-1])

    def _label_length(self, end: datetime, train: timedelta) -> timedelta:
        if self.settings.label_days:
            return timedelta(days=self.settings.label_days)
        start = self._start(end, train)
        busy = self.pace.last_part(LABEL_SHARE, start, end) if self.pace else None
        return min(timedelta(days=self.settings.test_days or TEST_DAYS), busy or (end - start) * LABEL_SHARE)

    def notices(self, cutoff: date) -> list[str]:
        """What to tell the user where the log does not fill this cutoff's windows."""
        window = self.window(cutoff)
        said: list[str] = []
        if self.first == self.end:
            return said
        if window.cutoff <= self.first or window.start >= self.end:
            said.append(
                f"No event falls in the training window of {cutoff}: the log runs from {self.first.date()} "
                f"to {(self.end - timedelta(days=1)).date()}."
            )
        elif not self.settings.train_days and window.train_days < TRAIN_DAYS:
            said.append(f"At {cutoff} the training window shrinks to {_days(window.train_days)} to fit the log.")
        elif not self.settings.train_days and window.train_days > TRAIN_DAYS:
            said.append(f"At {cutoff} the log is sparse, so the training window grows to {window.train_days:g} days.")
        if not self.settings.test_days and 0 < window.test_days < TEST_DAYS:
            said.append(f"At {cutoff} the test window shrinks to {_days(window.test_days)} to fit the log.")
        elif window.cutoff < self.end < window.end:
            said.append(f"The log covers only {_days((self.end - window.cutoff).days)} of the test window of {cutoff}.")
        return said


def midnight(day: date) -> datetime:
    """The moment at which a day starts."""
    return datetime.combine(day, time())


def _days(count: float) -> str:
    return f"{count:g} day{'s' * (count != 1)}"
