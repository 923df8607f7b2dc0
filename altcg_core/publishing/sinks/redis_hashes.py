"""Writes lists to Redis or Valkey as one hash, with a field for each listing. It is filled aside, and then renamed."""

import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import duckdb
import pyarrow as pa

from altcg_core.data.reading.connections.failures import CONNECT_SECONDS, explained_failures, needs_extra
from altcg_core.data.reading.connections.urls import redacted_url, resolved_url
from altcg_core.errors import AltcgError
from altcg_core.publishing.export import UNFINISHED

REDIS_SCHEMES = ("redis", "rediss", "valkey", "valkeys")
# No listing has an empty id, so this field cannot hide a list.
_MARK_FIELD, _MARK = "", b'{"written_by":"altcg"}'
_LISTS_PER_COMMAND = 200  # The server answers nobody else during a command.
_UNFINISHED_SECONDS, _REPLY_SECONDS = 3_600, 60
_AS_JSON = """SELECT reference_id,
        to_json(list({'candidate_id': candidate_id, 'rank': rank, 'score': score::VARCHAR::DOUBLE, 'source': source}
            ORDER BY rank))::VARCHAR
    FROM lists GROUP BY reference_id"""


def write_to_redis(url: str, key: str, tables: Iterable[pa.Table]) -> int:
    """Replaces the hash `key`, so that `HGET key LISTING_ID` gives that listing's list as JSON."""
    with needs_extra("redis", "Redis or Valkey"):
        import redis

    address = re.sub("^valkey", "redis", resolved_url(url), flags=re.IGNORECASE)
    timeouts = {"socket_connect_timeout": CONNECT_SECONDS, "socket_timeout": _REPLY_SECONDS}
    with explained_failures("write to", url), redis.Redis.from_url(address, **timeouts) as server:
        _refuse_foreign(server, key, url)
        pattern = re.sub(r"[*?\[\]\\]", r"\\\g<0>", key + UNFINISHED) + "-*"
        for leftover in server.scan_iter(pattern, count=10_000):
            if _is_ours(server, leftover):
                server.unlink(leftover)
        unfinished = f"{key}{UNFINISHED}-{uuid.uuid4().hex}"
        try:
            rows, fields = _fill(server, unfinished, tables)
            with server.pipeline() as swap:
                swap.watch(key, unfinished)
                _refuse_foreign(swap, key, url)
                if swap.hlen(unfinished) != fields:
                    raise AltcgError(
                        f"The new lists were removed from {redacted_url(url)} before they were whole, by another "
                        "export or for lack of memory. The old lists stay."
                    )
                swap.multi()
                swap.unlink(key).rename(unfinished, key).persist(key).execute()
        finally:
            with suppress(redis.RedisError):
                server.unlink(unfinished)
        return rows


def _fill(server: Any, key: str, tables: Iterable[pa.Table]) -> tuple[int, int]:
    """Returns the rows, and the fields that the hash must have. It expires unless it is finished."""
    server.pipeline().hset(key, _MARK_FIELD, _MARK).expire(key, _UNFINISHED_SECONDS).execute()
    rows, fields = 0, 1
    with duckdb.connect() as db:
        for table in tables:
            db.register("lists", table)
            lists, commands = db.execute(_AS_JSON).fetchall(), server.pipeline(transaction=False)
            for start in range(0, len(lists), _LISTS_PER_COMMAND):
                commands.hset(key, mapping=dict(lists[start : start + _LISTS_PER_COMMAND]))
            commands.expire(key, _UNFINISHED_SECONDS).execute()
            rows, fields = rows + table.num_rows, fields + len(lists)
    return rows, fields


def _is_ours(server: Any, key: str | bytes) -> bool:
    return bool(server.type(key) == b"hash" and server.hget(key, _MARK_FIELD) == _MARK)


def _refuse_foreign(server: Any, key: str, url: str) -> None:
    if server.exists(key) and not _is_ours(server, key):
        raise AltcgError(
            f"The key {key!r} at {redacted_url(url)} was not created by altcg, so it is left alone. "
            "Choose another name, or delete it."
        )
