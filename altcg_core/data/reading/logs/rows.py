"""Streams one piece of a log into segments. Each distinct id is checked and tidied once, rather than in every row."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from altcg_core.data.logs import Segment
from altcg_core.data.reading import limits
from altcg_core.data.reading.columns import REQUIRED
from altcg_core.data.reading.database import Connection, first_row
from altcg_core.data.reading.events import IGNORED, LOGGED_OUT, event_type
from altcg_core.data.reading.logs.segments import SORT_ORDERS, is_id, ranked, write_segment
from altcg_core.data.reading.placeholders import Placeholders, count_placeholders, zero_is_an_id
from altcg_core.data.reading.raw import Column, RawTable
from altcg_core.data.reading.settings import InputSettings
from altcg_core.data.reading.values import cells_of
from altcg_core.data.reading.writing import batches_of, select_list
from altcg_core.data.schema import TABLES, EventType


class LogFacts(BaseModel):
    """What became of some rows of a log."""

    segments: list[Segment] = []
    ignored: int = 0
    incomplete: int = 0
    logged_out: int = 0
    placeholders: Placeholders = {}
    given: set[str] = Field(default_factory=set)
    """The columns of ids that had a value in any row."""
    stored: set[str] = Field(default_factory=set)
    """The columns that have a value in a stored row."""


def write_segments(
    db: Connection,
    raw: RawTable,
    typed: dict[str, str],
    are_reviews: bool,
    settings: InputSettings,
    folder: Path,
    stem: str,
    threads: int,
) -> list[LogFacts]:
    """Writes the rows of `cells`, whose ids are still as they were saved. `typed` holds the SQL for each column."""
    ids = {name: column for name, column in raw.columns.items() if is_id(name)}
    columns, rows, ignored = typed | {name: column.sql for name, column in ids.items()}, "cells", 0
    if raw.name == "events":
        columns["event_type"] = f"{EventType.BOOKING if are_reviews else EventType.VIEW:d}::TINYINT"
    if column := raw.columns.get("event_type"):
        columns["event_type"] = event_type(db, column, settings)
        if "ignore" in settings.event_types.values():
            rows = f"(FROM cells WHERE {columns['event_type']} <> {IGNORED})"
            ignored = raw.rows - first_row(db, f"SELECT count(*) FROM {rows}")[0]
    zero_is_id = {name: zero_is_an_id(db, raw, column) for name, column in ids.items()}
    writer = _SegmentWriter(db, raw, typed, zero_is_id, folder, stem)
    batches = filter(len, batches_of(db, f"SELECT {select_list(columns)} FROM {rows}", limits.SEGMENT_ROWS))
    return [LogFacts(ignored=ignored), *_mapped(writer.write, batches, threads)]


def _mapped(
    write: Callable[[int, pa.RecordBatch], LogFacts], batches: Iterable[pa.RecordBatch], threads: int
) -> Iterator[LogFacts]:
    """Only as many batches are held as there are threads to work on them."""
    with ThreadPoolExecutor(threads) as pool:
        running = deque[Future[LogFacts]]()
        for number, batch in enumerate(batches):
            running.append(pool.submit(write, number, batch))
            if len(running) >= threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


@dataclass(frozen=True)
class _SegmentWriter:
    db: Connection
    raw: RawTable
    typed: dict[str, str]
    zero_is_id: dict[str, bool]
    folder: Path
    stem: str

    def write(self, number: int, batch: pa.RecordBatch) -> LogFacts:
        table, facts, columns, dictionaries = self.raw.name, LogFacts(), {}, dict[str, pa.Array]()
        with self.db.cursor() as db:
            for name in SORT_ORDERS[table]:
                type_ = pa.int32() if is_id(name) else TABLES[table].field(name).type
                if name not in batch.schema.names:
                    columns[name] = pa.nulls(len(batch), type_)
                    dictionaries |= {name: pa.array([], pa.string())} if is_id(name) else {}
                elif is_id(name):
                    columns[name], dictionaries[name] = self._coded(db, self.raw.columns[name], batch[name], facts)
                else:
                    columns[name] = batch[name].cast(type_, safe=False)
            facts.given = {name for name, ids in dictionaries.items() if len(ids)}
            _name_visitors(columns, dictionaries)

            rows = pa.table(columns)
            for name in REQUIRED[table]:
                if rows[name].null_count and (table, name) != ("events", "timestamp"):  # Those count as strays.
                    rows = rows.filter(rows[name].is_valid())
            facts.incomplete = len(batch) - len(rows)
            is_visitor = pc.starts_with(dictionaries["user_id"], LOGGED_OUT)
            facts.logged_out = pc.sum(is_visitor.take(rows["user_id"])).as_py() or 0 if is_visitor.true_count else 0
            facts.stored = {name for name in rows.column_names if rows[name].null_count < len(rows)}
            if len(rows):
                facts.segments = [write_segment(db, table, rows, dictionaries, self.folder, f"{self.stem}-{number}")]
        return facts

    def _coded(self, db: Connection, column: Column, saved: pa.Array, facts: LogFacts) -> tuple[pa.Array, pa.Array]:
        """A column of ids as codes into a sorted dictionary, and that dictionary."""
        starts = np.arange(len(saved))
        if column.name != "listing_id":  # The others mostly come in runs, and comparing is quicker than hashing.
            differs = pc.not_equal(saved[1:], saved[:-1]).fill_null(True)
            starts = np.flatnonzero(np.append(True, differs.to_numpy(zero_copy_only=False)))
        runs = pc.dictionary_encode(saved if len(starts) == len(saved) else saved.take(starts), "encode")
        lengths, indexes = np.diff(starts, append=len(saved)), runs.indices.to_numpy()
        sizes = np.bincount(indexes, lengths).astype(np.int64)
        db.register("distinct_ids", pa.table({"id": runs.dictionary, "size": sizes}))
        ids = f"(SELECT id::{column.type} AS {column.sql}, size FROM distinct_ids)"
        if found := count_placeholders(db, column, self.zero_is_id[column.name], ids, "size"):
            facts.placeholders[column.name] = found
        query = f"SELECT {self.typed[column.name]} FROM ({cells_of([column], facts.placeholders, ids)})"
        ranks, dictionary = ranked(db, db.sql(query).to_arrow_table()[0])
        return ranks.take(indexes if len(starts) == len(saved) else np.repeat(indexes, lengths)), dictionary


def _name_visitors(columns: dict[str, pa.Array], dictionaries: dict[str, pa.Array]) -> None:
    """Makes each session that has no user a user of its own."""
    users, sessions = columns["user_id"], columns["session_id"]
    if not users.null_count:
        return
    anonymous = pc.if_else(users.is_null(), sessions, None)
    used = pc.unique(anonymous).drop_null().sort()
    names = pc.binary_join_element_wise(LOGGED_OUT, dictionaries["session_id"].take(used), "")
    # Only an id that starts with a control character sorts before these.
    before = pc.sum(pc.less(dictionaries["user_id"], LOGGED_OUT), min_count=0).as_py()
    shifted = pc.add(users, pc.if_else(pc.less(users, before), 0, len(used)))
    columns["user_id"] = pc.coalesce(shifted, pc.add(pc.index_in(anonymous, used), before)).cast(pa.int32())
    dictionaries["user_id"] = pa.concat_arrays(
        [dictionaries["user_id"][:before], names, dictionaries["user_id"][before:]]
    )
