"""Dagster's SQLite event log, made quick enough for runs of many short steps. The files are Dagster's own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import sqlalchemy
from dagster._core.events.log import EventLogEntry
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS


class OpenEventLog(SqliteEventLogStorage):
    """Keeps its databases open until it is disposed of.

    Dagster's class connects, compiles its SQL and waits for the disk at each query, and a step makes about 30.
    """

    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._engines: dict[str, sqlalchemy.Engine] = {}
        self.has_table = cache(self.has_table)  # type: ignore[method-assign]
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "OpenEventLog":
        return cls(inst_data=inst_data, **config_value)

    def store_event(self, event: EventLogEntry) -> None:
        super().store_event(event)
        # The UI follows a run by watching this file, which SQLite leaves alone while its write-ahead log is open.
        os.utime(self.path_for_shard(event.run_id))

    def dispose(self) -> None:
        super().dispose()
        while self._engines:
            self._engines.popitem()[1].dispose()

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._db_lock:
            if shard not in self._engines:
                waiting = {"timeout": SQLITE_BUSY_TIMEOUT_SECONDS}
                engine = sqlalchemy.create_engine(self.conn_string_for_shard(shard), connect_args=waiting)
                self._initdb(engine)
                # With a write-ahead log, a power cut may now lose the last events, but cannot damage the file.
                with engine.connect() as connection:
                    connection.exec_driver_sql("PRAGMA synchronous = NORMAL")
                self._engines[shard] = engine
            with self._engines[shard].begin() as connection:
                yield connection
