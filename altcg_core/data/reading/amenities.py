"""Reads an amenity list in any of its spellings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from altcg_core.data.reading.conventions import Conventions, convention
from altcg_core.data.reading.database import Connection, first_row, literal
from altcg_core.data.reading.raw import Column
from altcg_core.data.reading.values import BLANKS
from altcg_core.lists.sparse import offsets_of

# An item of Postgres's {TV,"Hot tub"}, or of Python's ['TV', "Chef's kitchen"].
ITEM = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^,\s][^,]*"""
# Nested lists, JSON objects, and lists that were cut short.
NOT_NAMES = r"""^\[\s*[\[{]|^\{\s*"[^"]*"\s*:|^(\[\s*["']|\{).*[^\]}]$"""
SEPARATORS = ("|", ";", "\n")


def amenity_list(db: Connection, column: Column, snapshot: str, separator: str | None, conventions: Conventions) -> str:
    """SQL for a list of the names as they are written. `snapshot` is SQL for a row's snapshot date."""
    if column.type.endswith("[]"):
        return f"{column.sql}::VARCHAR[]"
    text = f"({column.sql}::VARCHAR)"
    is_bracketed = f"({text}[1] || {text}[-1] IN ('[]', '{{}}'))"
    unquoted = r"""CASE WHEN item[1] IN ('"', '''') AND item[-1] = item[1]
        THEN regexp_replace(item[2:-2], '\\(.)', '\1', 'g') ELSE item END"""
    not_names = column.reject('is not a list of names. Write ["Pool", "Wifi"] or Pool|Wifi.')
    joined_by = literal(separator) if separator else _infer_separator(db, text, is_bracketed, snapshot, conventions)
    return rf"""CASE WHEN regexp_matches({text}, {literal(NOT_NAMES)}) THEN {not_names}
        WHEN NOT {is_bracketed} THEN string_split({text}, {joined_by})
        WHEN starts_with({text}, '[') AND json_valid({text}) THEN from_json({text}, '["VARCHAR"]')
        ELSE list_transform(regexp_extract_all({text}[2:-2], {literal(ITEM)}), lambda item: {unquoted}) END"""


def tidied(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch with its amenities trimmed, and without empty or repeated ones."""
    lists = batch["amenities"]
    written = pc.dictionary_encode(pc.list_flatten(lists))
    # A pasted no-break space would make "Hot tub" a second amenity.
    trimmed = pc.replace_substring(pc.utf8_trim(written.dictionary, BLANKS), "\N{NO-BREAK SPACE}", " ")
    names = pc.dictionary_encode(pc.if_else(pc.equal(trimmed, ""), None, trimmed))
    codes = names.indices.take(written.indices).fill_null(-1).to_numpy()
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    offsets, codes = _distinct(lengths, codes, len(names.dictionary))
    tidy = pa.ListArray.from_arrays(
        offsets, pa.DictionaryArray.from_arrays(codes, names.dictionary), mask=lists.is_null()
    )
    return batch.set_column(batch.schema.get_field_index("amenities"), "amenities", tidy)


def _distinct(lengths: np.ndarray, codes: np.ndarray, names: int) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and codes of the lists, without their negative codes and all but the first of each other."""
    rows, is_kept = np.repeat(np.arange(len(lengths)), lengths), codes >= 0
    pairs = rows * (names + 1) + codes
    if not np.diff(np.sort(pairs)).all():
        is_kept &= np.bincount(np.unique(pairs, return_index=True)[1], minlength=len(pairs)) > 0
    if not is_kept.all():
        lengths, codes = np.bincount(rows[is_kept], minlength=len(lengths)), codes[is_kept]
    return offsets_of(lengths).astype(np.int32), codes


def _infer_separator(db: Connection, text: str, is_bracketed: str, snapshot: str, conventions: Conventions) -> str:
    """A separator counts from the first snapshot that uses it, so later snapshots never change earlier ones."""
    day = f"coalesce({snapshot}, DATE '0001-01-01')"
    firsts = ", ".join(f"min(day) FILTER (contains(text, {literal(mark)}))::VARCHAR" for mark in SEPARATORS)
    texts = f"(SELECT {text} AS text, {day} AS day FROM cells WHERE NOT {is_bracketed})"
    evidence = first_row(db, f"SELECT min(day)::VARCHAR, max(day)::VARCHAR, {firsts} FROM {texts}")
    since = conventions.settle(_separators_since, "listings", evidence) or [None] * len(SEPARATORS)
    cases = [
        f"WHEN {day} >= DATE {literal(first)} THEN {literal(mark)}"
        for mark, first in zip(SEPARATORS, since, strict=True)
        if first
    ]
    return f"CASE {' '.join(cases)} ELSE ',' END" if cases else "','"


@convention
def _separators_since(own: list[str | None], everyone: list[list[str | None]]) -> list[str | None] | None:
    """The first of the piece's own days on which each separator counts. Evidence starts with the span of its days."""
    start, end = own[:2]
    if not (start and end):
        return None
    firsts = [min(filter(None, days), default=None) for days in list(zip(*everyone, strict=True))[2:]]
    return [max(first, start) if first and first <= end else None for first in firsts]
