"""Reading a posted listing as the pipeline would read it in a file.

The reader takes 60 ms for one row. Most posted values can mean only one thing, and those do not wait for it.
"""

import json
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from altcg_core.data.reading import InputSettings, read_input
from altcg_core.data.reading.columns import COLUMNS
from altcg_core.data.reading.numbers import DEFAULT_RANGE, RANGES
from altcg_core.data.reading.placeholders import could_be_placeholder
from altcg_core.data.reading.settings import ListingsSettings
from altcg_core.data.reading.values import BLANKS, FALSE, MISSING_VALUE, ROOM_TYPE_PATTERNS, TRUE
from altcg_core.data.schema import LISTINGS, own_fields
from altcg_core.errors import AltcgError

_READING_HABITS = {"date_order", "decimal_mark", "rating_scale", "amenity_separator"}
_UNUSED = ("description", "snapshot_date", "listed_at")
SCHEMA = pa.schema(field for field in LISTINGS if field.name not in _UNUSED)
_FLAGS = dict.fromkeys(TRUE, True) | dict.fromkeys(FALSE, False)


class _NotPlainError(Exception):
    """A value that the reader has to judge."""


def read_listing(listing: BaseModel, settings: InputSettings, own: Mapping[str, str] = {}) -> pa.Table:
    """One row in the stored schema, with these own columns. A bad value gets the message that it would in a file."""
    cells = listing.model_dump(include={*COLUMNS["listings"], *own}, exclude_none=True)
    cells, own_listings = {"listing_id": "new listing"} | cells, ListingsSettings(extra=own)
    settings = settings.model_copy(update={"listings": own_listings})
    try:
        return plain_row(cells, settings)
    except _NotPlainError:
        return row_by_reader(cells, settings)


def row_by_reader(cells: dict[str, Any], settings: InputSettings) -> pa.Table:
    habits = InputSettings(layout="altcg", listings=settings.listings, **settings.model_dump(include=_READING_HABITS))
    with tempfile.TemporaryDirectory() as scratch:
        file, out = Path(scratch) / "listings.jsonl", Path(scratch) / "read"
        file.write_text(json.dumps(dict.fromkeys(settings.listings.extra) | cells), "utf-8")
        out.mkdir()
        try:
            read_input(file.parent, habits, out, threads=1)
        except AltcgError as error:
            raise AltcgError(str(error).replace(str(file), "The listing")) from None
        return pq.read_table(out / "listings.parquet").drop_columns(list(_UNUSED))


def plain_row(cells: dict[str, Any], settings: InputSettings) -> pa.Table:
    """What `row_by_reader` gives, for cells that are all plain."""
    row = {name: _plain(name, value, settings) for name, value in cells.items() if name != "description"}
    place, scale = (row.get("latitude"), row.get("longitude")), settings.rating_scale or 5
    if "rating" in row:
        _require(0 < row["rating"] <= scale)
        row["rating"] = row["rating"] * 5 / scale
    _require(place.count(None) != 1 and place != (0, 0) and row.get("maximum_nights") != 0)
    own = own_fields(settings.listings.extra)
    return pa.Table.from_struct_array(pa.array([row], pa.struct([*SCHEMA, *own])))


def _plain(name: str, value: Any, settings: InputSettings) -> Any:
    match settings.columns_of("listings").get(name), value:
        case "flag", bool():
            return value
        case "flag", str() if value.lower() in _FLAGS:
            return _FLAGS[value.lower()]
        case "number", float() | int():
            low, high = RANGES.get(name, DEFAULT_RANGE)
            _require(low <= value <= high)
            return value
        case "number", str() if re.fullmatch(r"[$€£]?" * (name == "price") + r"[0-9]{1,9}(\.[0-9]{1,2})?", value):
            return _plain(name, float(value.lstrip("$€£")), settings)
        case "id", str() | int():
            _require(not re.search(r"[.+]", text := _text(str(value))) and text.lower().rstrip("s")[-5:] != "total")
            return text
        case "text", str() if name == "room_type":
            words = re.sub("[^a-z]+", " ", _text(value).lower())
            return next((kind for kind, pattern in ROOM_TYPE_PATTERNS.items() if re.search(pattern, words)), None)
        case "text", str():
            return _text(value)
        case "list", list():
            return list(dict.fromkeys(map(_text, value)))
        case "list", str() if settings.amenity_separator in (None, "|") and not re.search(r"[][{};,]", value):
            return _plain(name, value.split("|"), settings)
        case "time" | "date", str() if re.fullmatch(r"20\d\d-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?Z?)?", value, re.A):
            with suppress(ValueError):
                return datetime.fromisoformat(value)
    raise _NotPlainError


def _text(text: str) -> str:
    is_tidy = text.isprintable() and text == text.strip(BLANKS)
    _require(is_tidy and text.lower() not in MISSING_VALUE and not could_be_placeholder(text))
    return text


def _require(is_plain: bool) -> None:
    if not is_plain:
        raise _NotPlainError
