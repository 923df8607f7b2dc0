"""Simulated marketplaces bent into the shapes that are hard at scale."""

import shutil
from pathlib import Path

import duckdb

HOT_USERS = 1_000_000


def linked(source: Path, folder: Path) -> Path:
    """A copy that takes no room, and that parts can be added to."""
    return shutil.copytree(source, folder, copy_function=lambda part, link: Path(link).symlink_to(part))


def add_a_day(folder: Path) -> None:
    """The last day's travellers come back a day later."""
    last_day = "timestamp >= (SELECT max(timestamp)::DATE FROM own)"
    with duckdb.connect() as db:
        for table in ("events", "impressions"):
            db.read_parquet(f"{folder}/{table}/*.parquet").create_view("own")
            query = f"SELECT * REPLACE (timestamp + INTERVAL 1 DAY AS timestamp) FROM own WHERE {last_day}"
            db.sql(query).to_parquet(f"{folder}/{table}/next-day.parquet")


def crowded(source: Path, folder: Path) -> Path:
    """All listings within 28 km of each other, and a million more users who each see one listing and some other."""
    squeezed = "45 + (latitude * 2) % 1 / 12 AS latitude, (longitude * 2) % 1 / 9 AS longitude, 'one' AS market"
    visits = f"""SELECT 'hot' || range AS user_id, unnest([ids[1], ids[2 + range % (len(ids) - 1)]]) AS listing_id,
            last - INTERVAL (range % 100) DAY AS timestamp
        FROM range({HOT_USERS}), (SELECT list(listing_id ORDER BY listing_id) AS ids FROM listings),
            (SELECT max(timestamp) AS last FROM events)"""
    tables = {"listings": f"SELECT * REPLACE ({squeezed}) FROM listings"}
    return _write(source, folder, tables | {"events": f"FROM events UNION ALL BY NAME ({visits})"})


def unlocated(source: Path, folder: Path) -> Path:
    """With neither coordinates nor markets, every listing is in reach of every other."""
    listings = "SELECT * EXCLUDE (latitude, longitude, market) FROM listings"
    return _write(source, folder, {"listings": listings, "events": "FROM events"})


def widened(source: Path, folder: Path, listings: int, references: int) -> Path:
    """Copies of the marketplace at other longitudes, which share out its users. Some listings are references."""
    copies = f"(SELECT ceil({listings} / count(*))::INT FROM listings)"
    moved = "listing_id || '-' || range AS listing_id, (longitude + 180 + range * 61) % 360 - 180 AS longitude"
    catalog = f"SELECT * EXCLUDE (range) REPLACE ({moved}) FROM listings, range({copies}) LIMIT {listings}"
    drawn = f"hash(listing_id) LIMIT {references}"
    tables = {
        "listings": catalog,
        "events": f"SELECT * REPLACE (listing_id || '-' || hash(user_id) % {copies} AS listing_id) FROM events",
        "references": f"SELECT listing_id FROM '{folder}/listings.parquet' ORDER BY {drawn}",
    }
    return _write(source, folder, tables)


def plain(source: Path, folder: Path) -> Path:
    """Just the two tables that any script would read."""
    return _write(source, folder, {"listings": "FROM listings", "events": "FROM events"})


def _write(source: Path, folder: Path, tables: dict[str, str]) -> Path:
    """The queries see the events, and the latest snapshot as an undated catalog."""
    folder.mkdir()
    shutil.copy(source / "simulated.json", folder)
    with duckdb.connect(config={"memory_limit": "3GB", "temp_directory": str(folder / "spill")}) as db:
        for name, table in (("snapshots", "listings"), ("events", "events")):
            db.read_parquet(f"{source}/{table}/*.parquet").create_view(name)
        latest = "snapshot_date = (SELECT max(snapshot_date) FROM snapshots)"
        db.execute(f"CREATE VIEW listings AS SELECT * EXCLUDE (snapshot_date) FROM snapshots WHERE {latest}")
        for name, query in tables.items():
            db.sql(query).to_parquet(f"{folder}/{name}.parquet")
    return folder
