import json
from collections.abc import Callable
from datetime import date
from itertools import pairwise
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.spatial import KDTree

from altcg_core.data.schema import LISTINGS, MARKETPLACE_TABLES
from altcg_core.data.simulator import output, simulate
from altcg_core.data.simulator.geography import draw_markets, draw_neighborhoods, market_sizes, place_names
from altcg_core.data.simulator.homes import draw_homes
from altcg_core.errors import AltcgError

Query = Callable[[str], list]


def open_folder(folder: Path) -> Query:
    database = duckdb.connect()
    for name in MARKETPLACE_TABLES:
        database.execute(f"CREATE TABLE {name} AS FROM read_parquet(?)", [f"{folder}/{name}/*.parquet"])
    database.execute(
        "CREATE VIEW catalog AS FROM listings WHERE snapshot_date = (SELECT max(snapshot_date) FROM listings)"
    )
    return lambda sql: [row[0] if len(row) == 1 else row for row in database.sql(sql).fetchall()]


@pytest.fixture(scope="module")
def query(tmp_path_factory: pytest.TempPathFactory) -> Query:
    """A marketplace made in several groups and batches, with sampled impressions, as a large one is."""
    folder = tmp_path_factory.mktemp("simulated")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(output, "GROUP_LISTINGS", 700)
        patch.setattr(output, "BATCH_TRAVELLERS", 2_000)
        patch.setattr(output, "EVENTS_WITH_IMPRESSIONS", 40_000)
        simulate(folder, 2_000, 120_000, seed=1, end=date(2025, 7, 1))
    return open_folder(folder)


@pytest.mark.parametrize(
    ("listings", "events", "days"), [(20, 1, 1), (300, 0, 180), (301, 2_999, 45), (57, 900, 1_095)]
)
def test_sizes_are_exact_and_reported(tmp_path: Path, listings: int, events: int, days: int) -> None:
    rows = simulate(tmp_path, listings, events, seed=listings, days=days)
    query = open_folder(tmp_path)
    assert rows == {name: query(f"SELECT count(*) FROM {name}")[0] for name in MARKETPLACE_TABLES}
    assert rows["events"] == events
    assert query("SELECT count(*), count(DISTINCT listing_id) FROM catalog") == [(listings, listings)]
    marker = json.loads((tmp_path / "simulated.json").read_text())
    assert (marker["simulated"], marker["seed"], marker["rows"]) == (True, listings, rows)


def test_the_seed_decides_every_table(tmp_path: Path) -> None:
    def tables(seed: int) -> list[pa.Table]:
        simulate(tmp_path, 300, 3_000, seed)
        return [pq.read_table(tmp_path / name) for name in MARKETPLACE_TABLES]

    first, other, again = tables(1), tables(2), tables(1)
    assert first == again
    assert all(table != other_table for table, other_table in zip(first, other, strict=True))


@pytest.mark.parametrize(
    "change",
    [{"listings": 19}, {"listings": 12_000_001}, {"events": -1}, {"events": 300_001}, {"days": 0}, {"seed": -1}],
)
def test_sizes_outside_the_limits_are_refused(tmp_path: Path, change: dict) -> None:
    with pytest.raises(AltcgError, match=next(iter(change))):
        simulate(tmp_path / "new", **{"listings": 300, "events": 0} | change)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("simulated_first", "name"), [(False, "notes.txt"), (True, "events.csv"), (True, "listings/real.parquet")]
)
def test_other_data_is_never_overwritten(tmp_path: Path, simulated_first: bool, name: str) -> None:
    if simulated_first:
        simulate(tmp_path, 20, 0)
    (tmp_path / name).write_text("real")
    with pytest.raises(AltcgError, match=name):
        simulate(tmp_path, 20, 0)
    with pytest.raises(AltcgError, match="Cannot write"):
        simulate(tmp_path / name, 20, 0)
    assert (tmp_path / name).read_text() == "real"


def test_the_catalog_is_complete_and_varied(query: Query) -> None:
    unsimulated = ("room_type", "minimum_nights", "maximum_nights", "building_id")
    assert query("SELECT column_name FROM (DESCRIBE listings)") == [n for n in LISTINGS.names if n not in unsimulated]
    assert query("SELECT count(*), count(DISTINCT listing_id) FROM catalog") == [(2_000, 2_000)]
    assert query("SELECT count(DISTINCT amenity) FROM (SELECT unnest(amenities) AS amenity FROM catalog)") == [62]
    snapshots = query("SELECT DISTINCT snapshot_date::TEXT FROM listings ORDER BY 1")
    assert snapshots == ["2025-01-02", "2025-05-02", "2025-06-01", "2025-07-01"]
    markets = query("SELECT count(*) FROM catalog GROUP BY market ORDER BY 1")
    assert len(markets) >= 4 and markets[-1] > 3 * markets[0]
    assert query("SELECT count(DISTINCT title) FROM catalog")[0] > 1_800
    assert query("SELECT max(units) FROM (SELECT count(*) AS units FROM catalog GROUP BY host_id)")[0] >= 5
    for rare in ("NOT active", "listed_at > '2025-01-02'", "price IS NULL", "latitude IS NULL", "description IS NULL"):
        assert 0 < query(f"SELECT count(*) FROM catalog WHERE {rare}")[0] < 300, rare


@pytest.mark.parametrize(
    "violations",
    [
        "listings WHERE listed_at > snapshot_date",
        "listings WHERE (rating IS NULL) != (review_count = 0) OR rating NOT BETWEEN 1 AND 5",
        "catalog WHERE property_type NOT IN description OR city NOT IN description OR sleeps::TEXT NOT IN description",
        "catalog WHERE 'hot tub' IN title || description AND 'hot tub' NOT IN amenities",
        "catalog WHERE pets_allowed AND 'no pets' IN description",
        "events ANTI JOIN catalog USING (listing_id)",
        "events WHERE timestamp < '2025-01-02' OR timestamp >= '2025-07-01'",
        "events WHERE check_in < timestamp OR check_out <= check_in",
        "events JOIN catalog USING (listing_id) WHERE timestamp < listed_at",
        "impressions JOIN catalog USING (listing_id) WHERE timestamp < listed_at OR listing_id = reference_id",
        """events JOIN listings USING (listing_id)
           WHERE NOT active AND timestamp > snapshot_date AND event_type != 'cancellation'""",
        "events JOIN catalog USING (listing_id) WHERE event_type = 'booking' AND guests > sleeps",
        "(SELECT 1 FROM events GROUP BY session_id HAVING count(DISTINCT user_id) > 1)",
        "(SELECT 1 FROM impressions GROUP BY list_id HAVING count(DISTINCT listing_id) != max(position))",
        # Reviews never run ahead of the stays that have ended.
        """listings now JOIN listings was ON now.listing_id = was.listing_id AND was.snapshot_date < now.snapshot_date
           WHERE now.review_count - was.review_count NOT BETWEEN 0 AND (
               SELECT count(*) FROM events WHERE listing_id = now.listing_id AND event_type = 'booking'
               AND check_out >= was.snapshot_date AND check_out < now.snapshot_date)""",
        # A click by a traveller whose impressions are kept was on a list shown earlier in that session.
        """events e SEMI JOIN impressions USING (user_id) WHERE event_type = 'click' AND NOT EXISTS (
               FROM impressions WHERE session_id = e.session_id AND listing_id = e.listing_id
               AND timestamp < e.timestamp)""",
        # A booking that stands closes its nights.
        """(FROM events WHERE event_type = 'booking') booking
           ANTI JOIN (FROM events WHERE event_type = 'cancellation') USING (user_id, listing_id)
           JOIN calendar USING (listing_id) WHERE available AND date >= check_in AND date < check_out""",
    ],
)
def test_the_tables_agree(query: Query, violations: str) -> None:
    assert query(f"SELECT count(*) FROM {violations}") == [0]


def test_the_funnel_narrows_and_keeps_its_order(query: Query) -> None:
    funnel = ["view", "click", "availability_check", "payment", "booking", "cancellation"]
    assert query("SELECT event_type FROM events GROUP BY 1 ORDER BY count(*) DESC") == funnel
    for before, after in pairwise(funnel[2:]):
        assert query(
            f"""SELECT count(*) FROM events e WHERE event_type = '{after}' AND NOT EXISTS (
                FROM events WHERE event_type = '{before}' AND user_id = e.user_id AND listing_id = e.listing_id
                AND timestamp < e.timestamp)"""
        ) == [0]


def test_clicks_fall_with_position(query: Query) -> None:
    rates = query(
        """SELECT avg(EXISTS (FROM events WHERE event_type = 'click' AND session_id = i.session_id
           AND listing_id = i.listing_id)::INT) FROM impressions i GROUP BY position ORDER BY position"""
    )
    assert rates[0] > rates[1] > rates[3] > rates[7] > 0
    assert 0.2 < query("SELECT avg((reference_id IS NOT NULL)::INT) FROM impressions")[0] < 0.6


def test_travellers_return_and_have_a_budget(query: Query) -> None:
    assert query("SELECT count(DISTINCT session_id) / count(DISTINCT user_id) FROM events")[0] > 2
    opened = """(SELECT DISTINCT user_id, listing_id, neighborhood, ln(price) AS price
                 FROM events JOIN catalog USING (listing_id) WHERE price IS NOT NULL)"""
    spread = f"SELECT avg(spread) FROM (SELECT var_samp(price) AS spread FROM {opened} GROUP BY {{}})"
    assert query(spread.format("user_id, neighborhood"))[0] < 0.9 * query(spread.format("neighborhood"))[0]


def test_the_long_tail_is_near_the_papers(query: Query) -> None:
    counts = query("SELECT count(user_id) FROM catalog LEFT JOIN events USING (listing_id) GROUP BY listing_id")
    shares = np.bincount(np.digitize(counts, [1, 6, 21, 101])) / len(counts)
    assert shares == pytest.approx([0.032, 0.22, 0.26, 0.34, 0.18], abs=0.08)


def test_a_listing_has_about_ten_thousand_others_in_reach() -> None:
    rng = np.random.default_rng(0)
    markets = draw_markets(rng, 200_000)
    homes = draw_homes(rng, markets, draw_neighborhoods(rng, markets, range(len(markets.size))), 180)
    north, east = np.radians(homes["latitude"]), np.radians(homes["longitude"])
    points = 6_371 * np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    in_reach = KDTree(points).query_ball_point(points[::400], 40, return_length=True)
    assert in_reach.mean() == pytest.approx(10_000, rel=0.15)
    assert market_sizes(2_000_000).max() == pytest.approx(100_000, rel=0.01)


def test_the_largest_catalog_fits_on_the_map() -> None:
    markets = draw_markets(np.random.default_rng(0), 12_000_000)
    assert markets.size.sum() == 12_000_000
    assert len({place_names()[name] for name in markets.name}) == len(markets.size)
    assert np.abs(markets.latitude).max() < 60 and np.abs(markets.longitude).max() < 179
