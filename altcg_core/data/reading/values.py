"""SQL that turns each column of `raw` into its type, and stops at the first value that does not fit."""

import re
from collections.abc import Collection, Iterable

from altcg_core.data.reading import numbers, times, vectors
from altcg_core.data.reading.database import Connection, is_numeric, literal
from altcg_core.data.reading.ids import LARGEST_EXACT, IdSpelling, id_text
from altcg_core.data.reading.placeholders import Placeholders, as_text
from altcg_core.data.reading.raw import Column, RawTable
from altcg_core.data.reading.settings import InputSettings
from altcg_core.errors import AltcgError

# "NA" is Namibia and "None" is a cancellation policy, so names and ids have fewer ways of being missing.
MISSING_NAME = ("", "\\N", "NULL", "null", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>")
_DASHES = ("\N{EN DASH}", "\N{EM DASH}")
MISSING_VALUE = ("", "\\n", "null", "nan", "n/a", "#n/a", "<na>", "na", "none", "nat", "undefined", "-", *_DASHES)
"""In any letter case."""
TRUE = ("true", "t", "yes", "y", "1", "1.0", "1,0")
FALSE = ("false", "f", "no", "n", "0", "0.0", "0,0")
BLANKS = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
# The first that matches counts. A "private villa" is a whole home, and a "room with shared bath" is not a shared room.
ROOM_TYPE_PATTERNS = {
    "entire": r"entire|whole|^(private ?)?(home|house|apartment|apt|flat|condo|villa|studio|unit|place)$",
    "shared": r"^shared|shared ?room|dorm|bunk|^bed\b",
    "private": r"private|room|suite",
}


def trimmed(text: str) -> str:
    """SQL for the text without blanks at its ends.

    Trimming is slow, so it is done only to values with an end outside printable ASCII.
    """
    is_tidy = f"{text} >= '!' AND {text} < chr(127) AND ascii({text}[-1]) BETWEEN 33 AND 126"
    return f"CASE WHEN {is_tidy} THEN {text} ELSE trim({text}, {literal(BLANKS)}) END"


def with_plain_spaces(text: str) -> str:
    """SQL that replaces no-break spaces, which would make a pasted "Le Havre" a second city."""
    return f"replace({text}, chr(160), ' ')"


def create_cells(db: Connection, raw: RawTable, placeholders: Placeholders, tidy_ids: bool) -> None:
    """The view `cells`: `raw` as `cells_of` tidies it. Without `tidy_ids`, its ids stay as they were saved."""
    columns = raw.columns.values()
    as_saved = [] if tidy_ids else [column.name for column in columns if column.kind == "id"]
    db.execute(f"CREATE VIEW cells AS {cells_of(columns, placeholders, 'raw', as_saved)}")


def cells_of(columns: Iterable[Column], placeholders: Placeholders, rows: str, as_saved: Collection[str] = ()) -> str:
    """A query for these columns of `rows`, with their text trimmed, and null for every spelling of a missing value."""
    tidy, nulled = [], []
    for column in columns:
        _check_type(column)
        if (name := column.name) in as_saved:
            tidy.append(column.sql)
            nulled.append(column.sql)
            continue
        value, missing = column.sql, MISSING_NAME if column.kind in ("id", "text") else MISSING_VALUE
        saved = trimmed(value) if column.type == "VARCHAR" else value
        if name in placeholders:
            saved = f"CASE WHEN {_is_one_of(as_text(column), tuple(placeholders[name]))} THEN NULL ELSE {saved} END"
        tidy.append(f"{saved} AS {value}")
        if column.type in ("VARCHAR", "JSON"):
            text = value if column.type == "VARCHAR" else f"trim({as_text(column)})"
            value = (
                f"CASE WHEN {_is_one_of(text, missing, any_case=missing is MISSING_VALUE)} THEN NULL ELSE {value} END"
            )
        elif column.type in LARGEST_EXACT:
            value = f"CASE WHEN NOT isnan({value}) THEN {value} END"
        nulled.append(f"{value} AS {column.sql}")
    return f"SELECT {', '.join(nulled)} FROM (SELECT {', '.join(tidy)} FROM {rows})"


def typed_columns(db: Connection, raw: RawTable, settings: InputSettings, listing_ids: IdSpelling) -> dict[str, str]:
    """SQL over `cells` for each column that the file has. Lists are left as they are."""
    date_order = settings.date_order or times.infer_date_order(db, raw)
    typed = {}
    for name, column in raw.columns.items():
        match column.kind:
            case "id":
                sql = id_text(column, listing_ids)
            case "flag":
                sql = _flag(column)
            case "number":
                sql = numbers.number(db, raw, column, settings.decimal_mark)
                if name == "maximum_nights":  # Exports write 0 for "no limit".
                    sql = f"nullif({sql}, 0)"
            case "time" | "date":
                sql = times.time(column, date_order)
                if name in times.OPTIONAL:
                    sql = times.unless_placeholder(sql)
            case "text" if name == "room_type":
                sql = room_type(column)
            case "text" if column.is_own and is_numeric(column.type):  # So that 4 and 4.0 are one category.
                sql = rf"regexp_replace({column.sql}::VARCHAR, '\.0+$', '')"
            case "text":
                sql = with_plain_spaces(f"{column.sql}::VARCHAR")
            case "list":
                sql = column.sql
            case "vector":
                sql = vectors.vector(column)
        typed[name] = f"CASE WHEN {column.sql} IS NOT NULL THEN {sql} END"
    return typed


def never_empty(column: Column, sql: str) -> str:
    """SQL that stops the read where the value is missing."""
    empty = column.reject("is empty, and every row needs one. Fill it in, or remove the row.", literal(""))
    return f"coalesce({sql}, {empty})"


def _is_one_of(text: str, choices: tuple[str, ...], any_case: bool = False) -> str:
    longest = max(len(choice.encode()) for choice in choices)
    # A long IN list would become a join.
    compared = f"lower({text})" if any_case else text
    return f"(strlen({text}) <= {longest} AND list_contains([{', '.join(map(literal, choices))}], {compared}))"


def _check_type(column: Column) -> None:
    element = re.sub(r"\[\d*\]$", "", column.type) if column.kind in ("list", "vector") else column.type
    if element.endswith("]") or element.startswith(("STRUCT", "MAP", "UNION")):
        wanted = {"list": "a list of names", "vector": "a list of numbers"}.get(column.kind, "one plain value")
        raise AltcgError(f"{column.label} has the nested type {column.type}. Export it as {wanted} in each row.")


def room_type(column: Column) -> str:
    """SQL for one of `schema.ROOM_TYPES`, or null for a spelling that names none."""
    words = f"regexp_replace(lower({column.sql}::VARCHAR), '[^a-z]+', ' ', 'g')"
    cases = [f"WHEN regexp_matches({words}, '{pattern}') THEN '{name}'" for name, pattern in ROOM_TYPE_PATTERNS.items()]
    return f"CASE {' '.join(cases)} END"


def _flag(column: Column) -> str:
    if column.type == "BOOLEAN":
        return column.sql
    text = f"lower({column.sql}::VARCHAR)"
    problem = "is neither true nor false. Write true/false, t/f, yes/no or 1/0, or leave the cell empty."
    return f"""CASE WHEN {_is_one_of(text, TRUE)} THEN true WHEN {_is_one_of(text, FALSE)} THEN false
        ELSE {column.reject(problem)} END"""
