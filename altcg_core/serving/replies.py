"""The shapes of replies, for the OpenAPI document. Replies are built as plain dictionaries, which is quicker."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Order = Literal["stored", "reranker", "lookalike"]


class Documented(BaseModel):
    """A part of a reply, whose fields' texts go into the API's reference."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class Listing(Documented):
    """A listing. All but its id is given only with `details`, and so are the team's own columns."""

    model_config = ConfigDict(extra="allow")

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

    reasons: list[str]
    """Facts about the pair, the most telling first. A last one that starts with "but" is the main difference."""
    sources: dict[str, int]
    """The source that it is credited to, and its rank among that source's listings of the stored list."""
    stored_rank: int | None
    """Its place in the stored list, from 1. Null for a listing from outside that list."""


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
    list_id: str
    """New for each list that is served. The served log has it too."""
    system: str
    publication: str
    """The one version that the whole reply comes from."""
    cutoff: str
    order: Order
    """What ordered the list."""
    notes: dict[str, str] = {}
    """What could not be taken into account: `unknown_user`, `unknown_viewed`, `not_personalised`, `no_calendar` or
    `beyond_calendar`. `empty` says why a new listing has no alternatives."""
    test: str | None = None
    """The A/B test that the traveller is in."""
    arm: str | None = None
    reference_id: str | None = None
    """For a session, the listing that was seen last. In a batch, the listing that the list is for."""
    listing: Listing | None = None
    """With `details`: the listing that was asked about."""
    ignored: list[str] = []
    """Fields of a posted listing that are not columns of `listings`."""


class ManyAlternatives(Documented):
    """The lists of a batch."""

    lists: list[Alternatives]
    """In the order of the references."""
    unknown: list[str]
    """The references that are not published."""


class SearchResults(Documented):
    """The listings that match a search."""

    listings: list[Listing]
    total: int
    """All that match, on this page or not."""


class Served(Documented):
    """One system's live publication."""

    publication: str
    cutoff: str
    listings: int
    reranks: bool
    """Whether its final re-ranker beat the stored order on validation."""


class Health(Documented):
    """What is being served, and whether it is up to date."""

    status: Literal["ok", "stale", "waiting"]
    """`stale`: there is a problem, and the last good state is in use. `waiting`: there are no lists to serve."""
    problems: dict[str, str]
    """The cause of each."""
    test: str | None
    """The A/B test of today."""
    default_system: str
    systems: dict[str, Served]


class Probe(Documented):
    """The answer to a liveness or readiness probe."""

    status: Literal["ok", "not ready"]
    detail: str | None = None


class Refusal(Documented):
    """Why a request got no list."""

    detail: str
