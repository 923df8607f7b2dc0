"""Delivers lists to where a site reads them: a file, an object store, a database table, or Redis and Valkey.

Everywhere, a reader sees the old lists or the new ones, and a write that is killed leaves the old ones whole. Only
tables, keys and objects that altcg created are replaced. It imports `publishing.export` and the `data` layer.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

import pyarrow as pa

from altcg_core.data.list_tables import COLUMNS
from altcg_core.data.reading.connections.databases import scheme_of
from altcg_core.data.reading.connections.object_stores import OBJECT_STORES
from altcg_core.data.reading.connections.urls import is_url, redacted_url, resolved_url
from altcg_core.errors import AltcgError
from altcg_core.publishing.export import write_tables
from altcg_core.publishing.sinks.databases import DIALECTS, write_to_database
from altcg_core.publishing.sinks.object_stores import write_to_object_store
from altcg_core.publishing.sinks.redis_hashes import REDIS_SCHEMES, write_to_redis

DEFAULT_TABLE = "altcg_lists"


def deliver(
    target: str, tables: Iterable[pa.Table], table: str | None = None, on_escaped: Callable[[int], None] | None = None
) -> int:
    """Replaces the lists at `target`, a path or a URL, and returns the number of rows.

    `tables` have the columns of `list_tables.COLUMNS`, and no list is split between two of them. `table` names the
    database's table or the Redis key. `on_escaped` is told how many ids got an apostrophe in a CSV file, if any did.
    """
    scheme = scheme_of(target) if is_url(target) else ""
    lists, name = (part.select(COLUMNS.names).cast(COLUMNS) for part in tables), table or DEFAULT_TABLE
    if scheme in ("", "file"):
        if table:
            raise AltcgError(f"{target} is a file, so it takes no table name. Give a database's URL, or no table.")
        path = resolved_url(target).removeprefix("file://") if is_url(target) else target
        return write_tables(Path(path).expanduser(), lists, on_escaped)
    if scheme in OBJECT_STORES:
        return write_to_object_store(target, name, lists, on_escaped)
    if scheme in REDIS_SCHEMES:
        return write_to_redis(target, name, lists)
    if scheme in DIALECTS:
        return write_to_database(target, name, lists)
    raise AltcgError(
        f"Lists cannot be written to {redacted_url(target)}. Give a file, or a URL that starts with one of "
        f"{', '.join(f'{known}://' for known in (*DIALECTS, 's3', 'gs', 'abfs', *REDIS_SCHEMES))}."
    )
