"""A few rows far from the rest never set the start or the end of the data, and real ones always do."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

START, END = datetime(2024, 1, 1), datetime(2024, 3, 1)
LISTINGS = {"listings.csv": "listing_id\na\n"}
DAY = timedelta(days=1)


def spread(count, start=START, end=END):
    return sorted((start + share * (end - start)) for share in np.random.default_rng(0).random(count))


def log(*times):
    return LISTINGS | {"events.csv": "\n".join(["user_id,listing_id,timestamp", *(f"u,a,{time}" for time in times)])}


@pytest.mark.parametrize(
    "strays",
    [
        [END + 6 * DAY],
        ["1970-01-01", "0", "2099-01-01", "9999-12-31", "0000-00-00 00:00:00", "0001-01-02", ""],
        ["86400", "-5", "32503680000"],
        [END + 40 * DAY + timedelta(minutes=step) for step in range(5)] + [END + 400 * DAY],
        [datetime(2001, 1, 1), START - 20 * DAY],
    ],
)
def test_strays_are_skipped_and_reported(read, strays):
    times = spread(1_000)
    result = read(log(*times, *strays))
    assert result["events.timestamp"] == times
    assert (result.report.first_event, result.report.last_event) == (times[0], times[-1])
    assert result.report.stray_events and f"Skipped {result.report.stray_events} stray row" in result.notices


def test_the_clock_shows_a_stray_that_a_sparse_log_cannot(read):
    now = datetime.now(UTC).replace(tzinfo=None)
    times = spread(100, now - 1_000 * DAY, now)
    assert read(log(*times, now + 6 * DAY)).report.last_event == times[-1]


@pytest.mark.parametrize(
    "times",
    [
        [*spread(1_000), END + timedelta(minutes=2)],  # A day that has barely begun.
        [*(time for time in spread(3_000) if 9 <= time.hour < 17), END + timedelta(hours=9)],  # And after a night.
        [*spread(3_000), *spread(50, END + 9 * DAY, END + 10 * DAY)],  # The tracker was down for nine days.
        [datetime(2021, 6, 1), *spread(200, datetime(2023, 1, 1)), END + 30 * DAY],  # Reviews.
        [START, START + DAY, END],
    ],
)
def test_real_first_and_last_events_stay(read, times):
    report = read(log(*times)).report
    assert (report.first_event, report.last_event, report.stray_events) == (times[0], times[-1], 0)


def test_a_lone_event_on_the_next_day_is_no_start_of_a_busy_logs_day(read):
    times = spread(5_000, END - 10 * DAY)
    assert read(log(*times, END + timedelta(hours=20))).report.last_event == times[-1]


@pytest.mark.parametrize(
    ("bad", "phrases"),
    [
        (spread(100, datetime(1970, 1, 1), datetime(1970, 2, 1)), ["1970-01-01", "input.earliest_event"]),
        (spread(100, datetime(2099, 1, 1), datetime(2099, 1, 2)), ["2099-01-01", "input.latest_event"]),
    ],
)
def test_many_impossible_times_are_an_error(refused, bad, phrases):
    refused(log(*spread(1_000), *bad), "events.csv", "'timestamp'", "100 of 1,100 rows", *phrases)


def test_a_log_that_is_half_undated_is_an_error(refused):
    refused(log(45376, 45377), "'timestamp'", "epoch seconds")
    refused(log(START, ""), "'timestamp'", "is empty")


def test_stray_impressions(read):
    rows = [f"l{at},u,{time},a,1" for at, time in enumerate([*spread(10), "1970-01-01", "2099-01-01"])]
    result = read(LISTINGS | {"impressions.csv": "\n".join(["list_id,user_id,timestamp,listing_id,position", *rows])})
    assert len(result["impressions.timestamp"]) == 10 and "2 stray rows of impressions.csv" in result.notices
