"""Queries that need no model: each joins the listing's place with one of its attributes."""

from collections.abc import Iterator
from itertools import product

from altcg_core.text.amenities import ORDINARY
from altcg_core.text.listing import Listing, amenities_of, field

# For listings that say too little. There are more pairs of these than a listing can have queries.
_PLAIN_ADJECTIVES = ("", "comfortable", "well located", "quiet", "popular", "welcoming", "convenient", "relaxing")
_PLAIN_NOUNS = ("rental", "accommodation", "holiday stay", "lodging")


def metadata_queries(listing: Listing) -> Iterator[str]:
    """The most telling first. They are in lower case, and alike for alike listings, so that few need encoding."""
    for parts in _parts(listing):
        yield " ".join(filter(None, parts)).lower()


def _parts(listing: Listing) -> Iterator[tuple[str, ...]]:
    levels = ("neighborhood", "city", "market", "region", "country")
    places = [place for place in dict.fromkeys(field(listing, level) for level in levels) if place] or [""]
    place, kind = places[0], field(listing, "property_type")
    noun, bedrooms, bathrooms, sleeps = kind or "rental", *map(listing.get, ("bedrooms", "bathrooms", "sleeps"))
    size = "" if bedrooms is None else f"{bedrooms:g} bedroom" if bedrooms else "studio"

    yield place, size, noun
    if sleeps:
        yield place, noun, f"sleeps {sleeps:g}"
    if bathrooms:
        yield place, size, f"{bathrooms:g} bathroom", noun
    if len(places) > 1:
        yield places[1], size, noun
    for amenity in _varied(listing):
        yield place, noun, "with", amenity
    for adjective, plain in product(_PLAIN_ADJECTIVES, _PLAIN_NOUNS):
        yield place, adjective, kind, plain


def _varied(listing: Listing) -> list[str]:
    """One amenity of each sought-after kind, so that five sorts of view do not take five queries; then the others."""
    amenities = amenities_of(listing)
    first_of_kind = {rank: name for rank, name in reversed(amenities) if rank < ORDINARY}
    return list(dict.fromkeys([*reversed(first_of_kind.values()), *(name for _, name in amenities)]))
