"""How much a log has to teach, hour by hour. The windows follow it, so that a quiet stretch does not starve a model."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path

import numpy as np

from altcg_core.data.events import DAY, Events, microseconds
from altcg_core.runtime.jit import kernel

_HOUR = DAY // 24
_MOST_STEPS = 20  # Of one session, so that a crawler does not set the pace.


@dataclass(frozen=True, eq=False)
class Pace:
    """Running totals at the start of each hour. A step is a move from one listing to another within a session.

    A total never depends on a later event, so neither does anything that is decided by the totals up to a cutoff.
    """

    hours: np.ndarray
    """In microseconds since 1970."""
    steps: np.ndarray
    listings: np.ndarray
    """The distinct listings that have had an event."""

    @classmethod
    def of(cls, log: Events) -> "Pace":
        first, last = (log.times.min() // _HOUR, log.times.max() // _HOUR) if len(log) else (0, 0)
        counts = _hourly(log.sessions, log.rows, log.times, first, last - first + 1)
        return cls(np.arange(first, last + 2) * _HOUR, *np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))))

    def steps_per_listing(self, start: datetime, stop: datetime) -> float:
        """The steps in `[start, stop)`, for each listing that the log knew by `stop`."""
        return (self._at(self.steps, stop) - self._at(self.steps, start)) / max(self._at(self.listings, stop), 1)

    def last_part(self, share: float, start: datetime, stop: datetime) -> timedelta | None:
        """How long before `stop` the last `share` of the steps in `[start, stop)` began. None where there are none."""
        before, until = self._at(self.steps, start), self._at(self.steps, stop)
        if until == before:
            return None
        wanted = until - share * (until - before)
        hour = int(np.searchsorted(self.steps, wanted, side="right")) - 1
        began = self.hours[hour] + _HOUR * (wanted - self.steps[hour]) / (self.steps[hour + 1] - self.steps[hour])
        return timedelta(minutes=np.ceil((microseconds(stop) - began) / 60e6))

    def _at(self, totals: np.ndarray, moment: datetime) -> float:
        return float(np.interp(microseconds(moment), self.hours, totals))


@lru_cache(maxsize=4)
def pace_of(folder: Path) -> Pace:
    """The pace of the encoded log in an input artifact's folder."""
    return Pace.of(Events.load(folder))


@kernel
def _hourly(sessions: np.ndarray, rows: np.ndarray, times: np.ndarray, first: int, hours: int) -> np.ndarray:
    """For each hour: the steps taken, and the listings first seen."""
    counts, taken = np.zeros((2, hours), np.int64), 0
    first_seen = np.full(rows.max() + 1 if len(rows) else 0, hours)
    for event, row in enumerate(rows):
        hour = times[event] // _HOUR - first
        first_seen[row] = min(first_seen[row], hour)
        if not event or sessions[event] != sessions[event - 1]:
            taken = 0
        elif row != rows[event - 1] and taken < _MOST_STEPS:
            counts[0, hour] += 1
            taken += 1
    for hour in first_seen[first_seen < hours]:
        counts[1, hour] += 1
    return counts
