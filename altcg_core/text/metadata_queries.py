"""Queries that need no model: each joins the listing's place with one of its attributes."""

from collections.abc import Iterator
from itertools import product

from altcg_core.text.amenities import ORDINARY_RANK
from altcg_core.text.listing import ListingRecord, amenities_of, text_field

# For listings that say too little. There are more pairs of these than a listing can have queries.
_PLAIN_ADJECTIVES = ("", "comfortable", "well located", "quiet", "popular", "welcoming", "convenient", "relaxing")
_PLAIN_NOUNS = ("rental", "accommodation", "holiday stay", "lodging")
_LOCAL_AMENITIES = 2


def metadata_queries(listing: ListingRecord) -> Iterator[str]:
    """Yield search queries made from a listing's attributes, best first, in lower case. Some may repeat."""
    for parts in _parts(listing):
        yield " ".join(filter(None, parts)).lower()


def _parts(listing: ListingRecord) -> Iterator[tuple[str, ...]]:
    """Most details go with the town. With the neighborhood, they would be nearly unique and each cost an encoding."""
    town = next(filter(None, (text_field(listing, level) for level in ("city", "market", "region", "country"))), "")
    place, kind = text_field(listing, "neighborhood") or town, text_field(listing, "property_type")
    town, noun = town or place, kind or "rental"
    bedrooms, bathrooms, sleeps = map(listing.get, ("bedrooms", "bathrooms", "sleeps"))
    size = "" if bedrooms is None else f"{bedrooms:g} bedroom" if bedrooms else "studio"

    yield place, size, noun
    yield place, noun
    if size:
        yield place, size, "rental"
        yield town, size, noun
    if sleeps:
        yield town, noun, f"sleeps {sleeps:g}"
    if bathrooms:
        yield town, size, f"{bathrooms:g} bathroom rental"
    for rank, amenity in enumerate(_varied(listing)):
        if rank < _LOCAL_AMENITIES:
            yield place, "rental with", amenity
        yield town, noun, "with", amenity
    for adjective, plain in product(_PLAIN_ADJECTIVES, _PLAIN_NOUNS):
        yield place, adjective, kind, plain


def _varied(listing: ListingRecord) -> list[str]:
    """One amenity of each sought-after kind, so that five sorts of view do not take five queries; then the others."""
    amenities = amenities_of(listing)
    first_of_kind = {rank: name for rank, name in reversed(amenities) if rank < ORDINARY_RANK}
    return list(dict.fromkeys([*reversed(first_of_kind.values()), *(name for _, name in amenities)]))
