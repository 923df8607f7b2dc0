"""Which of a listing's amenities are worth naming.

The order depends on the names alone. Catalog statistics or the export's order would change a listing's text, and
so void its cached queries and vector, when the listing itself has not changed.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

# What travellers search for, most telling first. All other names, as in other languages, come after these.
_SOUGHT = [
    re.compile(rf"\b({words})s?\b")
    for words in (
        "waterfront|beachfront|ski.in",
        "pool(?! (table|view|towel))",
        "hot tub|jacuzzi|sauna|spa",
        "(beach|lake|resort) access|beach$",
        "view",
        "fireplace|fire pit",
        "wheelchair|step.free|accessible",
        "(pet|dog|cat)s? (are )?(friendly|allowed|welcome)",
        "breakfast",
        "gym|fitness|tennis|golf|kayak|bike|boat|ski|game room|pool table|playground",
        "ev charger",
        "garden|backyard|balcony|patio|terrace",
        "bbq|barbecue|grill",
        "air conditioning|ac",
        "crib|cot|family",
        "parking",
        "kitchen",
        "workspace",
    )
]
# Nobody chooses a place for these, and Inside Airbnb lists dozens of them.
_ROUTINE = re.compile(
    r"alarm|detector|extinguisher|first aid|safety|camera|shampoo|conditioner|soap|shower gel|essentials|hangers"
    r"|hair ?dryer|\biron|hot water|linen|pillows|towels|dishes|basics|cleaning|clothing|drying rack|baking|glasses"
    r"|kettle|toaster|blender|\block(box)?\b|keypad|check-in|stays allowed|dropoff|shades"
)
_DETAIL = re.compile("\\s[-\N{EN DASH}]\\s.*|:.*|\\s*\\(.*")  # As in "Private pool - open all year, heated".
ORDINARY_RANK = len(_SOUGHT)
_LONGEST = 40


def ranked_amenities(amenities: Iterable[str]) -> list[tuple[int, str]]:
    """`(rank, name)` for each amenity worth naming, best first. Amenities of one kind share a rank."""
    return sorted(entry for entry in set(map(_rank_and_name, amenities)) if entry[1])


def sought_kinds(text: str) -> set[int]:
    """The ranks of the sought-after amenities that lower-case text names."""
    prose = re.sub(r"ies\b", "y", text) + " "  # In prose, "beach" at the end means no more than anywhere else.
    return {rank for rank, sought in enumerate(_SOUGHT) if sought.search(prose)}


@lru_cache(maxsize=65_536)
def _rank_and_name(amenity: str) -> tuple[int, str]:
    name = " ".join(_DETAIL.sub("", amenity).lower().split())
    if _ROUTINE.search(name) or len(name) > _LONGEST:
        return ORDINARY_RANK, ""
    return next((rank for rank, sought in enumerate(_SOUGHT) if sought.search(name)), ORDINARY_RANK), name
