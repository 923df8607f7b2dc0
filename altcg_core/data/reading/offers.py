"""Which of the catalog's unread columns could be a team's own, for `altcg check` and `altcg init` to offer."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from altcg_core.data.reading.columns import name_key, plain_name
from altcg_core.data.reading.database import Connection, connect, explained_errors, first_row, literal
from altcg_core.data.reading.headers import HeaderMatcher
from altcg_core.data.reading.input_tables import open_input
from altcg_core.data.reading.numbers import CURRENCY
from altcg_core.data.reading.raw import Column, RawTable, load_raw
from altcg_core.data.reading.settings import MAX_OWN_COLUMNS, TAKEN_NAMES, InputSettings
from altcg_core.data.reading.values import FALSE, MISSING_VALUE, TRUE

_SAMPLE, _LONGEST_CATEGORY = 50_000, 60
_OUTCOME = r"review|rating|book|revenue|occupan|availab|click|view(s|_count)|conver|cancel(l?ed|s)|sales|ctr|popular"
_NUMBER = rf"(?:{CURRENCY})?\s*[-+\x{{2212}}]?[\d.,]*\d(?:[eE][-+]?\d+)?\s*(?:%|{CURRENCY})?"


def offered_columns(data_dir: Path | None, settings: InputSettings) -> dict[str, str]:
    """The kind that each unread column seems to be of. Ids, dates, free text and constants are left out."""
    with _catalog(data_dir, settings) as (_, raw):
        free = {name_key(header): header for header in raw.unused if name_key(header) not in TAKEN_NAMES}
    headers = {plain_name(header): header for header in free.values() if plain_name(header)}
    headers = dict(list(headers.items())[:MAX_OWN_COLUMNS])
    if not headers:
        return {}
    trial = settings.listings.model_copy(
        update={"extra": dict.fromkeys(headers, "category"), "columns": settings.listings.columns | headers}
    )
    with _catalog(data_dir, settings.model_copy(update={"listings": trial})) as (db, raw):
        db.execute(f"CREATE TABLE sampled AS FROM raw LIMIT {_SAMPLE}")
        return {name: kind for name in headers if (kind := _kind(db, raw.columns[name]))}


def as_settings(offered: dict[str, str]) -> list[str]:
    """The lines of `[input.listings]` that would declare them. Those whose names suggest an outcome are marked so."""
    keys = {name: name if name.isascii() else f'"{name}"' for name in offered}
    outcomes = [name for name in offered if re.search(_OUTCOME, name) and offered[name] == "number"]
    marked = [f"outcomes = {json.dumps(outcomes, ensure_ascii=False)}"] if outcomes else []
    return [*(f'extra.{keys[name]} = "{kind}"' for name, kind in offered.items()), *marked]


@contextmanager
def _catalog(data_dir: Path | None, settings: InputSettings) -> Iterator[tuple[Connection, RawTable]]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        open_input(data_dir, settings, Path(scratch), tables=["listings"]) as tables,
        explained_errors((location := tables.locations["listings"]).label),
        connect(Path(scratch), 1, settings.memory_gb) as db,
    ):
        matcher = HeaderMatcher("listings", tables.layout, settings)
        yield db, load_raw(db, location, matcher, settings.encoding, Path(scratch))


def _kind(db: Connection, column: Column) -> str | None:
    def among(words: tuple[str, ...]) -> str:
        return f"lower(cell) IN ({', '.join(map(literal, words))})"

    cells, distinct, are_flags, are_numbers, is_other = first_row(
        db,
        rf"""SELECT count(*), count(DISTINCT cell), bool_and({among(TRUE + FALSE)}),
            bool_and(regexp_full_match(cell, {literal(_NUMBER)})),
            bool_or(length(cell) > {_LONGEST_CATEGORY} OR regexp_matches(cell, '^([\[{{]|https?:|\d+[-/.]\d+[-/.]\d+)'))
        FROM (SELECT trim({column.sql}::VARCHAR) AS cell FROM sampled) WHERE NOT {among(MISSING_VALUE)}""",
    )
    if distinct < 2 or is_other:
        return None
    if are_flags:
        return "flag"
    if are_numbers and not re.search(r"(^|_)(id|code|zip|zipcode|postcode|index)$|^unnamed|^index", column.name):
        return "number"
    return "category" if distinct <= cells / 2 else None
