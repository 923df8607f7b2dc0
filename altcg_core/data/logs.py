"""The stored events and impressions, and the way to read any stretch of time from them.

A log is stored as segments, which a later reading of the input can take over unchanged, and one small file that says
how their rows interleave. Each segment is sorted, and holds its ids as codes into sorted dictionaries of its own.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import IntFlag
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pydantic import BaseModel

from altcg_core.data.schema import TABLES
from altcg_core.lists.sparse import offsets_of, run_numbers
from altcg_core.runtime.jit import kernel

GROUP_KEYS = {"events": "session_id", "impressions": "list_id"}
"""A group is the rows of one user that share this column."""
INDEX, ORDER, HOURS, LISTING_NUMBERS = "segments.json", "order.parquet", "hours.parquet", "listing_numbers.parquet"
LOGGED_IDS, EVENT_USERS = "logged_ids.parquet", "impressions/event_users.parquet"
_BATCH_ROWS = 1 << 20
_LIMITS = np.iinfo(np.int64)


class Span(IntFlag):
    """What the order file says of a span, which is some consecutive rows of one segment and one group."""

    NEW_USER = 1
    NEW_GROUP = 2
    NO_KEY = 4
    REPEAT = 8
    """Another segment has the same row."""


class Segment(BaseModel):
    """Up to a few million rows of a log."""

    stem: str
    """How the paths of its files start, within the input's folder."""
    rows: int
    listings: int
    """The length of its dictionary of `listing_id`."""
    first: int
    last: int
    """The span of its times, in microseconds since 1970."""

    def file(self, folder: Path, content: str) -> Path:
        """`content` is `rows`, `groups`, `hours`, or the name of a column whose dictionary is wanted."""
        return folder / f"{self.stem}.{content}.parquet"

    def read(self, folder: Path, content: str, columns: Sequence[str] | None = None) -> pa.Table:
        return read_columns(self.file(folder, content), columns)


class LogIndex(BaseModel):
    """The segments of one log, and what holds for them all."""

    segments: list[Segment] = []
    start: int = 0
    stop: int = 0
    """Rows outside `[start, stop)` are strays."""
    idle: int | None = None
    """The pause, in microseconds, that ends a session which has no id."""


def microseconds(moment: datetime) -> int:
    """A UTC time as a number of microseconds since 1970."""
    return int(np.datetime64(moment, "us").astype(np.int64))


def read_columns(file: Path, columns: Sequence[str] | None = None) -> pa.Table:
    with pq.ParquetFile(file) as stored:
        return stored.read(columns, use_threads=False)


def read_log(
    folder: Path,
    table: str,
    columns: Sequence[str] | None = None,
    start: datetime | None = None,
    stop: datetime | None = None,
) -> pa.Table:
    """An input's events or impressions in `[start, stop)`, with the types and the order of `data.schema`."""
    schema = pa.schema(map(TABLES[table].field, columns or TABLES[table].names))
    return pa.Table.from_batches(log_batches(folder, table, schema.names, start, stop), schema)


def log_batches(
    folder: Path, table: str, columns: Sequence[str], start: datetime | None = None, stop: datetime | None = None
) -> Iterable[pa.RecordBatch]:
    """`read_log`, a batch at a time."""
    if (whole := folder / f"{table}.parquet").exists():  # As store format 1 has it.
        times = pc.field("timestamp")
        return ds.dataset(whole).to_batches(
            list(columns), (times >= (start or datetime.min)) & (times < (stop or datetime.max))
        )
    return LogRows(folder, table, start, stop).batches(columns)


@dataclass(frozen=True)
class _Chosen:
    """A segment's rows that lie in the stretch of time."""

    segment: Segment
    number: int
    mask: pa.Array | None
    """None where they all do."""

    def of(self, values: pa.Array | pa.ChunkedArray) -> pa.Array:
        chosen = values if self.mask is None else values.filter(self.mask)
        return chosen.combine_chunks() if isinstance(chosen, pa.ChunkedArray) else chosen


class LogRows:
    """The rows of a stored log in `[start, stop)`, in the order of `data.schema`. Columns are read as needed."""

    def __init__(self, folder: Path, table: str, start: datetime | None = None, stop: datetime | None = None) -> None:
        self._folder, self._table = folder, table
        self._index = index = LogIndex.model_validate_json((folder / table / INDEX).read_bytes())
        low = max(index.start, microseconds(start) if start else _LIMITS.min)
        high = min(index.stop, microseconds(stop) if stop else _LIMITS.max)

        self._chosen, times, masks = list[_Chosen](), [np.empty(0, np.int64)], [np.empty(0, bool)]
        firsts, filled = np.full(len(index.segments), -1), 0
        for number, segment in enumerate(index.segments):
            if max(low, segment.first) < min(high, segment.last + 1):
                own = segment.read(folder, "rows", ["timestamp"])[0].cast(pa.int64()).fill_null(_LIMITS.max).to_numpy()
                masks.append(mask := (own >= low) & (own < high))
                times.append(own if (is_whole := mask.all()) else own[mask])
                self._chosen.append(_Chosen(segment, number, None if is_whole else pa.array(mask)))
                firsts[number], filled = filled, filled + segment.rows
        places = np.zeros(len(index.segments), np.int64)
        places[firsts >= 0] = offsets_of(np.array([len(own) for own in times[1:]], np.int64))[:-1]

        order = read_columns(folder / table / ORDER)
        segments, sizes, self._flags = (np.array(order[name]) for name in ("segment", "rows", "flags"))
        self._order, self._spans = np.empty((2, sum(map(len, times))), np.int32)
        is_repeat = self._flags & Span.REPEAT > 0
        count = _interleave(segments, sizes, is_repeat, firsts, places, np.concatenate(masks), self._order, self._spans)
        self._order, self._spans = self._order[:count], self._spans[:count]
        self.times = np.concatenate(times)[self._order]
        """Microseconds since 1970."""

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def users(self) -> np.ndarray:
        """Each row's user, as a number that is the same in every stretch of this log."""
        return self._numbers(Span.NEW_USER)

    @cached_property
    def sessions(self) -> np.ndarray:
        """A rising number for each row's session, or for an impression its list."""
        groups, idle = self._numbers(Span.NEW_GROUP), self._index.idle
        if idle is None or not (has_no_key := self._flags & Span.NO_KEY > 0).any():
            return run_numbers(groups)
        starts = (groups[1:] != groups[:-1]) | (has_no_key[self._spans[1:]] & (np.diff(self.times) > idle))
        return np.append(np.int32(0), np.cumsum(starts, dtype=np.int32))[: len(self)]

    @cached_property
    def rows(self) -> np.ndarray:
        """Each row's listing, as its place in `LOGGED_IDS`."""
        return self.listings_as(None)

    def listings_as(self, values: np.ndarray | None) -> np.ndarray:
        """For each row, the value that stands at its listing's place in `LOGGED_IDS`, or else that place."""
        numbers = np.array(read_columns(self._folder / self._table / LISTING_NUMBERS)[0])
        numbers = numbers if values is None else values[numbers]
        starts = offsets_of(np.array([segment.listings for segment in self._index.segments], np.int64))
        parts = [numbers[starts[c.number] :][self._stored(c, "listing_id").to_numpy()] for c in self._chosen]
        return np.concatenate([numbers[:0], *parts])[self._order]

    def column(self, name: str) -> pa.Array:
        """A column that holds no ids."""
        parts = [self._stored(chosen, name) for chosen in self._chosen]
        return pa.chunked_array(parts, TABLES[self._table].field(name).type).combine_chunks().take(self._order)

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """These columns as `data.schema` has them."""
        schema = pa.schema(map(TABLES[self._table].field, names))
        columns = [self._whole(field) for field in schema] if len(self) else []
        for start in range(0, len(self), _BATCH_ROWS):
            sliced = [column.slice(start, _BATCH_ROWS) for column in columns]
            plain = [c.dictionary_decode() if isinstance(c, pa.DictionaryArray) else c for c in sliced]
            yield pa.record_batch([c.cast(field.type) for c, field in zip(plain, schema, strict=True)], schema)

    def _whole(self, field: pa.Field) -> pa.Array:
        if field.name in ("timestamp", "session"):
            return pa.array(self.times if field.name == "timestamp" else self.sessions)
        if field.type != pa.string():
            return self.column(field.name)
        is_of_group, codes, texts = field.name in ("user_id", GROUP_KEYS[self._table]), [], list[pa.Array]()
        for chosen in self._chosen:
            if is_of_group:
                ids, sizes = chosen.segment.read(self._folder, "groups", [field.name, "rows"]).columns
                own = chosen.of(pa.array(np.repeat(np.arange(len(ids), dtype=np.int32), sizes)))
            else:
                ids, own = chosen.segment.read(self._folder, field.name, ["id"])[0], self._stored(chosen, field.name)
            codes.append(pc.add(own, pa.scalar(sum(map(len, texts)), pa.int32())))
            texts += ids.cast(pa.large_string()).chunks
        dictionary = pa.chunked_array(texts, pa.large_string()).combine_chunks()
        return pa.DictionaryArray.from_arrays(pa.concat_arrays(codes).take(self._order), dictionary, safe=False)

    def _stored(self, chosen: _Chosen, name: str) -> pa.Array:
        return chosen.of(chosen.segment.read(self._folder, "rows", [name])[0])

    def _numbers(self, start: Span) -> np.ndarray:
        return (np.cumsum(self._flags & start > 0, dtype=np.int32) - np.int32(1))[self._spans]


@kernel
def _interleave(
    segments: np.ndarray,
    sizes: np.ndarray,
    is_repeat: np.ndarray,
    cursors: np.ndarray,
    places: np.ndarray,
    is_wanted: np.ndarray,
    order: np.ndarray,
    spans: np.ndarray,
) -> int:
    """Fills in each wanted row's place among the wanted rows of all segments, and its span. Returns their number.

    `cursors` says where each segment starts in `is_wanted`, or -1, and `places` where among the wanted rows.
    """
    count = 0
    for span in range(len(segments)):
        segment = segments[span]
        if cursors[segment] >= 0:
            place = places[segment]
            for row in range(cursors[segment], cursors[segment] + sizes[span]):
                if is_wanted[row] and not is_repeat[span]:
                    order[count], spans[count] = place, span
                    count += 1
                place += is_wanted[row]
            cursors[segment] += sizes[span]
            places[segment] = place
    return count
