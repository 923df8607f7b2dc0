"""Every kind of sink, against a real server."""

import csv
import json
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import redis
from pyarrow.fs import FileSelector

from altcg_core.config.sinks import SinkSettings
from altcg_core.data.list_tables import COLUMNS
from altcg_core.data.reading.connections.object_stores import ObjectAddress
from altcg_core.data.reading.connections.urls import resolved_url
from altcg_core.data.reading.database import identifier
from altcg_core.errors import AltcgError
from altcg_core.publishing.sinks import deliver
from altcg_core.runtime.processes import LOOPBACK, free_port
from tests.servers import BUCKET, PASSWORD

AWKWARD_IDS = ["007", "7", "9007199254740993", "a'); DROP TABLE x; --", 'q"\\{}*', "海 é"]
AWKWARD_NAME = "x\"; DROP TABLE y; --'*"


def lists(source, ids=AWKWARD_IDS):
    """One table for each listing, with the next two listings as its list."""
    for at, reference in enumerate(ids):
        rows = [(reference, ids[(at + rank) % len(ids)], rank, 1 / 2**rank, source) for rank in (1, 2)]
        yield pa.Table.from_pylist([dict(zip(COLUMNS.names, row, strict=True)) for row in rows], COLUMNS)


def rows_of(tables):
    return sorted(tuple(row.values()) for table in tables for row in table.to_pylist())


class File:
    def __init__(self, request, name):
        self.folder = request.getfixturevalue("tmp_path")
        self.url, self.table = str(self.folder / "lists.parquet"), None

    def read(self):
        return rows_of([pq.read_table(pa.BufferReader(Path(self.url).read_bytes()))])

    def leftovers(self):
        return [path for path in self.folder.iterdir() if path.name != "lists.parquet"]


class S3:
    def __init__(self, request, name):
        request.getfixturevalue("s3")
        self.url, self.table = f"s3://{BUCKET}/{request.getfixturevalue('tmp_path').name}/lists.parquet", None
        self.store, self.path = ObjectAddress.of(self.url).open()

    def read(self):
        with self.store.open_input_stream(self.path) as stream:
            return rows_of([pq.read_table(pa.BufferReader(stream.read()))])

    def occupy(self):
        pq.write_table(next(lists("theirs")), self.path, filesystem=self.store)

    def leftovers(self):
        listed = self.store.get_file_info(FileSelector(self.path.rpartition("/")[0]))
        return [entry.path for entry in listed if entry.path != self.path]


class Database:
    def read(self):
        return sorted(self.execute(f"SELECT * FROM {identifier(self.table)}"))

    def occupy(self):
        self.execute(f"CREATE TABLE {identifier(self.table)} AS SELECT 'theirs' AS source")

    def leftovers(self):
        return [name for (name,) in self.execute(self.tables) if name != self.table]


class Postgres(Database):
    tables = "SELECT tablename FROM pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema')"

    def __init__(self, request, name):
        server = request.getfixturevalue("postgres")
        self.url, self.table, self.execute = server.url(), name, server.execute
        self.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")


class Sqlite(Database):
    tables = "SELECT name FROM sqlite_master WHERE type = 'table'"

    def __init__(self, request, name):
        self.file = request.getfixturevalue("tmp_path") / "site.db"
        self.url, self.table = f"sqlite:///{self.file}", name

    def execute(self, sql):
        with closing(sqlite3.connect(self.file)) as db:
            return db.execute(sql).fetchall()


class Duckdb(Database):
    tables = "SHOW TABLES"

    def __init__(self, request, name):
        self.file = request.getfixturevalue("tmp_path") / "site.duckdb"
        self.url, self.table = f"duckdb:///{self.file}", name

    def execute(self, sql):
        with duckdb.connect(self.file) as db:
            return db.execute(sql).fetchall()


class Valkey:
    def __init__(self, request, name):
        self.url, self.table = request.getfixturevalue("valkey"), name
        self.server = redis.Redis.from_url(resolved_url(self.url).replace("valkey", "redis", 1), decode_responses=True)
        self.server.flushall()

    def read(self):
        fields = self.server.hgetall(self.table)
        return sorted((id_, *row.values()) for id_, text in fields.items() if id_ for row in json.loads(text))

    def occupy(self):
        self.server.hset(self.table, "a", '[{"source": "theirs"}]')

    def leftovers(self):
        return [key for key in self.server.scan_iter() if key != self.table]


def each(*kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.__name__)


@each(File, S3, Postgres, Sqlite, Duckdb, Valkey)
def test_new_lists_replace_the_old_and_a_failure_leaves_them(kind, request):
    sink = kind(request, AWKWARD_NAME)
    assert deliver(sink.url, lists("old"), sink.table) == 12
    assert sink.read() == rows_of(lists("old"))

    def failing():
        yield from lists("broken")
        raise AltcgError("The store is damaged.")

    with pytest.raises(AltcgError, match="The store is damaged"):
        deliver(sink.url, failing(), sink.table)
    assert sink.read() == rows_of(lists("old"))
    deliver(sink.url, lists("new", AWKWARD_IDS[2:]), sink.table)
    assert sink.read() == rows_of(lists("new", AWKWARD_IDS[2:]))
    assert sink.leftovers() == []


@each(S3, Postgres, Sqlite, Duckdb, Valkey)
def test_what_altcg_did_not_create_is_left_alone(kind, request):
    sink = kind(request, "lists")
    sink.occupy()
    before = sink.read()
    with pytest.raises(AltcgError, match="by altcg, so it is left alone") as refusal:
        deliver(sink.url, lists("new"), sink.table)
    assert sink.read() == before and PASSWORD not in str(refusal.value)


STALLING_WRITER = """
import sys, time, pyarrow as pa
from altcg_core.data.list_tables import COLUMNS
from altcg_core.publishing.sinks import deliver

def tables():
    for start in range(0, 60_000, 20_000):
        ids = [str(number) for number in range(start, start + 20_000)]
        yield pa.table([ids, ids, [1] * len(ids), [0.5] * len(ids), ["killed"] * len(ids)], schema=COLUMNS)
    print("half written", flush=True)
    time.sleep(60)

deliver(sys.argv[1], tables(), sys.argv[2] or None)
"""


@each(File, S3, Postgres, Sqlite, Valkey)
def test_a_reader_sees_only_whole_lists_while_a_writer_is_killed(kind, request):
    sink, seen, done = kind(request, "lists"), [], threading.Event()
    deliver(sink.url, lists("old"), sink.table)

    def poll():
        while not done.wait(0.01):
            try:
                seen.append(sink.read())
            except Exception as error:
                seen.append(error)

    def polled_again():
        count = len(seen)
        while len(seen) < count + 3:
            time.sleep(0.01)

    reader = threading.Thread(target=poll)
    reader.start()
    try:
        command = [sys.executable, "-c", STALLING_WRITER, sink.url, sink.table or ""]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            assert writer.stdout.readline() == "half written\n"
            polled_again()
            writer.kill()
        polled_again()
        deliver(sink.url, lists("new"), sink.table)
        polled_again()
    finally:
        done.set()
        reader.join()
    old, new = rows_of(lists("old")), rows_of(lists("new"))
    assert seen == [old] * seen.count(old) + [new] * seen.count(new) and old in seen and new in seen
    assert sink.leftovers() == []


@each(File, Postgres, Sqlite)
def test_two_writers_take_turns(kind, request):
    sink = kind(request, "lists")

    def slowly(source):
        for table in lists(source):
            time.sleep(0.03)
            yield table

    deliver(sink.url, lists("old"), sink.table)
    writers = [threading.Thread(target=deliver, args=(sink.url, slowly(name), sink.table)) for name in "ab"]
    for step in (threading.Thread.start, threading.Thread.join):
        for writer in writers:
            step(writer)
    assert sink.read() in (rows_of(lists("a")), rows_of(lists("b")))


def test_a_postgres_table_keeps_its_views_and_may_lie_in_a_schema(postgres):
    postgres.execute("CREATE SCHEMA site")
    deliver(postgres.url(), lists("old"), "site.lists")
    postgres.execute("CREATE VIEW site.sources AS SELECT DISTINCT source FROM site.lists")
    deliver(postgres.url(), lists("new"), "site.lists")
    assert postgres.execute("SELECT * FROM site.sources") == [("new",)]
    postgres.execute("DROP SCHEMA site CASCADE")


@pytest.mark.parametrize("scheme", ["postgresql", "redis"])
def test_a_server_that_is_down_is_named_without_its_password(scheme):
    with pytest.raises(AltcgError, match=r"Cannot write to .*\*\*\*.*refused") as failure:
        deliver(f"{scheme}://me:{PASSWORD}@{LOOPBACK}:{free_port()}/0", lists("new"))
    assert "s3cr" not in str(failure.value)


def test_a_missing_driver_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    with pytest.raises(AltcgError, match=r"altcg\[redis\]"):
        deliver(f"redis://{LOOPBACK}:{free_port()}", lists("new"))


def test_a_sinks_settings_hold_no_password():
    url = SinkSettings(url=f"redis://:{PASSWORD}@{LOOPBACK}").url
    assert "s3cr" not in url and "s3cr%40t" in resolved_url(url)


def test_csv_escapes_only_ids_that_could_run_as_formulas(tmp_path):
    plain, risky, told = ["-N0xQ_aB3", "-12", "a=b", "1.5-x"], ["=1+1", "-SUM(A1)", "@x", "+1", "-2+3"], []
    deliver(str(tmp_path / "lists.csv"), lists("new", plain + risky), on_escaped=told.append)
    with (tmp_path / "lists.csv").open() as file:
        assert {row["candidate_id"] for row in csv.DictReader(file)} == {*plain, *(f"'{id_}" for id_ in risky)}
    deliver(str(tmp_path / "lists.csv"), lists("new", plain), on_escaped=told.append)
    assert told == [len(risky)]
