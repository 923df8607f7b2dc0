"""The tables as they are stored once read. Times are UTC, and a missing value is null."""

from collections.abc import Mapping
from enum import IntEnum

import pyarrow as pa

from altcg_core.data.derived_columns import DERIVED_COLUMNS


class EventType(IntEnum):
    """The funnel, in order."""

    VIEW = 0
    CLICK = 1
    AVAILABILITY_CHECK = 2
    PAYMENT = 3
    BOOKING = 4
    CANCELLATION = 5


TIME = pa.timestamp("us")
ROOM_TYPES = ("entire", "private", "shared")
"""The values of `room_type`: whether a guest has the whole home, a room of their own, or a bed in a shared room."""

# One row per listing and snapshot. `rating` is out of 5. `snapshot_date` is null throughout an undated catalog.
LISTINGS = pa.schema(
    {
        "listing_id": pa.string(),
        "host_id": pa.string(),
        "latitude": pa.float64(),
        "longitude": pa.float64(),
        "title": pa.string(),
        "description": pa.string(),
        "property_type": pa.string(),
        "neighborhood": pa.string(),
        "city": pa.string(),
        "region": pa.string(),
        "country": pa.string(),
        "market": pa.string(),
        "bedrooms": pa.float32(),
        "bathrooms": pa.float32(),
        "sleeps": pa.float32(),
        "price": pa.float32(),
        "amenities": pa.list_(pa.string()),
        "pets_allowed": pa.bool_(),
        "children_allowed": pa.bool_(),
        "free_cancellation": pa.bool_(),
        "cancellation_policy": pa.string(),
        "rating": pa.float32(),
        "review_count": pa.float32(),
        "premier": pa.bool_(),
        "active": pa.bool_(),
        "room_type": pa.string(),
        "minimum_nights": pa.float32(),
        "maximum_nights": pa.float32(),
        "building_id": pa.string(),
        "listed_at": TIME,
        "snapshot_date": pa.date32(),
    }
)

# These record what travellers did, so a later snapshot's values would leak the future.
OUTCOME_COLUMNS = ("rating", "review_count", "premier", "active")

# Sorted by user_id, session, timestamp, listing_id and event_type. `session` rises, and never spans users.
EVENTS = pa.schema(
    {
        "user_id": pa.string(),
        "session": pa.int64(),
        "listing_id": pa.string(),
        "timestamp": TIME,
        "event_type": pa.int8(),
        "check_in": pa.date32(),
        "check_out": pa.date32(),
        "guests": pa.float32(),
    }
)

# Sorted by user_id, list_id, position and listing_id.
IMPRESSIONS = pa.schema(
    {
        "list_id": pa.string(),
        "user_id": pa.string(),
        "session_id": pa.string(),
        "timestamp": TIME,
        "reference_id": pa.string(),
        "listing_id": pa.string(),
        "position": pa.int32(),
    }
)

# Sorted by listing_id and date. The price is that night's, and the limits hold for a stay that starts on it.
CALENDAR = pa.schema(
    {
        "listing_id": pa.string(),
        "date": pa.date32(),
        "available": pa.bool_(),
        "price": pa.float32(),
        "minimum_nights": pa.float32(),
        "maximum_nights": pa.float32(),
    }
)

_PAIR = {"reference_id": pa.string(), "candidate_id": pa.string()}
CANDIDATES = pa.schema(_PAIR | {"rank": pa.float64(), "score": pa.float64(), "snapshot_date": pa.date32()})
OVERRIDES = pa.schema(_PAIR | {"action": pa.string(), "rank": pa.float64()})
EMBEDDINGS = pa.schema({"listing_id": pa.string(), "vector": pa.list_(pa.float32()), "snapshot_date": pa.date32()})

MARKETPLACE_TABLES = {"listings": LISTINGS, "events": EVENTS, "impressions": IMPRESSIONS, "calendar": CALENDAR}
TABLES = MARKETPLACE_TABLES | {
    "production": CANDIDATES,
    "references": pa.schema({"listing_id": pa.string()}),
    "overrides": OVERRIDES,
}
NAMED_TABLES = {"candidates": CANDIDATES, "embeddings": EMBEDDINGS}
"""A team may bring any number of these. One is called `candidates.NAME` or `embeddings.NAME`."""

OWN_TYPES = {"number": pa.float64(), "category": pa.string(), "flag": pa.bool_()}
"""How each kind of a team's own listing columns is stored."""


def kind_of(table: str) -> str:
    """`candidates` for `candidates.NAME`, and likewise. Any other table is a kind of its own."""
    return table.partition(".")[0]


def schema_of(table: str) -> pa.Schema:
    return (TABLES | NAMED_TABLES)[kind_of(table)]


def own_fields(kinds: Mapping[str, str]) -> list[pa.Field]:
    """The stored fields of a team's own columns. `own_columns` is the inverse."""
    return [pa.field(name, OWN_TYPES[kind]) for name, kind in kinds.items()]


def own_columns(schema: pa.Schema) -> dict[str, str]:
    """The kind of each of a team's own columns in stored listings: number, category or flag."""
    kinds, known = {type_: kind for kind, type_ in OWN_TYPES.items()}, {*LISTINGS.names, *DERIVED_COLUMNS}
    return {field.name: kinds[field.type] for field in schema if field.name not in known}
