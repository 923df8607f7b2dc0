"""Windows that follow the pace of a log."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from altcg_core.data.events import DAY, Events, microseconds
from altcg_core.data.pace import Pace
from altcg_core.data.transitions import transitions
from altcg_core.data.windows import Timeline, WindowSettings
from tests.builders import as_dicts, catalog_of, events_of

CUTOFF = datetime(2025, 1, 1)


def timeline(days_ago, **settings):
    """One session at each of these times, with one step between two of 100 listings."""
    sessions = np.repeat(np.arange(len(days_ago), dtype=np.int32), 2)
    times = microseconds(CUTOFF) - (np.repeat(days_ago, 2) * DAY).astype(np.int64)
    log = Events(sessions, sessions, np.arange(len(times), dtype=np.int32) % 100, times, *np.zeros((3, len(times))))
    first, last = (CUTOFF - timedelta(days=float(days)) for days in (max(days_ago), min(days_ago)))
    return Timeline.of(first, last, WindowSettings(**settings), Pace(lambda: log))


@pytest.mark.parametrize(("steps_a_day", "days"), [(2, 90), (0.7, 180), (0.3, 365), (0.05, 730)])
def test_a_sparse_log_is_read_further_back_unless_a_window_is_set(steps_a_day, days):
    past = np.arange(0.1, 1_000, 1 / steps_a_day)
    assert timeline(past).window(CUTOFF.date()).train_days == days
    assert timeline(past, train_days=60).window(CUTOFF.date()).train_days == 60
    assert any("sparse" in notice for notice in timeline(past).notices(CUTOFF.date())) == (days > 90)


def test_each_fold_is_labelled_by_a_sixth_of_the_browsing_that_is_left():
    burst = timeline(np.append(np.linspace(0.001, 6, 6_000), 40))
    first, second = (burst.window(CUTOFF.date(), fold) for fold in (1, 2))
    assert (first.end, second.end) == (CUTOFF, first.cutoff)
    assert (first.test_days, second.test_days) == pytest.approx((1, 5 / 6), abs=0.01)


def test_nothing_from_the_cutoff_on_moves_a_window():
    past = np.random.default_rng(0).uniform(0, 500, 300)
    quiet, busy = timeline(past), timeline(np.append(past, np.linspace(-20, 0, 5_000)))
    assert quiet.window(CUTOFF.date()).start == busy.window(CUTOFF.date()).start
    assert all(quiet.window(CUTOFF.date(), fold) == busy.window(CUTOFF.date(), fold) for fold in range(1, 9))


def test_steps_stay_within_a_session_and_skip_repeats():
    events = events_of(catalog_of("abc"), [(1, "a"), (1, "a"), (1, "b"), (1, "a"), (1, "b"), (2, "c"), (2, "a")])
    assert as_dicts(transitions(events, 3)) == [{1: 2}, {0: 1}, {0: 1}]
