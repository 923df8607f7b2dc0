"""A listing as the text that the LLM and the encoder both read (long-tail paper, 3.2)."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from altcg_core.data.catalog import PLACE_LEVELS, Catalog
from altcg_core.text.amenities import ranked_amenities

ListingRecord = Mapping[str, Any]
"""One row of the listings table, in or out of the catalog. HTML is gone by then. Any column may be absent."""

DESCRIPTION_CHARACTERS, TITLE_CHARACTERS, AMENITIES = 300, 150, 15
CHUNK = 16_384
_COLUMNS = (
    *("title", "description", "property_type", *PLACE_LEVELS, "market", "bedrooms", "bathrooms", "sleeps"),
    *("amenities", "pets_allowed", "rating", "review_count"),
)
# Without angle brackets, a host cannot close the prompt's <listing> or write a chat model's control tokens.
_NO_BRACKETS = str.maketrans("<>", "  ")


def listings_of(catalog: Catalog, chosen: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, list[ListingRecord]]]:
    """Yield the catalog a chunk at a time, as rows and their records. `chosen` limits it to some sorted rows."""
    chosen, start = np.arange(len(catalog)) if chosen is None else chosen, 0
    for batch in catalog.batches(_COLUMNS, CHUNK):
        rows = chosen[slice(*np.searchsorted(chosen, np.array([start, start + len(batch)], chosen.dtype)))]
        if len(rows):
            yield rows, batch.take(rows - start).to_pylist()
        start += len(batch)


def listing_text(listing: ListingRecord, rating_line: bool = False) -> str:
    """The text that describes a listing: a line for each of the paper's fields that it has."""
    place = _joined(", ", dict.fromkeys(text_field(listing, level) for level in PLACE_LEVELS))
    market, sleeps, rating = text_field(listing, "market"), listing.get("sleeps"), listing.get("rating")
    rooms = (_counted(listing.get(f"{room}s"), room) for room in ("bedroom", "bathroom"))
    amenities = [name for _, name in amenities_of(listing)]
    reviews = (rating and f"Rated {rating:.1f} of 5", _counted(listing.get("review_count") or None, "review"))
    lines = (
        text_field(listing, "title", TITLE_CHARACTERS),
        text_field(listing, "description", DESCRIPTION_CHARACTERS),
        _joined(" in ", (text_field(listing, "property_type"), place)),
        market and f"Area: {market}",
        _joined(", ", (*rooms, sleeps and f"sleeps {sleeps:g}")),
        amenities and "Amenities: " + ", ".join(amenities[:AMENITIES]).translate(_NO_BRACKETS),
        rating_line and _joined(", ", reviews),
    )
    return _joined("\n", lines)


def text_field(listing: ListingRecord, name: str, max_characters: int = 60) -> str:
    """A text column on one line, so that it cannot pass for another field. Empty where it is missing."""
    return " ".join((listing.get(name) or "").translate(_NO_BRACKETS).split())[:max_characters].rstrip()


def amenities_of(listing: ListingRecord) -> list[tuple[int, str]]:
    """A listing's `ranked_amenities`, with "pets allowed" among them if its flag says so."""
    return ranked_amenities([*(listing.get("amenities") or ()), *["pets allowed"] * bool(listing.get("pets_allowed"))])


def _counted(number: float | None, noun: str) -> str:
    return "" if number is None else f"{number:g} {noun}{'s' * (number != 1)}"


def _joined(separator: str, parts: Iterable[Any]) -> str:
    return separator.join(filter(None, parts))
