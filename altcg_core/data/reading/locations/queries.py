"""A table that is the result of a SQL query."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from altcg_core.data.reading.connections.databases import POSTGRES, SQLITE, open_database, scheme_of
from altcg_core.data.reading.connections.failures import explained_failures
from altcg_core.data.reading.connections.urls import redacted_url
from altcg_core.data.reading.database import connect, first_row, parquet_scan
from altcg_core.data.reading.locations.base import Request, SingleCopy
from altcg_core.data.reading.locations.copies import wanted_columns, write_copy
from altcg_core.data.reading.locations.pushdown import time_field
from altcg_core.errors import AltcgError

_BACKTICKS = ("bigquery", "databricks", "mysql")
_HASHING_MEMORY_GB = 1
_NATIVE_TYPES = "text|boolean|smallint|integer|bigint|real|double precision|date|timestamp.*zone|bytea"


class QueryResult(SingleCopy):
    """The rows of a query. A database tells no version, so they are copied once and the copy is hashed."""

    def __init__(self, table: str, url: str, query: str, folder: Path | None, request: Request) -> None:
        self._table, self._url, self._folder, self._request = table, url, folder, request
        unterminated = re.sub(r";(\s|--[^\n']*)*\Z", "", query)
        self._rows = f"({unterminated}\n) AS altcg_rows"  # The line break ends a comment on the query's last line.
        self.label, self.name = f"The query for {table} at {redacted_url(url)}", f"the {table} query"

    def _find_version(self) -> Any:
        """A hash that does not depend on the order of the rows, which a database may change at any time."""
        with connect(self._request.scratch, 2, _HASHING_MEMORY_GB) as db:
            scan = parquet_scan([self._copy])
            columns = [row[:2] for row in db.execute(f"DESCRIBE FROM {scan}").fetchall()]
            # A hash of several columns is a weak mix of theirs, so it is hashed again before the sum.
            return columns, first_row(db, f"SELECT count(*), sum(hash(hash(*COLUMNS(*)))) FROM {scan}")

    def _write_copy(self) -> Path:
        with (
            explained_failures(f"read {self._table} from", self._url),
            open_database(self._url, self._folder) as connection,
            connection.cursor() as cursor,
        ):
            scheme = scheme_of(self._url)
            schema = cursor.execute(f"SELECT * FROM {self._rows} WHERE 1 = 0").fetch_arrow_table().schema
            if repeated := [name for name in schema.names if schema.names.count(name) > 1]:
                raise AltcgError(f"{self.label} gives more than one column named {repeated[0]!r}. Rename the others.")
            quote = "`" if scheme in _BACKTICKS else '"'
            times = time_field(schema, self._request, any_type=scheme == SQLITE)
            self.left_out_rows = bool(times)
            rows = self._rows + (f" WHERE {times.sql_filter(quote)}" if times else "")
            columns = [quote + name.replace(quote, 2 * quote) + quote for name in wanted_columns(schema, self._request)]
            if scheme == SQLITE:
                reader = _read_sqlite(cursor, columns, rows)
            else:
                columns = _in_arrow_types(cursor, columns, self._rows) if scheme == POSTGRES else columns
                reader = cursor.execute(f"SELECT {', '.join(columns)} FROM {rows}").fetch_record_batch()
            return write_copy(reader, reader.schema, schema.names, self._request)


def _in_arrow_types(cursor: Any, columns: list[str], rows: str) -> list[str]:
    """SQL for PostgreSQL's columns in types that Arrow has. The driver would give `uuid` as bytes, `money` as cents."""
    one_row = f"(SELECT) AS one LEFT JOIN (SELECT * FROM {rows} WHERE false) AS nothing ON true"
    (types,) = cursor.execute(f"SELECT {', '.join(f'pg_typeof({c})::text' for c in columns)} FROM {one_row}").fetchall()

    def selected(column: str, type_: str) -> str:
        if type_ in ("numeric", "money"):  # A fourth decimal keeps 1.125 from looking like thousands.
            number = f"{column}::numeric"
            return f"(CASE scale({number}) WHEN 3 THEN round({number}, 4) ELSE {number} END)::text AS {column}"
        if re.fullmatch(_NATIVE_TYPES, type_):
            return column
        return f"{column}::text{'[]' if type_.endswith('[]') else ''} AS {column}"

    return list(map(selected, columns, types))


def _read_sqlite(cursor: Any, columns: list[str], rows: str) -> pa.RecordBatchReader:
    """Streams the rows behind a made-up one of the widest types: the driver goes by the first, and cells differ."""
    samples = ["NULL", "0", "0.5", "''", "x''"]
    rank = "CASE typeof({}) WHEN 'null' THEN 0 WHEN 'integer' THEN 1 WHEN 'real' THEN 2 WHEN 'text' THEN 3 ELSE 4 END"
    ranks = ", ".join(f"coalesce(max({rank.format(column)}), 0)" for column in columns)
    (widest,) = cursor.execute(f"SELECT {ranks} FROM {rows}").fetchall()
    first = ", ".join(f"{samples[found or 3]} AS {column}" for found, column in zip(widest, columns, strict=True))
    cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": "65536"})
    reader = cursor.execute(f"SELECT {first} UNION ALL SELECT {', '.join(columns)} FROM {rows}").fetch_record_batch()

    def batches() -> Iterator[pa.RecordBatch]:
        yield reader.read_next_batch()[1:]
        yield from reader

    return pa.RecordBatchReader.from_batches(reader.schema, batches())
