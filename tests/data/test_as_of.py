import time
from datetime import date, datetime, timedelta

import pyarrow.parquet as pq
import pytest

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.data.as_of import Snapshot
from altcg_core.data.truth import Outcome
from altcg_core.data.windows import Timeline, WindowSettings
from altcg_core.stages import folds
from altcg_core.stages.input import read_tables
from altcg_core.stages.truth import build_truth
from altcg_core.stages.views import load_view
from altcg_core.store.home import Home
from altcg_core.store.lists import StoredLists
from tests.builders import everyone, write_data


class World:
    def __init__(self, tmp_path, listings, events, **tables):
        events = [dict(zip(("user_id", "listing_id", "timestamp", "event_type"), row, strict=False)) for row in events]
        folder = write_data(tmp_path / "data", listings=listings, events=events, **tables)
        self.project = Project(Home(tmp_path / "home"), Settings({"data": str(folder)}))
        self.tables = read_tables(self.project)
        folds.keep_snapshot(self.project, self.tables)

    def stage(self, stage, cutoff):
        day = date.fromisoformat(cutoff)
        catalog = folds.catalog(self.project, self.tables, day, 0)
        return catalog if stage is folds.catalog else stage(self.project, self.tables, catalog, day, 0)

    def view(self, cutoff):
        return load_view(folds.graph(self.project, self.stage(folds.events, cutoff)).path)

    def column(self, name, cutoff):
        catalog = self.view(cutoff).catalog
        return dict(zip(catalog.ids.to_pylist(), catalog.table[name].to_pylist(), strict=True))


SPAN = [("u", "a", "2025-01-01 10:00"), ("u", "a", "2025-03-31 10:00")]


def test_the_cutoff_is_midnight_utc_in_any_zone(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    time.tzset()
    try:
        events = [("u", "a", "2025-01-31T23:30:00Z"), ("v", "b", "2025-02-01T00:00:00Z")]
        world = World(tmp_path, {"listing_id": ["a", "b"]}, events)
        assert world.view("2025-02-01").events.rows.tolist() == [0]
        assert world.stage(build_truth, "2025-02-01").result.summary["events"] == 1
    finally:
        monkeypatch.undo()
        time.tzset()


def test_twenty_seconds_keep_their_order(tmp_path):
    world = World(
        tmp_path, {"listing_id": ["a", "b"]}, [("u", "b", 1750000020, "booking"), ("u", "a", 1750000000, "view")]
    )
    truth = StoredLists(world.stage(build_truth, "2025-06-15").path).read(everyone(world.view("2025-06-15")))
    assert [bool(tag & Outcome.BOOKED) for tag in truth.tags] == [True, False]


def test_a_crawler_is_set_aside_and_counted_in_its_own_window(tmp_path):
    crawl = [("bot", i, "2025-02-10 10:00") for i in range(1_001)]
    busy = [("fan", i % 1_000, f"2025-02-1{i // 1_000} 10:00") for i in range(2_000)]
    world = World(tmp_path, {"listing_id": range(1_001)}, [("bot", 1, "2025-01-05 10:00"), *crawl, *busy])
    assert len(world.view("2025-02-01").events) == 1
    late = world.stage(folds.events, "2025-03-01").result
    assert (late.summary["rows"], late.summary["crawlers"], late.summary["crawler_events"]) == (2_000, 1, 1_002)
    assert "crawlers" in late.notices[0]


def test_the_catalog_is_the_latest_snapshot_at_or_before_the_cutoff(tmp_path):
    rows = [
        ("a", "2025-02-01", 1, 4.0),
        ("gone", "2025-02-01", 1, 4.0),
        ("a", "2025-03-01", 2, 5.0),
        ("new", "2025-03-01", 2, 5.0),
    ]
    listings = [dict(zip(("listing_id", "snapshot_date", "price", "rating"), row, strict=True)) for row in rows]
    world = World(tmp_path, listings, SPAN)
    assert world.column("rating", "2025-02-28") == {"a": 4, "gone": 4}
    assert world.column("rating", "2025-03-01") == {"a": 5, "new": 5}
    assert world.column("price", "2025-01-20") == {"a": 1, "gone": 1}
    assert world.column("rating", "2025-01-20") == {"a": None, "gone": None}
    assert "rating" in world.stage(folds.catalog, "2025-01-20").result.notices[0]


def test_snapshots_that_hold_only_changes_lose_no_listing(tmp_path):
    listings = {"listing_id": list("abca"), "snapshot_date": ["2025-01-01"] * 3 + ["2025-02-01"], "price": [1, 1, 1, 2]}
    assert World(tmp_path, listings, SPAN).column("price", "2025-03-01") == {"a": 2, "b": 1, "c": 1}


def test_a_listing_does_not_exist_before_it_is_listed(tmp_path):
    world = World(tmp_path, {"listing_id": list("abc"), "listed_at": ["2025-01-01", "2025-02-02", None]}, SPAN)
    assert world.column("age_days", "2025-02-01") == {"a": 31, "c": None}


def test_undated_outcomes_and_the_calendar_serve_live_lists_only(tmp_path):
    listings = {"listing_id": ["a", "b"], "rating": [4.5, 0], "review_count": [3, 0]}
    calendar = {"listing_id": "a", "date": ["2025-03-30", "2025-04-02", "2025-04-03"], "available": [True, True, False]}
    world = World(tmp_path, listings, SPAN, calendar=calendar)
    assert world.column("rating", "2025-04-01") == {"a": 4.5, "b": None}
    assert world.column("open_days", "2025-04-01") == {"a": 1, "b": None}
    assert world.column("rating", "2025-03-30") == world.column("open_days", "2025-03-30") == {"a": None, "b": None}


def test_history_builds_up_from_undated_catalogs_but_not_from_other_data(tmp_path):
    def world(city, rating, last_event):
        listings = {"listing_id": ["a"], "city": [city], "rating": [rating]}
        return World(tmp_path, listings, [SPAN[0], ("u", "a", last_event)])

    world("Oslo", 1.0, "2025-01-31 10:00")
    world("Oslo", 3.0, "2025-01-31 10:00")
    world("Lima", 2.0, "2025-02-05 10:00")
    later = world("Oslo", 5.0, "2025-03-31 10:00")
    assert [later.column("rating", day)["a"] for day in ("2025-01-20", "2025-02-10", "2025-04-01")] == [None, 3, 5]


def timeline(days, **settings):
    first = datetime(2025, 1, 1, 9)
    return Timeline.of(first, first + timedelta(days=days - 1), WindowSettings(**settings))


@pytest.mark.parametrize(
    ("days", "settings", "expected"),
    [
        (400, {}, (90, 30)),
        (120, {}, (90, 30)),
        (40, {}, (30, 10)),
        (2, {}, (1, 1)),
        (40, {"train_days": 90, "test_days": 30}, (90, 30)),
        (40, {"train_days": 5}, (5, 30)),
    ],
)
def test_default_windows_shrink_and_given_ones_do_not(days, settings, expected):
    log = timeline(days, **settings)
    window = log.window(log.evaluation_cutoff())
    assert (window.train_days, window.test_days, window.end) == (*expected, log.end)
    assert bool(log.notices(log.evaluation_cutoff())) == (days < 120 and not settings)


def test_one_day_cannot_be_evaluated():
    assert timeline(1).evaluation_cutoff() is None


def test_history_folds_end_at_the_cutoff_and_ignore_how_long_the_log_goes_on():
    cutoff = date(2025, 7, 1)
    first, second = (timeline(400).window(cutoff, fold) for fold in (1, 2))
    assert (first.end, second.end, first.train_days) == (datetime(2025, 7, 1), first.cutoff, 90)
    assert timeline(183).window(cutoff, 1) == first


def test_a_snapshot_kept_without_the_newer_columns_is_read(tmp_path):
    listings = {"listing_id": ["a"], "city": ["Oslo"], "rating": [3.0], "minimum_nights": [2]}
    early = World(tmp_path, listings, [SPAN[0], ("u", "a", "2025-01-31 10:00")])
    old = tmp_path / "old.parquet"
    added = ["room_type", "minimum_nights", "maximum_nights", "building_id"]
    pq.write_table(pq.read_table(early.tables.path / "listings.parquet").drop_columns(added), old, store_schema=False)
    early.project.snapshots.keep(Snapshot(date(2025, 2, 1), old), "old")
    later = World(tmp_path, listings, SPAN)
    assert (later.column("rating", "2025-02-10"), later.column("minimum_nights", "2025-02-10")) == (
        {"a": 3},
        {"a": None},
    )
    assert later.column("minimum_nights", "2025-04-01") == {"a": 2}
