"""Replaces the rows of a database table in one transaction. The table itself stays, with its grants and views."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from altcg_core.data.list_tables import COLUMNS
from altcg_core.data.reading.connections.databases import DUCKDB, POSTGRES, SQLITE, open_database, scheme_of
from altcg_core.data.reading.connections.failures import explained_failures
from altcg_core.data.reading.connections.urls import redacted_url
from altcg_core.data.reading.database import identifier, literal
from altcg_core.errors import AltcgError

_MARK = "Lists written by altcg"
_DEFINITION = "reference_id TEXT, candidate_id TEXT, rank INTEGER, score REAL, source TEXT"
_LONGEST_NAME = 63


class _Table:
    """The table that gets the lists, in a database that keeps a comment on each table."""

    def __init__(self, cursor: Any, name: str) -> None:
        self.cursor = cursor
        self.schema, self.name = self.split(name)
        self.sql = ".".join(map(identifier, filter(None, (self.schema, self.name))))

    def split(self, name: str) -> tuple[str | None, str]:
        """The schema, if one is named, and the table."""
        schema, dot, table = name.partition(".")
        return (schema, table) if dot and schema and table else (None, name)

    def comments(self) -> list[str | None]:
        """One for whatever has the table's name, and none if nothing has."""
        raise NotImplementedError

    def take_turn(self, rows: pa.RecordBatchReader) -> None:
        """Waits for any other writer of the table."""

    def create(self) -> None:
        self.cursor.execute(f"CREATE TABLE {self.sql} ({_DEFINITION})")
        self.cursor.execute(f"COMMENT ON TABLE {self.sql} IS {literal(_MARK)}")

    def insert(self, rows: pa.RecordBatchReader) -> None:
        self.cursor.adbc_ingest(self.name, rows, mode="append", db_schema_name=self.schema)

    def index(self) -> None:
        """Speeds up the lookup of one listing's list. It is built once, after the first rows."""

    def commit(self) -> None:
        self.cursor.connection.commit()


class _PostgresTable(_Table):
    def comments(self) -> list[str | None]:
        if max(len(part.encode()) for part in (self.schema or "", self.name)) > _LONGEST_NAME:
            raise AltcgError(f"PostgreSQL cuts names to {_LONGEST_NAME} bytes. Choose a shorter name for the table.")
        query = "SELECT obj_description(oid, 'pg_class') FROM pg_class WHERE oid = to_regclass($1)"
        return [comment for (comment,) in self.cursor.execute(query, [self.sql]).fetchall()]

    def take_turn(self, rows: pa.RecordBatchReader) -> None:
        key = int.from_bytes(hashlib.sha256(f"altcg {self.name}".encode()).digest()[:7])
        self.cursor.execute(f"SELECT pg_advisory_xact_lock({key})::text").fetchall()

    def index(self) -> None:
        self.cursor.execute(f"CREATE INDEX ON {self.sql} (reference_id)")


class _DuckdbTable(_Table):
    def comments(self) -> list[str | None]:
        query = f"""SELECT comment FROM (
                SELECT database_name, schema_name, table_name, comment FROM duckdb_tables()
                UNION ALL SELECT database_name, schema_name, view_name, NULL FROM duckdb_views())
            WHERE database_name = current_database() AND lower(table_name) = lower({literal(self.name)})
                AND lower(schema_name) = lower({literal(self.schema or "main")})"""
        return [comment for (comment,) in self.cursor.execute(query).fetchall()]

    def insert(self, rows: pa.RecordBatchReader) -> None:
        self.cursor.adbc_ingest("altcg_new_lists", rows, temporary=True)
        self.cursor.execute(f"INSERT INTO {self.sql} BY NAME FROM temp.altcg_new_lists")


class _SqliteTable(_Table):
    """A table in SQLite, which has no comments on tables but keeps those inside their definitions."""

    def __init__(self, cursor: Any, name: str) -> None:
        super().__init__(cursor, name)
        self.sql = f"main.{self.sql}"

    def split(self, name: str) -> tuple[str | None, str]:
        return None, name

    def comments(self) -> list[str | None]:
        found = self.cursor.execute("SELECT sql FROM main.sqlite_master WHERE name = ? COLLATE NOCASE", [self.name])
        return [_MARK if f"/* {_MARK} */" in (sql or "") else None for (sql,) in found.fetchall()]

    def take_turn(self, rows: pa.RecordBatchReader) -> None:
        """A writer locks the whole file, so the rows are first gathered outside it."""
        self.cursor.adbc_ingest("altcg_new_lists", rows, temporary=True)
        self.cursor.execute("BEGIN IMMEDIATE")

    def create(self) -> None:
        self.cursor.execute(f"CREATE TABLE {self.sql} (/* {_MARK} */ {_DEFINITION})")

    def insert(self, rows: pa.RecordBatchReader) -> None:
        self.cursor.execute(f"INSERT INTO {self.sql} ({', '.join(COLUMNS.names)}) SELECT * FROM temp.altcg_new_lists")

    def index(self) -> None:
        name = identifier(f"{self.name}_reference_id")
        self.cursor.execute(f"CREATE INDEX IF NOT EXISTS main.{name} ON {identifier(self.name)} (reference_id)")

    def commit(self) -> None:
        self.cursor.execute("COMMIT")


DIALECTS: dict[str, type[_Table]] = {POSTGRES: _PostgresTable, SQLITE: _SqliteTable, DUCKDB: _DuckdbTable}


def write_to_database(url: str, name: str, tables: Iterable[pa.Table]) -> int:
    """Gives the table `name`, or `SCHEMA.TABLE`, these rows. The database undoes a write that is killed."""
    if "\0" in name:
        raise AltcgError("A table's name cannot hold a NUL character.")
    rows, failures = 0, list[BaseException]()

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        try:
            for part in tables:
                rows += part.num_rows
                yield from part.to_batches()
        except BaseException as error:  # A driver would reword it, or take it for the end of the rows.
            failures.append(error)

    with (
        explained_failures("write to", url),
        open_database(url, writable=True) as connection,
        connection.cursor() as cursor,
    ):
        table, reader = DIALECTS[scheme_of(url)](cursor, name), pa.RecordBatchReader.from_batches(COLUMNS, batches())
        table.take_turn(reader)
        if (comments := table.comments()) and comments != [_MARK]:
            raise AltcgError(
                f"{name!r} at {redacted_url(url)} was not created by altcg, so it is left alone. "
                "Choose another name, or drop it."
            )
        if comments:
            cursor.execute(f"DELETE FROM {table.sql}")
        else:
            table.create()
        table.insert(reader)
        if not failures:
            if not comments:
                table.index()
            table.commit()
    if failures:
        raise failures[0]
    return rows
