"""Bots and shared ids, among simulated travellers and real ones."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.data.bots import DAY, find_bots
from altcg_core.data.events import Events, travellers_of
from altcg_core.data.impressions import Impressions
from altcg_core.data.reading import InputSettings, read_input
from altcg_core.stages import folds
from altcg_core.stages.input import read_tables, timeline
from altcg_core.store.home import Home
from tests.builders import altcg

SECOND = DAY // 86_400


def among_people(listings, times, catalog_size, people_step=60):
    """Whether a user with these events is a bot beside 500 people, none of whom may be."""
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(500), rng.geometric(0.25, 500))
    theirs = users * DAY // 10 + np.arange(len(users)) * people_step * SECOND
    found = find_bots(
        np.append(users, np.full(len(listings), 500)).astype(np.int32),
        np.append(rng.integers(catalog_size, size=len(users)), listings).astype(np.int32),
        np.append(theirs, times),
        catalog_size,
    )
    assert not found[:-1].any()
    return found[-1]


@pytest.mark.parametrize(
    ("reach", "step_seconds", "catalog_size", "is_bot"),
    [
        (300, 30, 300, True),
        (1_000, 3_600, 1_200, True),  # Slow, but most of the catalog.
        (400, 60, 50_000, True),  # One city of a large catalog, in a day.
        (80, 1, 50_000, True),  # Faster than anyone reads.
        (150, 20, 3_000, False),  # A long evening of looking.
        (800, 6_000, 30_000, False),  # A devoted user, over months.
        (30, 1, 300, False),  # Many tabs at once.
    ],
)
def test_reach_and_pace(reach, step_seconds, catalog_size, is_bot):
    assert among_people(np.arange(reach), np.arange(reach) * step_seconds * SECOND, catalog_size) == is_bot


def test_pace_shows_nothing_where_times_are_only_dates():
    assert not among_people(np.arange(80), np.zeros(80, np.int64), 50_000, people_step=0)


@pytest.fixture
def window_of(marketplace, tmp_path):
    """The training window at the end of the marketplace's data, once `change` has been made to its tables."""

    def window(name, change):
        tables = {table: pd.read_parquet(marketplace / table) for table in ("listings", "events", "impressions")}
        (tmp_path / name).mkdir()
        for table, rows in (tables | change(**tables)).items():
            rows.to_parquet(tmp_path / name / f"{table}.parquet")
        project = Project(Home(tmp_path / "home"), Settings({"data": str(tmp_path / name)}))
        data = read_tables(project)
        cutoff = timeline(project, data).end.date()
        return folds.events(project, data, folds.catalog(project, data, cutoff, 0), cutoff, 0)

    return window


def pairs(window):
    """Each traveller's events, whatever their number."""
    log = pd.DataFrame(vars(Events.load(window.path)))
    return sorted(
        log.groupby("users").apply(lambda own: sorted(zip(own.times, own.rows, strict=True)), include_groups=False)
    )


def test_a_weekly_bot_changes_no_events_or_impressions_and_check_reports_it(window_of, tmp_path):
    def with_bot(listings, events, impressions):
        ids, last = listings.listing_id.unique(), events.timestamp.max()
        visits = [
            {"user_id": "B", "session_id": f"w{week}", "listing_id": listing, "event_type": "view"}
            | {"timestamp": last - pd.Timedelta(weeks=week, seconds=20 * at)}
            for week in range(1, 9)
            for at, listing in enumerate(ids)
        ]
        crawl = pd.DataFrame(visits)
        shown = crawl.drop(columns="event_type").assign(list_id=crawl.session_id, position=range(len(crawl)))
        return {"events": pd.concat([events, crawl]), "impressions": pd.concat([impressions, shown])}

    clean, crawled = window_of("clean", lambda **_: {}), window_of("crawled", with_bot)
    assert pairs(crawled) == pairs(clean) and clean.result.notices == []
    assert np.array_equal(Impressions.load(crawled.path).rows, Impressions.load(clean.path).rows)
    assert "1 user(s) were set aside as bots" in crawled.result.notices[0]
    said = " ".join(altcg("check", tmp_path / "crawled", home=tmp_path / "home").stdout.split())
    assert "1 user(s) were set aside as bots" in said and "sessions, half are at most" in said


def test_a_placeholder_of_unknown_spelling_is_no_user(window_of):
    def logged_out_as(user):
        def change(events, **_):
            is_logged_out = events.session_id.isin(events.session_id.drop_duplicates().sample(frac=0.3, random_state=0))
            return {"events": events.assign(user_id=events.user_id.mask(is_logged_out, user))}

        return change

    shared = window_of("shared", logged_out_as("web-424242"))
    assert pairs(shared) == pairs(window_of("missing", logged_out_as(None)))
    assert "must be placeholders" in shared.result.notices[0]


def test_no_real_user_is_taken_for_a_bot_and_no_real_event_for_a_stray(real_data, tmp_path):
    for folder in sorted(path.parent for path in real_data.glob("*/split.json")):
        (out := tmp_path / folder.name).mkdir()
        report = read_input(folder, InputSettings(), out, threads=2)
        assert report.tables["events"].rows_kept == len(
            pd.read_csv(folder / "events.csv.gz", dtype=str).drop_duplicates()
        )
        log, size = Events.logged(out), pq.read_metadata(out / "listings.parquet").num_rows
        for days in (5, 30, 90, 1_000):
            for start in range(log.times.min(), log.times.max(), days * DAY // 2):
                window = log.take((log.times >= start) & (log.times < start + days * DAY))
                assert not any(travellers_of(window, size).counts.values()), folder.name
