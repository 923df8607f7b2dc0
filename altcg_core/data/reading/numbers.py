"""SQL that reads numbers: either decimal mark, grouped thousands, and currency signs on prices."""

import re

from altcg_core.data.reading.conventions import convention
from altcg_core.data.reading.database import Connection, first_row, is_numeric, literal
from altcg_core.data.reading.raw import Column, RawTable

RANGES = {"latitude": (-90, 90), "longitude": (-180, 180), "position": (0, 10**9), "score": (-1e38, 1e38)}
DEFAULT_RANGE = (0, 10**12)
# Only these reach the thousands. Elsewhere 1.200 and 1,200 are both 1.2.
GROUPED = ("price", "review_count", "position", "rank", "minimum_nights", "maximum_nights")

CURRENCY = r"[A-Z]{0,3}\p{Sc}(?:\s?[A-Z]{3})?|[A-Z]{3}|(?i:kr|fr|rs)\.?|zł|Kč|Ft|lei|Rp|RM|R|円|元"
SAME_CURRENCY = {"$": "USD", "US$": "USD", "$USD": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR"}
SPACE = r"[\s\p{Zs}]"
GROUPING_SPACE = r"[\p{Zs}'\x{2019}](\d{3})\b"
AMBIGUOUS = r"-?[1-9]\d{0,2}[.,]\d{3}"
OTHER_MARK = {".": ",", ",": "."}


def number(db: Connection, raw: RawTable, column: Column, decimal_mark: str | None) -> str:
    """SQL over `cells` for the column as a number. It stops the read at a value that is none, or out of range."""
    if is_numeric(column.type):
        value = f"{column.sql}::DOUBLE"
    elif column.name in GROUPED or column.is_own:
        value = _grouped(column, decimal_mark or _infer_decimal_mark(db, raw, column))
    else:
        value = f"try_cast(replace(replace({column.sql}::VARCHAR, ',', '.'), '\N{MINUS SIGN}', '-') AS DOUBLE)"
    low, high = RANGES.get("score" if column.is_own else column.name, DEFAULT_RANGE)
    degrees = "Write decimal degrees, and check that latitude and longitude are not swapped."
    advice = degrees if column.name.endswith("itude") and not column.is_own else "Correct it, or leave the cell empty."
    out_of_range = (
        f"is outside {low} to {high}. {advice}"
        if low < 0
        else "is negative or far too large. Correct it, or leave the cell empty if it is unknown."
    )
    not_a_number = "is not a number. Write a plain number such as 2 or 1.5, or leave the cell empty."
    whole = f"WHEN {value} % 1 <> 0 THEN {column.reject('is not a whole number. Number the places 1, 2, 3.')}"
    return f"""CASE {whole if column.name == "position" else ""}
        WHEN {value} BETWEEN {low} AND {high} THEN {value}
        WHEN {value} IS NULL THEN {column.reject(not_a_number)} ELSE {column.reject(out_of_range)} END"""


def currency(price: Column) -> str:
    """SQL for the sign on a price, or null."""
    if price.type != "VARCHAR":
        return "NULL::VARCHAR"
    sign = f"replace(regexp_extract({price.sql}, {literal(CURRENCY)}), ' ', '')"
    codes = " ".join(f"WHEN {literal(symbol)} THEN '{code}'" for symbol, code in SAME_CURRENCY.items())
    return f"CASE WHEN try_cast({price.sql} AS DOUBLE) IS NULL THEN CASE {sign} {codes} ELSE nullif({sign}, '') END END"


def _bare(column: Column) -> str:
    """The number without its currency sign, or the spaces and apostrophes that group its digits."""
    text = f"{column.sql}::VARCHAR"
    if column.name == "price" or column.is_own:
        unit = f"{CURRENCY}|%" if column.is_own else CURRENCY
        signs = f"^(?:{unit}){SPACE}*|{SPACE}*(?:{unit})$|[.,]-$"
        text = f"replace({text}, '\N{MINUS SIGN}', '-')"
        text = f"regexp_replace({text}, {literal(signs)}, '', 'g')"
    return rf"regexp_replace({text}, {literal(GROUPING_SPACE)}, '\1', 'g')"


def _written_with(mark: str, text: str) -> str:
    point, group = re.escape(mark), re.escape(OTHER_MARK[mark])
    # Groups of two are India's lakhs: 1,20,000.
    pattern = rf"-?(\d*|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})({point}\d*)?([eE][-+]?\d+)?"
    return f"regexp_full_match({text}, '{pattern}')"


def _grouped(column: Column, decimal_mark: str | None) -> str:
    text = _bare(column)

    def read(mark: str) -> str:
        return f"try_cast(replace(replace({text}, '{OTHER_MARK[mark]}', ''), ',', '.') AS DOUBLE)"

    unsure = 'could have a decimal mark or a thousands mark. Set input.decimal_mark to "." or ",".'
    ambiguous = read(decimal_mark) if decimal_mark else column.reject(unsure)
    return rf"""CASE WHEN regexp_full_match({column.sql}::VARCHAR, '\d+(\.\d\d?)?') THEN {column.sql}::VARCHAR::DOUBLE
        WHEN regexp_full_match({text}, '{AMBIGUOUS}') THEN {ambiguous}
        WHEN {_written_with(".", text)} THEN {read(".")} WHEN {_written_with(",", text)} THEN {read(",")} END"""


def _infer_decimal_mark(db: Connection, raw: RawTable, column: Column) -> str | None:
    """The mark that the column's other values use. Only values such as 1.200 depend on it."""
    text = f"{column.sql}::VARCHAR"
    marked = f"(SELECT DISTINCT {column.sql} FROM cells WHERE contains({text}, '.') OR contains({text}, ','))"
    query = f"SELECT DISTINCT {_bare(column)}[-4] FROM {marked} WHERE regexp_full_match({_bare(column)}, '{AMBIGUOUS}')"
    in_doubt = sorted(mark for (mark,) in db.execute(query).fetchall())
    if not raw.decimal_marks:
        texts = [other for other in raw.columns.values() if other.kind == "number" and other.type == "VARCHAR"]
        raw.decimal_marks.update({other.name: _marks_used(db, other) for other in texts})
    evidence = in_doubt, raw.decimal_marks.get(column.name, ""), "".join(raw.decimal_marks.values())
    return raw.conventions.settle(_decimal_mark, f"{raw.name} {column.name}", evidence) or None


@convention
def _decimal_mark(own: list, everyone: list[list]) -> str | None:
    """Evidence is the marks in doubt, the column's decimal marks, and any column's. "" says that it stays in doubt."""
    if not own[0]:
        return None
    in_doubt, marks, of_any = ({mark for found in everyone for mark in found[kind]} for kind in range(3))
    if not marks:
        # Other columns may show that the mark groups thousands, but not that a price has three decimals.
        marks = set() if of_any & in_doubt else of_any
    return marks.pop() if len(marks) == 1 else ""


def _marks_used(db: Connection, column: Column) -> str:
    used = ""
    for mark, other in OTHER_MARK.items():
        # Only a number with this mark, or with several groups of thousands, can show it.
        may_show = f"contains({column.sql}, '{mark}') OR {column.sql} LIKE '%{other}%{other}%'"
        numbers = f"(SELECT {_bare(column)} AS number FROM cells WHERE {may_show})"
        shows = f"{_written_with(mark, 'number')} AND NOT {_written_with(other, 'number')}"
        used += mark if first_row(db, f"SELECT 1 FROM {numbers} WHERE {shows} LIMIT 1") else ""
    return used
