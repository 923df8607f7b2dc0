"""From a source to a sink through the command line, against real servers."""

import json
import sqlite3
from contextlib import closing

import deltalake
import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import redis

from altcg_core.data.list_tables import COLUMNS
from altcg_core.data.reading.connections.object_stores import ObjectAddress
from altcg_core.data.reading.connections.urls import resolved_url
from tests.builders import altcg, exported
from tests.servers import BUCKET, PASSWORD

ERASED = "a-traveller-who-asked-to-be-forgotten"


@pytest.fixture(scope="module")
def tables(marketplace):
    """The marketplace, in which one traveller has a name that is easy to look for."""
    listings, events = (pq.read_table(marketplace / name) for name in ("listings", "events"))
    listings = listings.drop_columns("amenities")  # SQLite has no lists.
    users = events["user_id"]
    busiest = pc.equal(users, users.to_pandas().mode()[0])
    return {
        "listings": listings,
        "events": events.drop_columns("user_id").append_column("user_id", pc.if_else(busiest, ERASED, users)),
    }


@pytest.fixture(scope="module")
def from_files(tables, tmp_path_factory):
    data, home = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("home")
    for name, rows in tables.items():
        pq.write_table(rows, data / f"{name}.parquet")
    altcg("run", data, "--system", "ibknn", home=home)
    return exported(home)


def run_from(tmp_path, **places):
    """Publishes with no data folder, and returns the home and what was printed."""
    lines = [
        f"input.{name}.{key} = {json.dumps(value)}" for name, place in places.items() for key, value in place.items()
    ]
    (tmp_path / "altcg.toml").write_text("\n".join(lines))
    return tmp_path / "home", altcg(
        "run", "--config", tmp_path / "altcg.toml", "--system", "ibknn", home=tmp_path / "home"
    ).output


def assert_same_lists(rows, expected):
    def tidy(frame):
        return frame.astype({"rank": np.int32, "score": np.float32}).sort_values(
            ["reference_id", "rank"], ignore_index=True
        )

    assert len(expected) > 1_000
    pd.testing.assert_frame_equal(tidy(pd.DataFrame(rows, columns=COLUMNS.names)), tidy(expected))


def files_with(text, home):
    def holds(file):
        is_table = file.suffix == ".parquet" and "user_id" in pq.read_schema(file).names
        return text in pq.read_table(file)["user_id"].to_pylist() if is_table else text.encode() in file.read_bytes()

    return [file for file in home.rglob("*") if file.is_file() and holds(file)]


def assert_is_erased_by_run_and_prune(home):
    assert files_with(ERASED, home)
    altcg("run", home=home)
    altcg("prune", home=home)
    assert files_with(ERASED, home) == []


def test_postgres_to_postgres(postgres, tables, from_files, tmp_path):
    for name, rows in tables.items():
        postgres.load(name, rows)
    home, printed = run_from(tmp_path, **{name: {"url": postgres.url()} for name in tables})
    printed += altcg("export", postgres.url(), "--table", "alternatives", home=home).output
    assert_same_lists(postgres.execute("SELECT * FROM alternatives"), from_files)
    assert "s3cr" not in printed and files_with(PASSWORD[:4], home) == []

    postgres.execute("ALTER TABLE events RENAME TO moved")
    assert '"events" does not exist' in altcg("refresh", home=home, ok=False).output
    assert_same_lists(exported(home), from_files)

    postgres.execute("ALTER TABLE moved RENAME TO events; DELETE FROM events WHERE user_id = %s", ERASED)
    assert_is_erased_by_run_and_prune(home)


def test_delta_on_s3_to_valkey(s3, valkey, tables, from_files, tmp_path):
    urls = {name: f"s3://{BUCKET}/site/{name}" for name in tables}
    options = ObjectAddress.of(urls["events"]).delta_options
    for name, rows in tables.items():
        deltalake.write_deltalake(urls[name], rows, storage_options=options)
    home, _ = run_from(tmp_path, **{name: {"path": url} for name, url in urls.items()})
    altcg("export", valkey, "--table", "alternatives", home=home)
    with redis.Redis.from_url(resolved_url(valkey).replace("valkey", "redis", 1), decode_responses=True) as server:
        lists = server.hgetall("alternatives")
    assert_same_lists(
        [(id_, *row.values()) for id_, text in lists.items() if id_ for row in json.loads(text)], from_files
    )
    assert files_with(PASSWORD[:4], home) == []

    deltalake.DeltaTable(urls["events"], storage_options=options).delete(f"user_id = '{ERASED}'")
    assert_is_erased_by_run_and_prune(home)


def test_sqlite_both_ways(tables, from_files, tmp_path):
    url = f"sqlite:///{tmp_path}/site.db"
    with closing(sqlite3.connect(tmp_path / "site.db")) as db:
        for name, rows in tables.items():
            rows.to_pandas().to_sql(name, db, index=False)
        home, _ = run_from(tmp_path, **{name: {"url": url} for name in tables})
        assert "left alone" in altcg("export", url, "--table", "events", home=home, ok=False).output
        altcg("export", url, "--table", "alternatives", home=home)
        assert_same_lists(db.execute("SELECT * FROM alternatives").fetchall(), from_files)
    altcg("run", "--set", "rules.radius_km=5", home=home)
    assert "rules.radius_km=5" in altcg("status", home=home).stdout
