"""How much a log has to teach, hour by hour. The windows follow it, so that a quiet stretch does not starve a model."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from altcg_core.data.events import DAY, Events
from altcg_core.data.logs import LogRows, microseconds
from altcg_core.runtime.jit import kernel

_HOUR, _MINUTE = DAY // 24, DAY // 1440
_MOST_STEPS = 20  # Of one session, so that a crawler does not set the pace.


class Pace:
    """Counts the steps of a log, which are moves from one listing to another within a session.

    An answer about the time up to a midnight depends on no later event. The log is read when it is needed, not kept.
    """

    def __init__(self, read_log: Callable[[], Events | LogRows]) -> None:
        self._read_log, self._last_seen = read_log, lru_cache(maxsize=4)(self._last_events)

    def steps_per_listing(self, start: datetime, stop: datetime) -> float:
        """The steps in `[start, stop)`, for each listing that had an event then."""
        listings = int(np.count_nonzero(self._last_seen(stop) >= microseconds(start)))
        return self.steps_between(start, stop) / max(listings, 1)

    def steps_between(self, start: datetime, stop: datetime) -> float:
        """The steps in `[start, stop)`."""
        return self._steps_before(stop) - self._steps_before(start)

    def last_part(self, share: float, start: datetime, stop: datetime) -> timedelta | None:
        """How long before `stop` the last `share` of the steps in `[start, stop)` began. None where there are none."""
        (hours, totals), before, until = self._running, self._steps_before(start), self._steps_before(stop)
        if until - before < 1:
            return None
        wanted = until - share * (until - before)
        hour = int(np.searchsorted(totals, wanted, side="right")) - 1
        within = _HOUR * (wanted - totals[hour]) / (totals[hour + 1] - totals[hour])
        return timedelta(minutes=max(1, round((microseconds(stop) - hours[hour] - within) / _MINUTE)))

    @cached_property
    def _running(self) -> tuple[np.ndarray, np.ndarray]:
        """The start of each hour, and the steps before it."""
        log = self._read_log()
        first, last = (log.times.min() // _HOUR, log.times.max() // _HOUR) if len(log) else (0, 0)
        counts = _hourly_steps(log.sessions, log.rows, log.times, first, last - first + 1)
        return np.arange(first, last + 2) * _HOUR, np.append(0, counts.cumsum())

    def _steps_before(self, moment: datetime) -> float:
        return float(np.interp(microseconds(moment), *self._running))

    def _last_events(self, stop: datetime) -> np.ndarray:
        """The time of each listing's last event before `stop`."""
        log, never = self._read_log(), np.iinfo(np.int64).min
        latest = np.full(int(log.rows.max(initial=-1)) + 1, never)
        np.maximum.at(latest, log.rows, np.where(log.times < microseconds(stop), log.times, never))
        return latest


@lru_cache(maxsize=4)
def pace_of(folder: Path) -> Pace:
    """The pace of the log in an input artifact's folder."""
    return Pace(partial(LogRows, folder, "events"))


@kernel
def _hourly_steps(sessions: np.ndarray, rows: np.ndarray, times: np.ndarray, first: int, hours: int) -> np.ndarray:
    counts, taken = np.zeros(hours, np.int64), 0
    for event in range(1, len(rows)):
        if sessions[event] != sessions[event - 1]:
            taken = 0
        elif rows[event] != rows[event - 1] and taken < _MOST_STEPS:
            counts[times[event] // _HOUR - first] += 1
            taken += 1
    return counts
