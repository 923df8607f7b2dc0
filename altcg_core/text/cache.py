"""The cache of text vectors and LLM replies, which folds, partitions and runs share."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from altcg_core.errors import AltcgError
from altcg_core.store.atomic import digest

_LOCK_SECONDS = 600
_KEYS_PER_QUERY = 900


class TextCache:
    """A map from a text to bytes, in which the first value written stays.

    It is SQLite, because each write must survive a kill, and two runs may write at once.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, texts: Iterable[str]) -> dict[str, bytes]:
        """The stored value of each of these texts that has one."""
        by_key = {_key(text): text for text in texts}
        found: dict[str, bytes] = {}
        keys = iter(by_key)
        while batch := list(islice(keys, _KEYS_PER_QUERY)):
            query = f"SELECT key, value FROM entries WHERE key IN ({','.join('?' * len(batch))})"
            found |= {by_key[key]: value for key, value in self._database.execute(query, batch)}
        return found

    def put(self, values: Mapping[str, bytes]) -> None:
        """Store values by their text, in one transaction. A text that has a value keeps it."""
        with self._database:
            rows = [(_key(text), value) for text, value in values.items()]
            self._database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?)", rows)


@contextmanager
def text_cache(folder: Path | None, kind: str, model: Any) -> Iterator[TextCache]:
    """Open the cache of one `kind` of value, such as `replies`. With no folder, it is kept in memory.

    `model` is everything but the text that a value depends on. Each distinct one has a file of its own.
    """
    file: Path | str = ":memory:"
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        file = folder / f"{kind}-{digest(model)}.sqlite"
    database = sqlite3.connect(file, timeout=_LOCK_SECONDS)
    try:
        database.execute("CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB NOT NULL)")
        yield TextCache(database)
    except sqlite3.DatabaseError as error:
        fix = "" if isinstance(error, sqlite3.OperationalError) else f" Delete it, and the {kind} are made again."
        raise AltcgError(f"Cannot use the cache {file}: {error}.{fix}") from error
    finally:
        database.close()


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]
