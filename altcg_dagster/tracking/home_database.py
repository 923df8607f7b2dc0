"""MLflow's SQLite database in a home: a quick start for a new one, and notes on what it holds."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from typing import Any

from platformdirs import user_cache_path

from altcg_core.errors import AltcgError
from altcg_core.store.atomic import read_json, replacing, write_json
from altcg_core.store.home import Home


class HomeDatabase:
    """The database that MLflow uses unless the user names another store."""

    def __init__(self, home: Home) -> None:
        self._file, self._notes_file = home.folder / "mlflow.db", home.cache / "mlflow.json"
        self.uri, self._notes = f"sqlite:///{self._file}", dict[str, Any]()

    def notes(self) -> dict[str, Any]:
        """What altcg has noted about its own writes. Nothing, if anybody else has changed the database since."""
        kept = read_json(self._notes_file) or {}
        return kept["notes"] if kept.get("stamp") == self._stamp() else {}

    def note(self, subject: str, value: Any) -> None:
        """Notes something, inside `changing`."""
        self._notes[subject] = value

    @contextmanager
    def changing(self, connect: Callable[[str], object]) -> Iterator[None]:
        """For altcg's own writes, which leave the notes true unless they fail. `connect` has MLflow open a URI."""
        if not self._file.exists():
            self._create(connect)
        self._notes = self.notes()
        yield
        write_json(self._notes_file, {"stamp": self._stamp(), "notes": self._notes})

    def _stamp(self) -> list[list[int]]:
        with suppress(FileNotFoundError):  # A journal may go at any moment.
            states = [file.stat() for file in sorted(self._file.parent.glob(f"{self._file.name}*"))]
            return [[state.st_ino, state.st_size, state.st_mtime_ns] for state in states]
        return []

    def _create(self, connect: Callable[[str], object]) -> None:
        """MLflow sets a database up by replaying all its migrations, so an empty one is kept for the next home."""
        empty = user_cache_path("altcg") / f"mlflow-{version('mlflow-skinny')}.db"
        if empty.exists():
            with replacing(self._file) as file:
                shutil.copyfile(empty, file)
            return
        connect(self.uri)
        with suppress(OSError, AltcgError), replacing(empty) as file:  # The cache may be read-only or full.
            shutil.copyfile(self._file, file)
            with closing(sqlite3.connect(file)) as copy, copy:
                copy.execute("DELETE FROM experiments")  # MLflow adds its default one, with a path of that day.
