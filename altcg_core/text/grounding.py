"""Whether a query claims only what its listing states.

A language model readily gives a home a fireplace, and the query then finds homes that are nothing like it. So each
word of a query must occur in the listing, or be one that claims nothing, and each count must be right.
"""

import re

from altcg_core.text.amenities import sought_kinds
from altcg_core.text.listing import ListingRecord, amenities_of, listing_text
from altcg_core.text.words import normalized, stems

_CLAIM_NOTHING = frozenset(
    stems("""
        a an and are area around at by close featuring for from has have in including is it its located location near
        nearby of offers on or our own the this to with within you your
        accommodation base escape getaway holiday home lodging place property rent rental retreat spot stay vacation
        amazing beautiful best charming comfort comfortable convenient cosy cozy delightful friendly good great ideal
        inviting lovely nice perfect pleasant popular relax relaxation suitable welcoming wonderful
        adults amenities book break business couple enjoy experience explore find friends guests people romantic solo
        traveler traveller trip visit week weekend
    """)
)
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_NUMBER = rf"\b(\d+(?:\.\d+)?|{'|'.join(_NUMBERS)})"
_COUNTS = {
    "bedrooms": re.compile(rf"{_NUMBER} ?(?:bed ?room|bed|bdrm|br|bd)s?\b"),
    "bathrooms": re.compile(rf"{_NUMBER} ?(?:bath ?room|bath|ba)s?\b"),
    "sleeps": re.compile(rf"\b(?:sleeps|for|up to) {_NUMBER}\b|{_NUMBER} (?:guest|people|adult|person)s?\b"),
}
_FOR_SEVERAL, _A_COUPLE = "family group", 2
_DENIED = re.compile(r"\b(?:no|not|without) (?:an? )?\w+")
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, Japanese and Chinese.


class Facts:
    """What one listing states, in its whole description and all of its amenities."""

    def __init__(self, listing: ListingRecord) -> None:
        self._counts = {name: listing.get(name) for name in _COUNTS}
        stated = [listing_text(listing), listing.get("description") or "", *(name for _, name in amenities_of(listing))]
        stated += [_FOR_SEVERAL] * ((listing.get("sleeps") or 0) > _A_COUPLE)
        phrases = [_DENIED.sub("", normalized(part)) for text in stated for part in re.split(r"[\n,;]", text)]
        self._words, self._kinds = _CLAIM_NOTHING.union(*map(stems, phrases)), set().union(*map(sought_kinds, phrases))

    def support(self, query: str) -> bool:
        """Whether the listing has all that a query names. Words of a script without spaces cannot be checked."""
        rest = normalized(query)
        for name, pattern in _COUNTS.items():
            if not all(self._has(name, found[found.lastindex or 0]) for found in pattern.finditer(rest)):
                return False
            rest = pattern.sub("", rest)
        unknown = [word for word in stems(rest) if word not in self._words and not _UNSPACED_SCRIPT.match(word)]
        # A listing with hot drinks and a bath tub has both words of "hot tub".
        return not unknown and sought_kinds(rest) <= self._kinds

    def _has(self, name: str, number: str) -> bool:
        stated, claimed = self._counts[name], _NUMBERS.index(number) if number in _NUMBERS else float(number)
        return claimed <= (stated or _A_COUPLE) if name == "sleeps" else claimed == stated
