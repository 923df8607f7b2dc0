"""Finds the values that trackers and exports write where they have none, such as `undefined` for a user."""

import hashlib
import re

from altcg_core.data.reading.database import Connection, first_row, is_numeric, literal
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

Placeholders = dict[str, dict[str, int]]
"""For each column, the rows of each placeholder as it is spelled."""


def as_text(column: Column) -> str:
    """SQL for a cell of `raw` as the text that it shows."""
    return f"({column.sql} ->> '$')" if column.type == "JSON" else f"{column.sql}::VARCHAR"


def find_placeholders(db: Connection, raw: RawTable) -> Placeholders:
    """The placeholders of `raw`'s columns that group rows, where one would join strangers."""
    found = {}
    for name, column in raw.columns.items():
        if name not in (*_GROUPING_IDS, *_GROUPING_NAMES):
            continue
        text, pattern = as_text(column), _ID_PATTERN if name in _GROUPING_IDS else _NAME_PATTERN
        rows = f"(FROM raw WHERE {column.sql} <= 0)" if is_numeric(column.type) else "raw"
        query = f"SELECT {text}, count(*) FROM {rows} WHERE regexp_full_match({text}, {literal(pattern)}) GROUP BY ALL"
        counts = dict(db.execute(query + " ORDER BY 2 DESC, 1").fetchall())
        zeros = sum(count for value, count in counts.items() if value.strip() in _ZEROS)
        if zeros and _counts_from_zero(db, column, zeros):
            counts = {value: count for value, count in counts.items() if value.strip() not in _ZEROS}
        if counts := {value: count for value, count in counts.items() if value.strip()}:
            found[name] = counts
    return found


def could_be_placeholder(text: str) -> bool:
    """Whether some column would take this text for a missing value."""
    return bool(re.fullmatch(_ID_PATTERN, text))


def placeholder_notices(raw: RawTable, found: Placeholders) -> list[str]:
    """What `find_placeholders` found, in words."""
    return [
        f"Placeholders in {name} of {raw.location.name} count as missing: {counted(sum(counts.values()), 'row')} with "
        f"{', '.join(repr(value[:40]) for value in list(counts)[:5])}{', …' if len(counts) > 5 else ''}."
        for name, counts in found.items()
    ]


def _counts_from_zero(db: Connection, column: Column, zeros: int) -> bool:
    """Whether 0 is an id like any other: there are other small ids, and it has about as many rows as they do."""
    number = f"try_cast({as_text(column)} AS DOUBLE)"
    small = f"SELECT count(*) AS size FROM raw WHERE {number} > 0 AND {number} < {_SMALL_IDS} GROUP BY {number}"
    (most,) = first_row(db, f"SELECT coalesce(max(size), 0) FROM ({small})")
    return bool(zeros <= _ZERO_EXCESS * most)
