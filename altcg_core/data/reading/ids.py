"""SQL that reads ids, so that one id is one text however each part or table has saved it."""

from dataclasses import dataclass
from typing import Literal

from altcg_core.data.reading.conventions import convention
from altcg_core.data.reading.database import Connection, first_row
from altcg_core.data.reading.placeholders import as_text
from altcg_core.data.reading.raw import Column, RawTable

LARGEST_EXACT = {"FLOAT": 2**24, "DOUBLE": 2**53}
LISTING_COLUMNS = ("listing_id", "reference_id", "candidate_id")
_WHOLE_FLOAT = r"^(-?\d+)\.0+$"
_UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


@dataclass(frozen=True)
class IdSpelling:
    """How the catalog spells its ids, which decides what another table's spellings can mean."""

    has_decimals: bool = False
    """Whether `12.0` is an id of its own, as it is beside `12.1` or `12`. Otherwise it is 12 saved as a float."""
    uuid_case: Literal["lower", "upper"] | None = None
    """The case of the ids, if they are all UUIDs, in which case means nothing."""


def catalog_spelling(db: Connection, raw: RawTable) -> IdSpelling:
    """How the catalog spells its ids. Its own pieces give the evidence, from their `cells`."""
    found = raw.conventions.settle(
        _spelling, "listings", _spelling_evidence(db, raw) if raw.name == "listings" else None
    )
    return IdSpelling(*found or ())


@convention
def _spelling(_own: list[bool] | None, everyone: list[list[bool]]) -> tuple[bool, str | None] | None:
    if not everyone:
        return None
    decimals, lower, upper = zip(*everyone, strict=True)
    found = any(decimals), "lower" if all(lower) else "upper" if all(upper) else None
    return found if any(found) else None


def _spelling_evidence(db: Connection, raw: RawTable) -> list[bool] | None:
    """Whether some ids have decimals, and whether all are UUIDs in lower case, or in upper case."""
    column, snapshot = raw.columns["listing_id"], "snapshot_date" if "snapshot_date" in raw.columns else "NULL"
    ids = f"(SELECT {id_text(column, IdSpelling(has_decimals=True))} AS id, {snapshot} AS day FROM cells)"
    dotted, fractional, lower, upper = first_row(
        db,
        rf"""SELECT bool_or(contains(id, '.')), bool_or(regexp_full_match(id, '-?\d+\.0*[1-9]\d*')),
            bool_and(regexp_full_match(id, '{_UUID}')), bool_and(regexp_full_match(id, '{_UUID.upper()}'))
        FROM {ids}""",
    )
    both = rf"SELECT 1 FROM {ids} GROUP BY day, regexp_replace(id, '{_WHOLE_FLOAT}', '\1') HAVING min(id) <> max(id)"
    has_decimals = bool(fractional or (dotted and first_row(db, both + " LIMIT 1")))
    return None if lower is None else [has_decimals, lower, upper]


def id_text(column: Column, listing_ids: IdSpelling) -> str:
    """SQL over `cells` for the id as text. It stops the read at one that has lost digits."""
    value, spelling = column.sql, listing_ids if column.name in LISTING_COLUMNS else IdSpelling()
    damaged = column.reject(
        "is an id that a spreadsheet or a floating-point column has rounded. Export the ids again as text or integers."
    )

    def from_float(number: str, largest: int) -> str:
        is_exact = f"{number} = trunc({number}) AND abs({number}) < {largest}"
        return f"CASE WHEN {number} IS NULL THEN NULL WHEN {is_exact} THEN {number}::BIGINT::VARCHAR ELSE {damaged} END"

    def from_text(text: str) -> str:
        if spelling.uuid_case:
            return f"{spelling.uuid_case}({text})"
        whole = text if spelling.has_decimals else rf"regexp_replace({text}, '{_WHOLE_FLOAT}', '\1')"
        # Hexadecimal ids such as 12e34 are real; what a spreadsheet writes has a plus or a point.
        return rf"""CASE WHEN NOT (contains({text}, '+') OR contains({text}, '.')) THEN {text}
            WHEN regexp_full_match({text}, '-?\d([.,]\d+)?[eE]\+?\d+') THEN {damaged} ELSE {whole} END"""

    if column.type == "JSON":
        text = f"trim({as_text(column)})"
        nested = column.reject("is not an id. Name a field that holds one plain value.")
        return rf"""CASE WHEN starts_with({value}, '"') THEN {from_text(text)}
            WHEN regexp_full_match({value}, '-?\d+') THEN {value}::VARCHAR
            WHEN try_cast({text} AS DOUBLE) IS NULL AND {value} IS NOT NULL THEN {nested}
            ELSE {from_float(f"try_cast({text} AS DOUBLE)", LARGEST_EXACT["DOUBLE"])} END"""
    if column.type in LARGEST_EXACT:
        return from_float(value, LARGEST_EXACT[column.type])
    if column.type.startswith("DECIMAL"):
        return rf"regexp_replace({value}::VARCHAR, '\.0+$', '')"
    return from_text(f"{value}::VARCHAR") if column.type in ("VARCHAR", "UUID") else f"{value}::VARCHAR"
