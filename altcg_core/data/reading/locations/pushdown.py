"""Filters that let a database or a lake leave out a log's old rows.

A filter leaves out only what is certainly too old, in whichever form the column holds its times.
"""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import reduce
from operator import and_
from typing import TYPE_CHECKING, Any

from altcg_core.data.reading.columns import name_key
from altcg_core.data.reading.locations.base import Request

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.compute as pc

_FIRST_EPOCH_SECOND = 10**8
_FIRST_ISO_DAY = "2000-01-01"


@dataclass(frozen=True)
class TimeColumn:
    """A table's column of times, and the values in it that are too old."""

    name: str
    too_old: list[tuple[Any, Any]]
    """Ranges `[low, high)`. A low of None is no bound."""

    def sql_filter(self, quote: str = '"') -> str:
        """A condition in standard SQL that the wanted rows meet."""
        column, conditions = quote + self.name.replace(quote, 2 * quote) + quote, []
        for low, high in self.too_old:
            either = [f"{column} >= {_literal(high)}", *([f"{column} < {_literal(low)}"] if low else [])]
            either += [f"{column} NOT LIKE '____-__-__%'"] if isinstance(high, str) else []
            conditions.append(f"({' OR '.join(either)})")
        return f"{column} IS NULL OR ({' AND '.join(conditions)})"

    def arrow_filter(self) -> "pc.Expression":
        import pyarrow.compute as pc

        column = pc.field(self.name)
        return reduce(
            and_, [(column >= high) | (column < low) if low else column >= high for low, high in self.too_old]
        )

    def iceberg_filter(self) -> Any:
        import pyiceberg.expressions

        rows: Any = pyiceberg.expressions  # Its classes' annotations do not match their arguments.
        kept = [
            rows.GreaterThanOrEqual(self.name, high) | (rows.LessThan(self.name, low) if low else rows.AlwaysFalse())
            for low, high in self.too_old
        ]
        return rows.IsNull(self.name) | reduce(and_, kept)


def time_field(schema: "pa.Schema", request: Request, any_type: bool = False) -> TimeColumn | None:
    """The column by which old rows can be left out, or None. With `any_type`, a cell may be a number or text."""
    from pyarrow import types

    fields = [field for field in schema if name_key(field.name) == name_key(request.time_column)]
    if not request.since or len(fields) != 1:
        return None
    name, type_, start = fields[0].name, fields[0].type, datetime.combine(request.since, time(), UTC)
    # Seconds, milliseconds, microseconds and nanoseconds.
    epochs = [(_FIRST_EPOCH_SECOND * unit, int(start.timestamp()) * unit) for unit in (1, 10**3, 10**6, 10**9)]
    # Text may be in local time, which is less than a day from UTC.
    texts = [(_FIRST_ISO_DAY, str(request.since - timedelta(days=1)))]
    if any_type:
        return TimeColumn(name, [*epochs, *texts])
    if types.is_timestamp(type_):
        return TimeColumn(name, [(None, start if type_.tz else start.replace(tzinfo=None))])
    if types.is_date(type_):
        return TimeColumn(name, [(None, request.since)])
    if types.is_integer(type_):
        return TimeColumn(name, epochs if type_.bit_width == 64 else epochs[:1]) if type_.bit_width > 16 else None
    if types.is_float64(type_):
        return TimeColumn(name, [(float(low), float(high)) for low, high in epochs])
    is_text = types.is_string(type_) or types.is_large_string(type_) or types.is_string_view(type_)
    return TimeColumn(name, texts) if is_text else None


def _literal(value: date | str | float) -> str:
    return f"'{value}'" if isinstance(value, date | str) else str(value)
