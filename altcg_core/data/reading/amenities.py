"""SQL that reads an amenity list in any of its spellings."""

from altcg_core.data.reading.database import Connection, first_row, literal
from altcg_core.data.reading.raw import Column
from altcg_core.data.reading.values import trimmed, with_plain_spaces

# An item of Postgres's {TV,"Hot tub"}, or of Python's ['TV', "Chef's kitchen"].
ITEM = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^,\s][^,]*"""
# Nested lists, JSON objects, and lists that were cut short.
NOT_NAMES = r"""^\[\s*[\[{]|^\{\s*"[^"]*"\s*:|^(\[\s*["']|\{).*[^\]}]$"""
SEPARATORS = ("|", ";", "\n")


def amenity_list(db: Connection, column: Column, snapshot: str, separator: str | None) -> str:
    """The names as they are written. `snapshot` is SQL for a row's snapshot date."""
    if column.type.endswith("[]"):
        return f"{column.sql}::VARCHAR[]"
    text = f"({column.sql}::VARCHAR)"
    is_bracketed = f"({text}[1] || {text}[-1] IN ('[]', '{{}}'))"
    unquoted = r"""CASE WHEN item[1] IN ('"', '''') AND item[-1] = item[1]
        THEN regexp_replace(item[2:-2], '\\(.)', '\1', 'g') ELSE item END"""
    not_names = column.reject('is not a list of names. Write ["Pool", "Wifi"] or Pool|Wifi.')
    joined_by = literal(separator) if separator else _infer_separator(db, text, is_bracketed, snapshot)
    return rf"""CASE WHEN regexp_matches({text}, {literal(NOT_NAMES)}) THEN {not_names}
        WHEN NOT {is_bracketed} THEN string_split({text}, {joined_by})
        WHEN starts_with({text}, '[') AND json_valid({text}) THEN from_json({text}, '["VARCHAR"]')
        ELSE list_transform(regexp_extract_all({text}[2:-2], {literal(ITEM)}), lambda item: {unquoted}) END"""


def tidy_names(names: str) -> str:
    return f"list_transform({names}, lambda name: {with_plain_spaces(trimmed('name'))})"


def distinct_names(names: str) -> str:
    return f"list_filter({names}, lambda name, at_: name <> '' AND list_position({names}, name) = at_)"


def _infer_separator(db: Connection, text: str, is_bracketed: str, snapshot: str) -> str:
    """A separator counts from the first snapshot that uses it, so later snapshots never change earlier ones."""
    day = f"coalesce({snapshot}, DATE '0001-01-01')"
    firsts = ", ".join(f"min(day) FILTER (contains(text, {literal(mark)}))::VARCHAR" for mark in SEPARATORS)
    since = first_row(
        db, f"SELECT {firsts} FROM (SELECT {text} AS text, {day} AS day FROM cells WHERE NOT {is_bracketed})"
    )
    cases = [
        f"WHEN {day} >= DATE {literal(first)} THEN {literal(mark)}"
        for mark, first in zip(SEPARATORS, since, strict=True)
        if first
    ]
    return f"CASE {' '.join(cases)} ELSE ',' END" if cases else "','"
