"""Times, sessions and event types, with impressions and the calendar."""

import time
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

LISTINGS = {"listings.csv": "listing_id\na\nb\n"}
MOMENT = datetime(2024, 3, 25, 14, 5)


def log(*rows: str, extra: str = "") -> dict[str, str]:
    return LISTINGS | {"events.csv": "\n".join([f"user_id,listing_id,timestamp{extra}", *rows])}


def at(*times: str) -> dict[str, str]:
    return log(*(f'u{number:02},a,"{text}"' for number, text in enumerate(times)))


@pytest.fixture
def in_tokyo(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        yield
    time.tzset()


def test_time_spellings(read, in_tokyo):
    spellings = [
        "2024-03-25T14:05:00Z", "2024-03-25 14:05", "2024-03-25T23:05:00+09:00", "2024-03-25 09:05:00.000-05",
        "2024-03-25 16:05:00 +0200", "2024-03-25 14:05:00 UTC", "2024/03/25 14:05:00", "1711375500", "1711375500.0",
        "1711375500000", "1711375500000000", "1711375500000000000", "20240325140500", "25/03/2024 14:05",
        "25.03.24 14:05:00", "25/3/2024 2:05 PM", "2024-03-25 02:05:00 pm", "25 Mar 2024 14:05",
        "March 25, 2024 2:05 PM", "Mon, 25 Mar 2024 15:05:00 +0100", "25-Mar-24 14:05",
    ]  # fmt: skip
    assert read(at(*spellings))["events.timestamp"] == [MOMENT] * len(spellings)


@pytest.mark.parametrize(
    "times",
    [
        pa.array([MOMENT], pa.timestamp("ns")),
        pa.array([MOMENT.replace(tzinfo=UTC)], pa.timestamp("ms", "America/Lima")),
        pa.array([1711375500000]),
    ],
)
def test_typed_times(read, in_tokyo, times):
    events = pa.table({"user_id": [1], "listing_id": pa.array(["a"]).dictionary_encode(), "timestamp": times})
    assert read(LISTINGS | {"events.parquet": events})["events.timestamp"] == [MOMENT]


def test_day_and_month_order(read, refused):
    assert read(at("01/02/2024", "1/13/24"))["events.timestamp"][0] == datetime(2024, 1, 2)
    assert read(at("01/02/2024"), date_order="day_first")["events.timestamp"] == [datetime(2024, 2, 1)]
    refused(at("01/02/2024"), "events.csv", "'timestamp'", "01/02/2024", "input.date_order")
    refused(at("24/01/02"), "input.date_order")
    refused(at("13/01/2024", "01/13/2024"), "both day-first")
    refused(at("13/01/2024"), "month first", date_order="month_first")


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("1.71E+12", "epoch seconds"),
        ("2024-02-30", "epoch seconds"),
        ("infinity", "epoch seconds"),
    ],
)
def test_bad_times_are_explained(refused, text, fix):
    refused(at("2024-01-01", text), "events.csv", "'timestamp'", f'"{text}"', fix)


def test_close_events_keep_their_order(read, refused):
    result = read(log("u,a,1750000020,booking", "u,b,1750000000,view", extra=",event_type"))
    assert result["events.event_type"] == [0, 4]
    assert (result.report.last_event - result.report.first_event).seconds == 20
    coarse = pa.table({"user_id": ["u"], "listing_id": ["a"], "timestamp": pa.array([1.75e9], pa.float32())})
    refused(LISTINGS | {"events.parquet": coarse}, "32-bit")


def test_sessions_follow_ids_or_else_pauses(read):
    rows = [
        "u,a,2024-01-01 10:00,s", "u,a,2024-01-09 10:00,s", "u,a,2024-01-01 10:00,t", "v,a,2024-01-01 10:00,t",
        "v,a,2024-01-01 10:00,", "v,a,2024-01-01 10:30,", "v,a,2024-01-01 11:00:01,",
    ]  # fmt: skip
    assert read(log(*reversed(rows), extra=",session_id"))["events.session"] == [0, 0, 1, 2, 3, 3, 4]


def test_skipped_and_unknown_events_are_counted(read):
    rows = [
        "u,a,2024-01-01,Page View", "u,a,2024-01-01T00:00Z,view", "u,b,2024-01-02,Availability Check",
        "u,gone,2024-01-03,", "u,,never,search", ",a,2024-01-04,view", "NULL,a,2024-01-04,view",
    ]  # fmt: skip
    result = read(log(*rows, extra=",Action"), events={"columns": {"event_type": "action"}},
                  event_types={"page_view": "view", "search": "ignore"})  # fmt: skip
    report = result.report
    assert (result["events.listing_id"], result["events.event_type"]) == (["a", "b", "gone"], [0, 2, 0])
    assert (report.tables["events"].rows_read, report.duplicate_events, report.unknown_listing_events) == (7, 1, 1)
    assert "1 event of an ignored type" in result.notices and "2 events with no user_id" in result.notices


def test_only_ids_that_do_not_correspond_are_refused(read, refused):
    years = log("u,gone,2021-01-01", "u,gone,2022-01-02", "u,sold,2023-01-02", "u,a,2024-01-03")
    assert "3 rows of events.csv (75.0%). It has ids such as 'gone', 'sold'" in read(years).notices
    refused(years, "events.csv", "3 of 4", "'gone'", "input.max_unknown_share", max_unknown_share=0.5)
    other_ids = log("u,A-1,2024-01-01", "u,B-1,2024-01-02")
    refused(other_ids, "events.csv", "2 of 2", "'A-1'", "'a'", "input.max_unknown_share")
    assert read(other_ids, max_unknown_share=1).report.unknown_listing_events == 2


def test_a_log_with_only_a_header_is_no_events(read):
    assert "No events" in read(log(extra=",event_type")).notices


@pytest.mark.parametrize(
    ("files", "phrase"),
    [
        (log("secret,a,2024-01-01,share", extra=",event_type"), "input.event_types"),
        (log("secret,a,2024-01-01,extra"), "more cells"),
        (log("9.87E+17,a,2024-01-01"), "rounded"),
        (log(",a,2024-01-01"), "empty in every row"),
        (LISTINGS | {"events.csv": "secret,a,2024-01-01\n"}, "no header"),
        (LISTINGS | {"events.jsonl": '{"user_id": "u", "listing_id": 1, "timestamp": 1}\n["secret"]'}, "events.jsonl"),
    ],
)
def test_errors_name_no_user(refused, files, phrase):
    message = refused(files, phrase)
    assert "secret" not in message and "9.87" not in message


def test_impressions_and_calendar(read, refused):
    shown = "list_id,user_id,timestamp,listing_id,position\n1,u,1711375500,b,2\n" + "1,u,1711375500,a,1\n" * 2
    calendar = "listing_id,date,available\nb,2024-01-01,f\na,2024-01-01,t\na,2024-01-01,yes\na,2024-01-02,\n"
    result = read(LISTINGS | {"impressions.csv": shown, "calendar.csv": calendar})
    assert (result["impressions.position"], result["impressions.timestamp"]) == ([1, 2], [MOMENT] * 2)
    assert (result["calendar.date"], result["calendar.available"]) == ([date(2024, 1, 1)] * 2, [True, False])
    assert "2 rows of calendar.csv" in result.notices
    refused(LISTINGS | {"calendar.csv": calendar + "b,2024-01-01,t\n"}, "calendar.csv", "b on 2024-01-01")
    refused(LISTINGS | {"impressions.csv": shown + "1,u,1711375500,a,1.5\n"}, "'position'", "whole number")


def test_production_lists(read, refused):
    lists = 'reference_id,candidate_id,rank\na,b,"1,000"\na,b,1 000\nb,a,1.5\n'
    assert read(LISTINGS | {"production.csv": lists})["production.rank"] == [1000, 1.5]
    refused(LISTINGS | {"production.csv": lists.replace("1.5", "1")}, "'rank'", "input.decimal_mark")


@pytest.mark.parametrize(
    ("name", "text", "column"),
    [
        ("calendar.csv", "listing_id,date,available\nA,2024-01-01,f\n", "'listing_id'"),
        ("impressions.csv", "list_id,user_id,timestamp,listing_id,position\n1,u,1711375500,A,1\n", "'listing_id'"),
        ("production.csv", "reference_id,candidate_id,rank\na,A,1\n", "'candidate_id'"),
    ],
)
def test_other_tables_that_mostly_match_no_listing(refused, name, text, column):
    refused(LISTINGS | {name: text}, name, column, "'A'", "input.max_unknown_share")
