"""Finds the values that trackers and exports write where they have none, such as `undefined` for a user."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from altcg_core.data.reading.conventions import convention
from altcg_core.data.reading.database import Connection, is_numeric, literal
from altcg_core.data.reading.raw import Column, RawTable
from altcg_core.data.reading.report import counted

_NOTHING = (
    "undefined|null|n/a|unknown|unspecified|missing|empty|blank|unset|tbd|not.?(set|available|provided|"
    "specified|applicable|defined)|[-?.*]+"
)
_NOBODY = (
    r"none|nil|nan|na|n\.a|void|false|default|(anon|anonymous|guest|unknown|unidentified|no|null)(.?(user|visitor|session|id))*|"
    r"(logged|signed).?out|not.?(logged|signed).?in|unauthenticated|redacted|deleted|object object|"
    r"-(1|9+)(\.0+)?|0{4,}|0+(-0+)+|f{8}(-?f{4}){3}-?f{12}"
)
# An export that hashes its ids hashes the placeholders too.
_HASHED = "|".join(
    hashlib.new(algorithm, word, usedforsecurity=False).hexdigest()
    for algorithm in ("md5", "sha1", "sha256")
    for word in (b"", b"null", b"NULL", b"None", b"undefined", b"anonymous", b"-1")
)
_ID_PATTERN = rf"(?i)[\s(\[<{{_'\x22]*({_NOTHING}|{_NOBODY}|{_HASHED}|0(\.0+)?)[\s)\]>}}_.'\x22]*"
# "NA" is Namibia, "Nan" is a town and "None" is a cancellation policy, so names have fewer placeholders than ids.
_NAME_PATTERN = rf"(?i)[\s(\[<]*({_NOTHING})[\s)\]>]*"
_GROUPING_IDS = ("user_id", "session_id", "list_id", "host_id", "building_id")
_GROUPING_NAMES = ("property_type", "neighborhood", "city", "region", "country", "market", "cancellation_policy")
_ZEROS = ("0", "0.0", "0.00")
_SMALL_IDS = 1_000
_ZERO_EXCESS = 20
_LONGEST_SMALL_ID = 12

Placeholders = dict[str, dict[str, int]]
"""For each column, the rows of each placeholder as it is spelled."""


def as_text(column: Column) -> str:
    """SQL for a cell of `raw` as the text that it shows."""
    return f"({column.sql} ->> '$')" if column.type == "JSON" else f"{column.sql}::VARCHAR"


def find_placeholders(db: Connection, raw: RawTable) -> Placeholders:
    """The placeholders of `raw`'s columns that group rows, where one would join strangers."""
    found = {name: count_placeholders(db, c, zero_is_an_id(db, raw, c)) for name, c in raw.columns.items()}
    return {name: counts for name, counts in found.items() if counts}


def count_placeholders(
    db: Connection, column: Column, zero_is_id: bool, rows: str = "raw", size: str = "1"
) -> dict[str, int]:
    """One column's placeholders in the relation `rows`, each row of which stands for `size` rows."""
    if column.name not in (*_GROUPING_IDS, *_GROUPING_NAMES):
        return {}
    text, pattern = as_text(column), _ID_PATTERN if column.name in _GROUPING_IDS else _NAME_PATTERN
    rows = f"(FROM {rows} WHERE {column.sql} <= 0)" if is_numeric(column.type) else rows
    query = f"SELECT {text}, sum({size}) FROM {rows} WHERE regexp_full_match({text}, {literal(pattern)}) GROUP BY ALL"
    ids = ("", *_ZEROS) if zero_is_id else ("",)
    return {value: count for value, count in db.execute(query).fetchall() if value.strip() not in ids}


def zero_is_an_id(db: Connection, raw: RawTable, column: Column) -> bool:
    """Whether 0 is an id like any other in this column, rather than a placeholder."""
    if column.name not in _GROUPING_IDS:
        return False
    text = as_text(column)
    # A failing cast is slow, so most text is ruled out first.
    may_be_small = f"{column.sql} < {_SMALL_IDS}" if is_numeric(column.type) else f"{text} < ':'"
    small = db.execute(
        f"""SELECT number::INT::VARCHAR, count(*) FROM (SELECT try_cast({text} AS DOUBLE) AS number FROM raw
            WHERE {may_be_small} AND strlen({text}) <= {_LONGEST_SMALL_ID})
        WHERE number >= 0 AND number < {_SMALL_IDS} AND number % 1 = 0 GROUP BY ALL ORDER BY ALL"""
    ).fetchall()
    return bool(raw.conventions.settle(_counts_from_zero, f"{raw.name} {column.name}", dict(small)))


def added_placeholders(found: Iterable[Placeholders]) -> Placeholders:
    """The sum of several counts, with each column's commonest placeholder first."""
    totals: dict[str, Counter[str]] = {}
    for placeholders in found:
        for name, counts in placeholders.items():
            totals.setdefault(name, Counter()).update(counts)
    return {name: dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))) for name, counts in totals.items()}


def could_be_placeholder(text: str) -> bool:
    """Whether some column would take this text for a missing value."""
    return bool(re.fullmatch(_ID_PATTERN, text))


def placeholder_notices(table_name: str, found: Placeholders) -> list[str]:
    """What was found, in words."""
    return [
        f"Placeholders in {name} of {table_name} count as missing: {counted(sum(counts.values()), 'row')} with "
        f"{', '.join(repr(value[:40]) for value in list(counts)[:5])}{', …' if len(counts) > 5 else ''}."
        for name in (*_GROUPING_IDS, *_GROUPING_NAMES)
        if (counts := found.get(name))
    ]


@convention
def _counts_from_zero(own: dict[str, int], everyone: list[dict[str, Any]]) -> bool | None:
    """Ids count from zero where there are other small ones, and 0 has about as many rows as they do."""
    if "0" not in own:
        return None
    rows = sum(map(Counter, everyone), Counter[str]())
    return rows.pop("0") <= _ZERO_EXCESS * max(rows.values(), default=0)
