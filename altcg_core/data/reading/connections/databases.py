"""Connections to databases through ADBC, the standard for drivers that give and take Arrow tables."""

import importlib
import importlib.util
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from altcg_core.data.reading.connections.failures import CONNECT_SECONDS, needs_extra
from altcg_core.data.reading.connections.urls import resolved_url
from altcg_core.errors import AltcgError

POSTGRES, SQLITE, DUCKDB = "postgresql", "sqlite", "duckdb"
_BUSY_MILLISECONDS = 30_000


def scheme_of(url: str) -> str:
    """The kind of server that a URL names, such as `postgresql` or `s3`. It is empty for a plain path."""
    scheme, is_url, _ = resolved_url(url).partition("://")
    # SQLAlchemy's URLs also name a driver, as in postgresql+psycopg2.
    scheme = scheme.lower().partition("+")[0] if is_url else ""
    return POSTGRES if scheme == "postgres" else scheme


def open_database(url: str, folder: Path | None = None, writable: bool = False) -> Any:
    """A DB-API connection. Unless it is writable, it sees one version of the data.

    A database file's relative path starts at `folder`.
    """
    scheme, rest = scheme_of(url), resolved_url(url).partition("://")[2]
    if scheme == POSTGRES:
        return _open_postgres(rest, writable)
    if scheme in (SQLITE, DUCKDB):
        file = (folder or Path()) / Path(rest.removeprefix("/")).expanduser()
        if not (file.parent.is_dir() if writable else file.is_file()):
            raise AltcgError(
                f"{(file.parent if writable else file).absolute()} does not exist. Write {scheme}:///relative/path, "
                f"or {scheme}:////absolute/path with four slashes."
            )
        return (_open_sqlite if scheme == SQLITE else _open_duckdb)(file.absolute(), writable)
    return _open_other(scheme, f"{scheme}://{rest}")


def _open_postgres(address: str, writable: bool) -> Any:
    with needs_extra("postgres", "PostgreSQL"):
        from adbc_driver_postgresql import dbapi

    if "connect_timeout=" not in address and "PGCONNECT_TIMEOUT" not in os.environ:
        address += f"{'&' if '?' in address else '?'}connect_timeout={CONNECT_SECONDS}"
    connection = dbapi.connect(f"postgresql://{address}")
    with connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL " + ("READ COMMITTED" if writable else "REPEATABLE READ"))
        cursor.execute("SET TRANSACTION " + ("READ WRITE" if writable else "READ ONLY"))
    return connection


def _open_sqlite(file: Path, writable: bool) -> Any:
    with needs_extra("sqlite", "SQLite"):
        from adbc_driver_sqlite import dbapi

    is_new = not file.exists()
    connection = dbapi.connect(f"file:{quote(str(file))}?mode={'rwc' if writable else 'ro'}", autocommit=True)
    with connection.cursor() as cursor:
        cursor.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}").fetchall()
        if is_new:  # In this mode, readers never wait for a writer.
            cursor.execute("PRAGMA journal_mode = WAL").fetchall()
        if not writable:  # A writer locks the whole file, so it begins its transaction as late as it can.
            cursor.execute("BEGIN")
    return connection


def _open_duckdb(file: Path, writable: bool) -> Any:
    with needs_extra("adbc", "A DuckDB database"):
        from adbc_driver_duckdb import driver_path
        from adbc_driver_manager import dbapi

    options = {"path": str(file)} | ({} if writable else {"access_mode": "READ_ONLY"})
    return dbapi.connect(driver=driver_path(), entrypoint="duckdb_adbc_init", db_kwargs=options)


def _open_other(scheme: str, url: str) -> Any:
    """By the driver's Python package if there is one, or else by the name under which it is installed."""
    with needs_extra("adbc", f"A {scheme}:// database"):
        from adbc_driver_manager import Error, dbapi

    if scheme.isidentifier() and importlib.util.find_spec(f"adbc_driver_{scheme}"):
        return importlib.import_module(f"adbc_driver_{scheme}.dbapi").connect(url)
    try:
        return dbapi.connect(driver=scheme, uri=url)
    except Error as error:
        if "NOT_FOUND" not in str(error):
            raise
    raise AltcgError(f"No ADBC driver for {scheme}:// is installed. Install one, such as adbc-driver-{scheme}.")
