"""The served log: the lists that the service answered with, as Parquet files in a folder for each day."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from altcg_core.data.reading.database import Connection, literal, parquet_scan
from altcg_core.data.reading.events import traveller
from altcg_core.data.reading.writing import BATCH_ROWS, batches_of
from altcg_core.data.schema import IMPRESSIONS
from altcg_core.store.atomic import digest, replacing, warn_once
from altcg_core.store.home import Home
from altcg_core.store.locks import locked

SERVED = pa.schema([*IMPRESSIONS, *((name, pa.string()) for name in ("system", "publication", "order", "test", "arm"))])
"""The columns of `impressions`, and what made each list. An empty list has one row, with no listing or position."""
TRAVELLER = traveller({"user_id": "user_id", "session_id": "session_id"})
"""SQL for whom a row was served to, as the stored events name them."""
ERASED = " erased "
"""Starts the random name under which an A/B test still counts a traveller who was erased."""


class ServedLog:
    """A home's served log. Files appear whole, and only `compact` and `rewrite` ever change one."""

    def __init__(self, home: Home) -> None:
        self.folder = home.folder / "served"

    def days(self) -> dict[date, Path]:
        return {date.fromisoformat(folder.name): folder for folder in sorted(self.folder.glob("????-??-??/"))}

    def add(self, day: date, batches: Iterable[pa.RecordBatch]) -> None:
        _write(self.folder / str(day) / f"{secrets.token_hex(10)}.parquet", batches)

    @contextmanager
    def reading(self, since: date | None = None) -> Iterator[list[Path]]:
        """The sound files from this day on, which stay as they are for the block. A list may be in two of them."""
        if not self.folder.exists():
            yield []
            return
        with locked(self.folder / ".lock", shared=True):
            yield [file for day, folder in self.days().items() if day >= (since or day) for file in _sound(folder)]

    def compact(self, before: date) -> None:
        """Joins the files of each earlier day into one, unless the log is being read."""
        with suppress(BlockingIOError), locked(self.folder / ".lock", wait=False):
            for day, folder in self.days().items():
                if day < before and len(files := _sound(folder)) > 1:
                    self.add(day, (batch for file in files for batch in pq.ParquetFile(file).iter_batches(BATCH_ROWS)))
                    for file in files:
                        file.unlink()

    def erase(self, db: Connection, condition: str) -> None:
        """Removes the rows that meet an SQL condition. A list of an A/B test leaves only its day and its arm."""
        salt = literal(secrets.token_hex(16))  # It is never stored, so nobody can work the names out again.
        remains = f"""DISTINCT md5({salt} || list_id) AS list_id, '{ERASED}' || md5({salt} || {TRAVELLER}) AS user_id,
            date_trunc('day', timestamp) AS timestamp, test, arm"""
        with locked(self.folder / ".lock"):
            every = [file for folder in self.days().values() for file in _sound(folder)]
            for file in files_with(db, every, condition):
                query = f"""FROM {parquet_scan([file])} WHERE ({condition}) IS NOT TRUE
                    UNION ALL BY NAME SELECT {remains} FROM {parquet_scan([file])}
                    WHERE test IS NOT NULL AND ({condition})"""
                self.add(date.fromisoformat(file.parent.name), (b.cast(SERVED) for b in batches_of(db, query)))
                file.unlink()


def files_with(db: Connection, files: Sequence[Path], condition: str) -> list[Path]:
    """Those of the log's files in which some row meets an SQL condition."""
    query = f"SELECT DISTINCT file_index FROM {parquet_scan(files)} WHERE {condition} ORDER BY 1"
    return [files[index] for (index,) in db.execute(query).fetchall()] if files else []


def version_of(files: Sequence[Path]) -> str:
    """A text that changes with the rows of these files. No name is used twice, so their names are enough."""
    return digest([file.name for file in files])


def _write(file: Path, batches: Iterable[pa.RecordBatch]) -> None:
    with replacing(file) as unfinished, pq.ParquetWriter(unfinished, SERVED, compression="zstd") as writer:
        waiting: list[pa.RecordBatch] = []
        for batch in batches:
            waiting.append(batch)
            if sum(map(len, waiting)) >= BATCH_ROWS:
                writer.write_table(pa.Table.from_batches(waiting))
                waiting = []
        writer.write_table(pa.Table.from_batches(waiting, SERVED))


def _sound(folder: Path) -> list[Path]:
    """A damaged file must not stop a refresh."""
    files = []
    for file in sorted(folder.glob("[!.]*.parquet")):
        try:
            pq.read_metadata(file)
            files.append(file)
        except pa.ArrowException:
            warn_once(f"{file} is damaged, so it is passed over. Delete it.")
    return files
