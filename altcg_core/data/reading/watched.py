"""The tables that live lists follow between refreshes: the catalog and the calendar."""

import threading
import time
from pathlib import Path
from typing import NamedTuple

from altcg_core.data.reading.input_tables import open_input
from altcg_core.data.reading.locations.files import file_stamp
from altcg_core.data.reading.settings import InputSettings
from altcg_core.errors import AltcgError
from altcg_core.store.atomic import digest

WATCHED = ("listings", "calendar")
_REST_PER_SECOND_OF_WORK = 20


class _Answer(NamedTuple):
    """What the servers said when they were last asked."""

    stamp: str
    failure: str | None
    holds_until: float


_answers: dict[str, _Answer] = {}
_asking = threading.Lock()


def watched_stamp(data_dir: Path | None, settings: InputSettings, ask_now: bool = False) -> str:
    """A short text that changes whenever one of the watched tables may have. It is cheap enough to ask each second.

    Local files are looked at each time. A server is asked once in `input.poll_seconds`, and for at most a twentieth
    of the time. In between, its last answer or failure is repeated, unless `ask_now`.
    """
    remote = [table for table in WATCHED if settings.table(table).is_remote]
    local = [table for table in WATCHED if table not in remote]
    with open_input(data_dir, settings, tables=local) as tables:
        try:
            files = [file_stamp(file) for found in tables.locations.values() for file in found.local_files() or ()]
        except OSError as error:
            raise AltcgError(f"Reading the input failed: {error}.") from None
    return digest([settings.identity(), files, remote and _remote_stamp(data_dir, settings, remote, ask_now)])


def read_watched(data_dir: Path | None, settings: InputSettings, out: Path) -> None:
    """Reads the watched tables as they stand now into `out`. The other tables are written empty."""
    with open_input(data_dir, settings, out, tables=WATCHED) as tables:
        tables.read(out, threads=1)
    # The servers have just been asked. A catalog that changes all the time must not look changed during every read.
    with _asking:
        if answer := _answers.get(key := _key(data_dir, settings)):
            _answers[key] = answer._replace(
                holds_until=max(answer.holds_until, time.monotonic() + settings.poll_seconds)
            )


def _key(data_dir: Path | None, settings: InputSettings) -> str:
    return digest([data_dir, settings.identity()])


def _remote_stamp(data_dir: Path | None, settings: InputSettings, remote: list[str], ask_now: bool) -> str:
    key = _key(data_dir, settings)
    with _asking:
        if ask_now or key not in _answers or time.monotonic() >= _answers[key].holds_until:
            start, stamp, failure = time.monotonic(), "", None
            try:
                with open_input(data_dir, settings, tables=remote) as tables:
                    stamp = digest([location.versions() for location in tables.locations.values()])
            except AltcgError as error:
                failure = str(error)
            work = 0 if failure else time.monotonic() - start
            rest = max(settings.poll_seconds, _REST_PER_SECOND_OF_WORK * work)
            _answers[key] = _Answer(stamp, failure, time.monotonic() + rest)
        if failure := _answers[key].failure:
            raise AltcgError(failure)
        return _answers[key].stamp
