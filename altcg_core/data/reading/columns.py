"""The columns that an input file may have, and how its headers are matched to them."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal

Kind = Literal["id", "text", "number", "flag", "time", "date", "list", "vector"]

_CANDIDATES: dict[str, Kind] = {
    "reference_id": "id", "candidate_id": "id", "rank": "number", "score": "number", "snapshot_date": "date"
}  # fmt: skip
COLUMNS: dict[str, dict[str, Kind]] = {
    "listings": {
        "listing_id": "id", "host_id": "id", "latitude": "number", "longitude": "number", "title": "text",
        "description": "text", "property_type": "text", "neighborhood": "text", "city": "text", "region": "text",
        "country": "text", "market": "text", "bedrooms": "number", "bathrooms": "number", "sleeps": "number",
        "price": "number", "amenities": "list", "pets_allowed": "flag", "children_allowed": "flag",
        "free_cancellation": "flag", "cancellation_policy": "text", "rating": "number", "review_count": "number",
        "premier": "flag", "active": "flag", "room_type": "text", "minimum_nights": "number",
        "maximum_nights": "number", "building_id": "id", "listed_at": "time", "snapshot_date": "date",
    },
    "events": {
        "user_id": "id", "listing_id": "id", "timestamp": "time", "event_type": "text", "session_id": "id",
        "check_in": "date", "check_out": "date", "guests": "number",
    },
    "impressions": {
        "list_id": "id", "user_id": "id", "session_id": "id", "timestamp": "time", "reference_id": "id",
        "listing_id": "id", "position": "number",
    },
    "calendar": {
        "listing_id": "id", "date": "date", "available": "flag", "price": "number", "minimum_nights": "number",
        "maximum_nights": "number",
    },
    "production": _CANDIDATES,
    "references": {"listing_id": "id"},
    "overrides": {"reference_id": "id", "candidate_id": "id", "action": "text", "rank": "number"},
}  # fmt: skip
NAMED_COLUMNS: dict[str, dict[str, Kind]] = {
    "candidates": _CANDIDATES,
    "embeddings": {"listing_id": "id", "vector": "vector", "snapshot_date": "date"},
}
OWN_KINDS: dict[str, Kind] = {"number": "number", "category": "text", "flag": "flag"}
"""How each kind of a team's own listing columns is read."""

REQUIRED = {
    "listings": ("listing_id",),
    "events": ("user_id", "listing_id", "timestamp"),
    "impressions": ("list_id", "user_id", "timestamp", "listing_id", "position"),
    "calendar": ("listing_id", "date", "available"),
    "production": ("reference_id", "candidate_id"),
    "references": ("listing_id",),
    "overrides": ("reference_id", "candidate_id", "action"),
    "candidates": ("reference_id", "candidate_id"),
    "embeddings": ("listing_id", "vector"),
}

LOGS = ("events", "impressions")
"""The tables that grow by a row for each thing that happens."""

# Their values identify people, so no message quotes them.
PRIVATE = ("user_id", "session_id")


def name_key(name: str) -> str:
    """A name without case, spaces or punctuation, so that `Listing ID`, `listingId` and `listing_id` are one."""
    return re.sub(r"[\W_]", "", name.casefold()) or name.strip()


def plain_name(name: str) -> str:
    """A column's name as settings and expressions spell it: `star_class` for `Star Class`."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a mistyped name, or nothing."""
    close = get_close_matches(name, list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
