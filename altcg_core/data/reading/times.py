"""SQL that reads times and dates: ISO, epoch numbers, and the local forms that spreadsheets write."""

from altcg_core.data.reading.conventions import convention
from altcg_core.data.reading.database import Connection, first_row, is_numeric, literal
from altcg_core.data.reading.raw import Column, RawTable
from altcg_core.errors import AltcgError

# DuckDB's own cast takes 01/02/24 as the year 1, and ignores "PM", so only text of a known shape is handed to it.
OFFSET = r"(Z| UTC| GMT|[-+]\d\d(:?\d\d)?)?"
ISO = rf"\d{{4}}-\d\d?-\d\d?([T ]\d\d?:\d\d(:\d\d(\.\d+)?)?{OFFSET})?"
LOCAL_DATE = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b"
TRAILING_OFFSET = r"^(.*:\d\d(?: ?[AaPp][Mm])?)(Z| UTC| GMT|[-+]\d\d(?::?\d\d)?)$"
DATES = ("%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y")
CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
FORMATS = [date + clock for date in DATES for clock in CLOCKS]
# Microseconds in an epoch unit, by the size of the number. Each range spans the years 1973 to 2286.
EPOCH_UNITS = {1e8: 1e6, 1e11: 1e3, 1e14: 1.0, 1e17: 1e-3}
OPTIONAL = ("listed_at", "check_in", "check_out")
"""The dates that a row can do without."""
# What a clock that was never set, or MySQL, writes for no time.
UNSET = r"(0|-1)(\.0+)?|0000-00-00.*"


def time(column: Column, date_order: str | None) -> str:
    """SQL over `cells` for a UTC timestamp, or for a date column the day as it is written."""
    value, as_written = column.sql, column.kind == "date"
    if column.type == "FLOAT":
        return column.reject("is a 32-bit float, too coarse for a time. Export timestamps or 64-bit integers.")
    if column.type == "TIMESTAMP WITH TIME ZONE":
        parsed = f"make_timestamp(epoch_us({value}))"
    elif column.type.startswith(("TIMESTAMP", "DATE")):
        parsed = f"CASE WHEN isfinite({value}) THEN {value}::TIMESTAMP ELSE TIMESTAMP '9999-12-31' END"
    elif is_numeric(column.type):
        parsed = _from_number(f"{value}::DOUBLE")
    else:
        parsed = _from_text(column, date_order, as_written)
    hint = f" (dates are being read {date_order.replace('_', ' ')}: see input.date_order)" if date_order else ""
    unreadable = column.reject(
        f"is not a date or time{hint}. Write 2024-03-31, 2024-03-31T14:05:00Z, or epoch seconds or milliseconds."
    )
    if column.name in (*OPTIONAL, "timestamp"):
        parsed += f", CASE WHEN regexp_full_match({value}::VARCHAR, '{UNSET}') THEN TIMESTAMP '1970-01-01' END"
    if column.name == "timestamp":  # A number outside every unit's years is a wrong clock's, and so a stray.
        seconds = f"try_cast(try_cast({value}::VARCHAR AS DOUBLE) AS BIGINT)"
        parsed += f", CASE WHEN abs({seconds}) < 1e11 THEN make_timestamp(greatest({seconds}, 0) * 1000000) END"
    return f"coalesce({parsed}, {unreadable})::{'DATE' if as_written else 'TIMESTAMP'}"


def unless_placeholder(moment: str) -> str:
    """SQL for null in place of a date such as 1970-01-01 or 9999-12-31, which systems write for "never"."""
    return f"CASE WHEN year({moment}) BETWEEN 1971 AND 2098 THEN {moment} END"


def infer_date_order(db: Connection, raw: RawTable) -> str | None:
    """Whether 01/02/2024 has its day or its month first, as a day past the 12th shows anywhere in the table."""
    dates = " UNION ALL ".join(
        rf"""SELECT {column.sql} AS text FROM cells WHERE regexp_matches({column.sql}, '{LOCAL_DATE}')"""
        for column in raw.columns.values()
        if column.kind in ("time", "date") and column.type == "VARCHAR"
    )
    if not dates:
        return None
    # 24/01/02 shows nothing, as its year could come first.
    evidence = first_row(
        db,
        f"""SELECT min(text) FILTER (part.a::INT > 12 AND strlen(part.year) = 4), min(text) FILTER (part.b::INT > 12
            AND part.a::INT <= 12), count(*) > 0
        FROM (SELECT text, regexp_extract(text, '{LOCAL_DATE}', ['a', 'b', 'year']) AS part FROM ({dates}))""",
    )
    day_first, month_first = raw.conventions.settle(_date_order, raw.name, evidence) or (None, None)
    if day_first and month_first:
        raise AltcgError(
            f"{raw.location.label} has both day-first dates ({day_first[:30]!r}) and month-first dates "
            f"({month_first[:30]!r}). Export them all as 2024-03-31."
        )
    return "day_first" if day_first else "month_first" if month_first else None


@convention
def _date_order(own: list, everyone: list[list]) -> list | None:
    """Whether any date is day-first, and whether any is month-first. Where both are, an example of each."""
    if not own[2]:
        return None
    examples = [min(filter(None, (found[side] for found in everyone)), default=None) for side in (0, 1)]
    return examples if all(examples) else list(map(bool, examples))


def _from_number(number: str) -> str:
    epochs = " ".join(
        f"WHEN {number} >= {low} AND {number} < {low * 100} THEN make_timestamp(try_cast({number} * {unit} AS BIGINT))"
        for low, unit in EPOCH_UNITS.items()
    )
    digits = f"try_cast({number} AS BIGINT)::VARCHAR"
    return f"""CASE {epochs} WHEN {number} BETWEEN 19e6 AND 22e6 THEN try_strptime({digits}, '%Y%m%d')
        WHEN {number} BETWEEN 19e12 AND 22e12 THEN try_strptime({digits}, '%Y%m%d%H%M%S') END"""


def _from_iso(text: str, as_written: bool) -> str:
    # A cast to TIMESTAMP drops the offset, and a cast to TIMESTAMPTZ applies it.
    if as_written:
        return f"try_cast({text} AS TIMESTAMP)"
    return f"make_timestamp(epoch_us(try_cast({text} AS TIMESTAMPTZ)))"


def _from_text(column: Column, date_order: str | None, as_written: bool) -> str:
    text = f"{column.sql}::VARCHAR"
    month_and_day = r"\2-\1" if date_order == "day_first" else r"\1-\2"
    rewrites = [
        (LOCAL_DATE, rf"\3-{month_and_day}"),
        (r"^(\d\d-\d\d?-\d\d?)\b", r"20\1"),
        (r"^(\d{4})[/.](\d\d?)[/.](\d)", r"\1-\2-\3"),
        (r"^(\d\d?)-([A-Za-z]{3})-(?:20)?(\d\d)\b", r"\1 \2 20\3"),
        (r"(:\d\d),(\d)", r"\1.\2"),
        (r"[,\s\p{Zs}]+", " "),
        (r" (?:UTC|GMT)?([-+]\d\d:?\d\d|[-+]\d\d|Z)$", r"\1"),
    ]
    tidy = text
    for pattern, replacement in rewrites:
        tidy = f"regexp_replace({tidy}, '{pattern}', '{replacement}', 'g')"
    # strptime sees no offset, because with several formats it carries one row's offset over to the next.
    local = rf"regexp_replace({tidy}, '{TRAILING_OFFSET}', '\1')"
    offset = f"regexp_extract({tidy}, '{TRAILING_OFFSET}', 2)"
    named = _from_iso(f"try_strptime({local}, [{', '.join(map(literal, FORMATS))}])::VARCHAR || {offset}", as_written)
    unsure = column.reject('could be day-first or month-first. Set input.date_order to "day_first" or "month_first".')
    return rf"""CASE WHEN regexp_full_match({text}, '{ISO}') THEN {_from_iso(text, as_written)}
        WHEN regexp_full_match({text}, '\d+([.,]\d+)?') THEN {_from_number(f"replace({text}, ',', '.')::DOUBLE")}
        WHEN {date_order is None} AND regexp_matches({text}, '{LOCAL_DATE}') THEN {unsure}
        WHEN regexp_full_match({tidy}, '{ISO}') THEN {_from_iso(tidy, as_written)}
        WHEN regexp_matches({tidy}, '\d{{4}}') THEN {named} END"""
