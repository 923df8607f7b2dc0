"""The shapes of replies, for the OpenAPI document. Replies are built as plain dictionaries, which is quicker."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Order = Literal["stored", "reranker", "lookalike"]


class Documented(BaseModel):
    """A part of a reply, whose fields' texts go into the API's reference."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class Listing(Documented):
    """A listing. All but its id is given only with `details`."""

    listing_id: str
    title: str | None = None
    property_type: str | None = None
    neighborhood: str | None = None
    city: str | None = None
    bedrooms: float | None = None
    sleeps: float | None = None
    price: float | None = None
    rating: float | None = None
    latitude: float | None = None
    longitude: float | None = None


class Why(Documented):
    """Why an alternative is in the list."""

    sources: dict[str, int]
    """Its rank in each source that found it."""
    reasons: list[str]
    """The strongest first."""
    contributions: dict[str, float]
    """What each topic adds to the stored score."""
    stored_rank: int | None
    """Its place in the stored list, from 1. Null for a look-alike that refills a list."""


class Alternative(Listing):
    """One place of a list."""

    score: float
    """It falls down the list. Scores of different replies do not compare."""
    source: str
    """The source that it is credited to."""
    distance_km: float | None = None
    why: Why | None = None


class Alternatives(Documented):
    """A list, and the publication that it came from."""

    alternatives: list[Alternative]
    system: str
    publication: str
    """The one version that the whole reply comes from."""
    cutoff: str
    order: Order
    """What ordered the list."""
    listing: Listing | None = None
    """With `details`: the listing that was asked about."""
    ignored: list[str] = []
    """Fields of a posted listing that are not columns of `listings`."""


class SearchResults(Documented):
    """The listings that match a search."""

    listings: list[Listing]


class Served(Documented):
    """One system's live publication."""

    publication: str
    cutoff: str
    listings: int
    reranks: bool
    """Whether its final re-ranker beat the stored order on validation."""


class Health(Documented):
    """What is being served, and whether it is up to date."""

    status: Literal["ok", "stale"]
    """`stale`: a new publication or a changed file could not be read. The last good one is in use, if it is whole."""
    default_system: str
    systems: dict[str, Served]


class Refusal(Documented):
    """Why a request got no list."""

    detail: str
