"""Writing the served log. A request only adds to a queue, and a thread does the rest."""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from threading import Event, Thread
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from altcg_core.data.served_log import SERVED, ServedLog
from altcg_core.errors import AltcgError
from altcg_core.lists.sparse import offsets_of

_LOG = logging.getLogger("altcg.serving")
_TICK_SECONDS, _STOP_SECONDS = 0.2, 5
_AT_ONCE = 100  # Converting this many lists holds up the requests for about 0.1 ms at a time.
_MOST_QUEUED, _FILE_ROWS, _MOST_ROWS = 50_000, 250_000, 1_000_000


class ServedList(NamedTuple):
    """One list of one reply. The fields are columns of the served log."""

    list_id: str
    user_id: str | None
    session_id: str | None
    reference_id: str | None
    listing_id: list[str]
    system: str
    publication: str
    order: str
    test: str | None
    arm: str | None


class Recorder:
    """One worker's part of the served log. If the disk fails, lists are kept for a while, and then counted as lost."""

    def __init__(self, log: ServedLog, file_seconds: Callable[[], float], lost: Callable[[int], None]) -> None:
        self._log, self._file_seconds, self._lost = log, file_seconds, lost
        self._queue: deque[tuple[float, ServedList]] = deque()
        self._unwritten: dict[date, list[pa.RecordBatch]] = defaultdict(list)
        self._rows, self._compacted = 0, date.min
        self._compacting: Thread | None = None
        self.problem: str | None = None

    def add(self, moment: float, served: ServedList) -> None:
        if len(self._queue) < _MOST_QUEUED:
            self._queue.append((moment, served))
        else:
            self._lost(1)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """What is left at the end of the block is written then."""
        stop = Event()

        def write() -> None:
            last, is_ending = time.monotonic(), False
            while not is_ending:
                is_ending = stop.wait(min(_TICK_SECONDS, self._file_seconds()))
                self._convert()
                is_full = self._rows >= _FILE_ROWS and not self.problem
                if is_ending or is_full or time.monotonic() - last >= self._file_seconds():
                    last = time.monotonic()
                    self._flush()

        thread = Thread(target=write, name="altcg-served-log", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            if self._compacting:
                self._compacting.join(_STOP_SECONDS)

    def _convert(self) -> None:
        for _ in range(-(-len(self._queue) // _AT_ONCE)):
            taken = [self._queue.popleft() for _ in range(min(_AT_ONCE, len(self._queue)))]
            if self._rows >= _MOST_ROWS:
                self._lost(len(taken))
                continue
            batch = _rows_of(taken)
            days = batch["timestamp"].cast(pa.date32())
            for day in pc.unique(days):
                self._unwritten[day.as_py()].append(batch.filter(pc.equal(days, day)))
            self._rows += len(batch)

    def _flush(self) -> None:
        try:
            for day in sorted(self._unwritten):
                self._log.add(day, self._unwritten[day])
                self._rows -= sum(map(len, self._unwritten.pop(day)))
                if day > self._compacted:
                    self._compacted = day
                    self._compacting = Thread(target=self._compact, args=[day], daemon=True)
                    self._compacting.start()
            self.problem = None
        except Exception as error:
            if self.problem != str(error):
                _LOG.warning("Could not write the served log: %s", error)
            self.problem = str(error)

    def _compact(self, today: date) -> None:
        """It has its own thread, since a busy day takes longer to join than the queue takes to fill."""
        try:
            self._log.compact(before=today)
        except (OSError, AltcgError, pa.ArrowException) as error:
            _LOG.warning("Could not join the served log's earlier files: %s", error)


def day_of(moment: float) -> date:
    return datetime.fromtimestamp(moment, UTC).date()


def _rows_of(taken: list[tuple[float, ServedList]]) -> pa.RecordBatch:
    moments, lists = zip(*taken, strict=True)
    columns = dict(zip(ServedList._fields, zip(*lists, strict=True), strict=True))
    shown = pa.array([ids or [None] for ids in columns.pop("listing_id")], pa.list_(pa.string()))
    owners, ids = pc.list_parent_indices(shown), shown.flatten()
    places = np.arange(len(ids)) - offsets_of(np.bincount(owners))[owners] + 1
    arrays = {name: pa.array(values, pa.string()).take(owners) for name, values in columns.items()}
    arrays["timestamp"] = pa.array((np.array(moments) * 1e6).astype("datetime64[us]")[owners])
    arrays |= {"listing_id": ids, "position": pa.array(places, pa.int32(), mask=np.asarray(ids.is_null()))}
    return pa.record_batch([arrays[name] for name in SERVED.names], schema=SERVED)
