"""Tables in databases, lakes and object stores give what the same rows give as files."""

import json
import sqlite3
import sys
import time
import traceback
import uuid
from contextlib import closing
from datetime import date, datetime, timedelta

import deltalake
import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.data.events import Events
from altcg_core.data.reading import InputSettings, redacted_url, without_secrets
from altcg_core.data.reading.connections.object_stores import ObjectAddress
from altcg_core.data.reading.connections.urls import resolved_url
from altcg_core.data.reading.locations.queries import QueryResult
from altcg_core.data.reading.watched import read_watched, watched_stamp
from altcg_core.errors import AltcgError
from altcg_core.runtime.processes import LOOPBACK, free_port
from altcg_core.stages import folds
from altcg_core.stages.input import first_day_to_read, read_tables, timeline
from altcg_core.store.home import Home
from tests.data.reading.stored import stored_tables
from tests.servers import BUCKET, PASSWORD

END, DAYS = datetime(2024, 12, 31), 900
LISTINGS = pa.table({"listing_id": ["007", "7", "c"], "price": [1.125, None, 80], "note": ["x", "y", "z"]})
EVENTS = pa.table(
    {
        "user_id": [f"u{step % 9}" for step in range(2 * DAYS)],
        "listing_id": LISTINGS["listing_id"].take(np.arange(2 * DAYS) % 3),
        "timestamp": [END - timedelta(hours=12 * step) for step in range(2 * DAYS)],
    }
)


def in_postgres(request, name, rows):
    server = request.getfixturevalue("postgres")
    server.load(name, rows)
    return {"url": server.url(), "query": f"select * from {name}; -- all of it\n"}


def in_sqlite(request, name, rows):
    file = request.getfixturevalue("tmp_path") / "site.db"
    with closing(sqlite3.connect(file)) as db:
        rows.to_pandas().to_sql(name, db, index=False, if_exists="replace")
    return {"url": f"sqlite:///{file}"}


def in_duckdb(request, name, rows):
    file = request.getfixturevalue("tmp_path") / "site.duckdb"
    with duckdb.connect(file) as db:
        db.execute(f"CREATE OR REPLACE TABLE {name} AS FROM rows")
    return {"url": f"duckdb:///{file}", "query": f"FROM {name} -- all of it"}


def in_delta(request, name, rows):
    deltalake.write_deltalake(path := request.getfixturevalue("tmp_path") / name, rows, mode="overwrite")
    return {"path": str(path)}


def _bucket(request):
    request.getfixturevalue("s3")
    return f"s3://{BUCKET}/{request.getfixturevalue('tmp_path').name}"


def in_delta_on_s3(request, name, rows):
    url = f"{_bucket(request)}/{name}"
    deltalake.write_deltalake(url, rows, mode="overwrite", storage_options=ObjectAddress.of(url).delta_options)
    return {"path": url}


def in_parquet_on_s3(request, name, rows):
    store, path = ObjectAddress.of(url := f"{_bucket(request)}/{name}").open()
    for number, part in enumerate(np.array_split(np.arange(len(rows)), 3)):
        pq.write_table(rows.take(part), f"{path}/part-{number}.parquet", filesystem=store)
    return {"path": url}


def in_iceberg(request, name, rows, warehouse=None, **options):
    folder = request.getfixturevalue("tmp_path")
    catalog = SqlCatalog(
        "lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=warehouse or f"file://{folder}", **options
    )
    catalog.create_namespace_if_not_exists("site")
    table = catalog.create_table_if_not_exists(f"site.{name}", rows.schema)
    table.overwrite(rows) if table.current_snapshot() else table.append(rows)
    catalog.close()
    return {"path": table.location()}


def in_iceberg_on_s3(request, name, rows):
    return in_iceberg(request, name, rows, _bucket(request), **ObjectAddress.of(_bucket(request)).iceberg_options)


PLACES = [in_postgres, in_sqlite, in_duckdb, in_delta, in_delta_on_s3, in_parquet_on_s3, in_iceberg, in_iceberg_on_s3]


def project_of(tmp_path, train_days=90, **tables):
    return Project(Home(tmp_path / "home"), Settings({"input": tables, "windows": {"train_days": train_days}}))


def stored(data, table):
    rows = stored_tables(data.path)[table]
    return rows.sort_by("listing_id") if table == "listings" else rows


def last_windows(project, data):
    """The events of the present fold and of the earliest that `best` learns from."""
    cutoff = timeline(project, data).end.date()
    earliest = project.settings.rankers["best"].folds
    windows = [folds.events(project, data, folds.catalog(project, data, cutoff, n), cutoff, n) for n in (0, earliest)]
    return [(window.settings, Events.load(window.path).times.tolist()) for window in windows]


@pytest.mark.parametrize("place", PLACES)
def test_a_source_gives_what_files_give_and_its_changes_are_noticed(place, request, read, tmp_path):
    project = project_of(
        tmp_path, listings=place(request, "listings", LISTINGS), events=place(request, "events", EVENTS)
    )
    data, files = read_tables(project), read({"listings.parquet": LISTINGS, "events.parquet": EVENTS})
    assert all(stored(data, table).equals(files.tables[table]) for table in ("listings", "events"))
    assert "note" in data.result.notices[0] and read_tables(project).name == data.name

    recent = read_tables(project, since := first_day_to_read(project, END.date()))
    assert recent.result.summary["since"] == str(since) and recent.result.summary["events"] <= len(EVENTS) * 2 / 3
    assert data.result.summary["since"] is None and last_windows(project, recent) == last_windows(project, data)

    place(request, "events", EVENTS.filter(pc.field("user_id") != "u3"))
    assert "u3" not in stored(read_tables(project), "events")["user_id"].to_pylist()
    assert not [file for file in (tmp_path / "home").rglob("*.json") if "s3cr" in file.read_text()]


@pytest.mark.parametrize("train_days", [90, None])  # Unset, the window grows, because this log is sparse.
@pytest.mark.parametrize("since", [END.date() - timedelta(days=30), date(2030, 1, 1)])
def test_a_since_that_is_too_late_is_moved_back(since, train_days, request, tmp_path):
    project = project_of(
        tmp_path,
        train_days,
        listings=in_sqlite(request, "listings", LISTINGS),
        events=in_sqlite(request, "events", EVENTS),
    )
    assert last_windows(project, read_tables(project, since)) == last_windows(project, read_tables(project))


@pytest.mark.parametrize("place", [in_postgres, in_sqlite, in_delta, in_iceberg])
def test_old_rows_are_left_out_however_times_are_stored(place, request, tmp_path):
    times = EVENTS["timestamp"]
    forms = {
        "zoned": times.cast(pa.timestamp("us", "UTC")),
        "millis": pc.divide(times.cast(pa.int64()), 1_000),
        "texts": pc.strftime(times, "%Y-%m-%dT%H:%M:%SZ"),
        "days": times.cast(pa.date32()),
    }
    for name, values in forms.items():
        events = place(request, name, EVENTS.drop_columns("timestamp").append_column("Seen At", values))
        events |= {"columns": {"timestamp": "seen_at"}} | (
            {"query": f"select * from {name}"} if "url" in events else {}
        )
        project = project_of(tmp_path, listings=in_sqlite(request, "listings", LISTINGS), events=events)
        since = first_day_to_read(project, END.date())
        first = timeline(project, read_tables(project, since)).first.date()
        assert since - timedelta(days=1) <= first <= since, name


def test_the_order_of_a_querys_rows_is_no_change(request, tmp_path):
    project = project_of(tmp_path, listings=in_postgres(request, "listings", LISTINGS))
    first = read_tables(project).name
    in_postgres(request, "listings", LISTINGS.take([2, 0, 1]))
    assert read_tables(project).name == first


def test_postgres_types(postgres, read):
    home = uuid.uuid4()
    query = f"""SELECT '{home}'::uuid AS listing_id, 12345678901234567890::numeric AS host_id, 1.125::numeric AS price,
        ARRAY['Wifi', 'Hot tub'] AS amenities, 'Oslo'::char(9) AS city, '2024-01-01 09:00+09'::timestamptz AS listed_at,
        '{{"size": {{"beds": 2}}}}'::jsonb AS facts, 3::money AS sleeps, NULL AS title, '1 day'::interval AS other"""
    result = read({}, listings={"url": postgres.url(), "query": query, "columns": {"bedrooms": "facts.size.beds"}})
    expected = {
        "listing_id": str(home), "host_id": "12345678901234567890", "price": 1.125, "amenities": ["Wifi", "Hot tub"],
        "city": "Oslo", "listed_at": datetime(2024, 1, 1), "bedrooms": 2, "sleeps": 3, "title": None,
    }  # fmt: skip
    assert {name: result[name][0] for name in expected} == expected


def test_a_sqlite_column_may_change_its_type_late(read, tmp_path):
    with closing(sqlite3.connect(tmp_path / "site.db")) as db, db:
        db.execute("CREATE TABLE listings (listing_id, price, city)")
        rows = [*((number, 80, None) for number in range(70_000)), ("x", 1.125, "Oslo")]
        db.executemany("INSERT INTO listings VALUES (?, ?, ?)", rows)
    result = read(tmp_path, listings={"url": "sqlite:///site.db"})
    assert [result[name][-2:] for name in ("listing_id", "price", "city")] == [
        ["69999", "x"],
        [80, 1.125],
        [None, "Oslo"],
    ]


def test_a_query_cannot_write(postgres, refused):
    postgres.execute("CREATE SEQUENCE counter")
    refused({}, "read-only", listings={"url": postgres.url(), "query": "SELECT nextval('counter') AS listing_id"})


def test_a_delta_table_in_the_data_folder_gives_its_current_rows(read, refused, tmp_path):
    deltalake.write_deltalake(tmp_path / "listings", LISTINGS, partition_by=["note"])
    deltalake.DeltaTable(tmp_path / "listings").delete("listing_id = '7'")
    assert sorted(read(tmp_path)["listing_id"]) == ["007", "c"]
    refused(tmp_path, "part of the Delta table", listings={"path": "listings/note=y"})


def test_an_iceberg_table_by_its_catalog(request, read, tmp_path, monkeypatch):
    in_iceberg(request, "listings", LISTINGS)
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", f"sqlite:///{tmp_path}/catalog.db")
    monkeypatch.setattr("pyiceberg.catalog._ENV_CONFIG", sys.modules["pyiceberg.utils.config"].Config())
    assert read({}, listings={"url": "iceberg://lake/site.listings"})["listing_id"] == ["007", "7", "c"]


def test_a_partitioned_csv_folder_in_an_object_store(request, read, refused):
    store, path = ObjectAddress.of(url := _bucket(request)).open()
    with store.open_output_stream(f"{path}/homes/city=Oslo/0.csv.gz") as stream:
        stream.write(b"listing_id\na\n")
    assert read({}, listings={"path": f"{url}/homes/"})["city"] == ["Oslo"]
    assert read({}, listings={"url": f"{url}/homes/city=Oslo/0.csv.gz"})["city"] == [None]
    refused({}, "does not exist", listings={"path": f"{url}/absent"})


def test_watched_tables_are_followed_without_asking_each_time(request, tmp_path, monkeypatch):
    settings = InputSettings(
        listings=in_sqlite(request, "listings", LISTINGS), events={"path": "absent"}, poll_seconds=60
    )
    asked, version = [], QueryResult.versions
    monkeypatch.setattr(QueryResult, "versions", lambda self: asked.append(self) or version(self))
    first = watched_stamp(None, settings)
    in_sqlite(request, "listings", LISTINGS[:2])
    assert watched_stamp(None, settings) == first and len(asked) == 1
    later = time.monotonic() + 1_000
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert watched_stamp(None, settings) != first
    (tmp_path / "out").mkdir()
    read_watched(None, settings, tmp_path / "out")
    assert [len(stored_tables(tmp_path / "out")[name]) for name in ("listings", "events")] == [2, 0]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (f"postgresql://me:{PASSWORD}@{LOOPBACK}:{{port}}/site", "refused"),
        (f"s3://key:{PASSWORD}@lake/listings?endpoint=http://{LOOPBACK}:{{port}}&region=us-east-1", "connect"),
        (f"nosuchdb://me:{PASSWORD}@{LOOPBACK}:{{port}}/site", "adbc-driver-nosuchdb"),
        (f"postgresql://me:${{{{UNSET_PASSWORD}}}}@{LOOPBACK}:{{port}}/site", "UNSET_PASSWORD, which is not set"),
        ("sqlite:///absent.db", "does not exist"),
    ],
)
def test_a_source_that_is_down_says_why_and_tells_no_secret(url, cause, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with pytest.raises(AltcgError, match=cause) as failure:
        read_tables(project_of(tmp_path, listings={"url": url.format(port=free_port())}))
    assert "s3cr" not in "".join(traceback.format_exception(failure.value))


def test_a_missing_driver_names_its_extra(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql", None)
    refused({}, "altcg[postgres]", listings={"url": f"postgresql://{LOOPBACK}:{free_port()}/site"})


def test_every_way_to_give_a_password(postgres, read, refused, monkeypatch):
    def listings(url):
        return {"url": url, "query": "SELECT 1 AS listing_id"}

    monkeypatch.setenv("SITE_PASSWORD", PASSWORD)
    monkeypatch.setenv("SITE_URL", postgres.url().replace("postgresql", "postgres+psycopg2"))
    for url in (postgres.url("${SITE_PASSWORD}"), "${SITE_URL}", postgres.url("") + "?password=${SITE_PASSWORD}"):
        assert read({}, listings=listings(url))["listing_id"] == ["1"]
    assert "wrong" not in refused({}, "authentication failed", listings=listings(postgres.url("wrong")))

    kept = without_secrets({"input": {"listings": listings(postgres.url())}})["input"]["listings"]
    assert "s3cr" not in json.dumps(kept) and read({}, listings=kept)["listing_id"] == ["1"]
    variable = kept["url"].partition("${")[2].partition("}")[0]
    monkeypatch.delenv(variable)  # As in a later command.
    refused({}, f"set {variable}", listings=kept)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert read({}, listings=kept)["listing_id"] == ["1"]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://me:p@ss/w#r?d@host:5432/db?sslmode=require", "postgresql://me:***@host:5432/db?sslmode=require"),
        ("postgresql://me:pw@host/db?application_name=a@b", "postgresql://me:***@host/db?application_name=a@b"),
        ("postgresql://host:5432/db?user=me@work&password=pw", "postgresql://host:5432/db?user=me@work&password=***"),
        ("redis://:p%40ss@host", "redis://:***@host"),
        ("abfs://box@account.net/homes?sv=1&sig=abc", "abfs://box@account.net/homes?sv=1&sig=***"),
        ("postgresql://me:${PW}@host", "postgresql://me:${PW}@host"),
        ("s3://lake/at=10:00/a@b", "s3://lake/at=10:00/a@b"),
    ],
)
def test_redaction(url, shown):
    assert redacted_url(url) == shown
    if "${" not in url:
        kept = without_secrets({"sinks": {"site": {"url": url}}})["sinks"]["site"]["url"]
        assert resolved_url(kept) == resolved_url(url) and redacted_url(kept) == kept
