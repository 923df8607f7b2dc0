"""From an LLM's reply to the queries that can be used (long-tail paper, 3.2)."""

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

from altcg_core.text.listing import Listing, field

SHORTEST, LONGEST = 10, 200
NEAR_DUPLICATE = 0.8
"""The Jaccard similarity of two queries' words, from which the second is dropped."""
FAULTS = ("length", "price", "refusal", "remark", "no_place", "duplicate")

_REASONING = re.compile(r"<think>.*?(</think>|\Z)", re.DOTALL)
# "2. cabin" and "2) cabin" are numbered; "2 bedroom cabin", "2-bed flat" and "2.5 bath villa" are not.
_ENUMERATION = re.compile(r"^(?:[-*•·+#>\s]+|(?:query|search|q)?\s*\(?\d{1,2}(?:[.):](?!\d)|\s-\s))+", re.IGNORECASE)
_WRAPPING = " \t\"'`*_[],.“”«»"
_CURRENCY = r"usd|eur|gbp|aud|cad|nzd|brl|chf|dollars?|euros?|pounds|bucks"
_PRICE = re.compile(
    rf"[$€£¥₹]|\d\s*({_CURRENCY})\b|\b({_CURRENCY})\s*\d|\d\s*(/|per |a )\s*(night|week|month|person)", re.IGNORECASE
)
_REFUSAL = re.compile(
    r"\b(as an ai|language model|i (can ?not|can.t|won.t|am unable|apologi[sz]e|do not|don.t)"
    r"|i(.m| am) (sorry|unable|not able|afraid))\b|^(sorry|unfortunately)\b",
    re.IGNORECASE,
)
_REMARK = re.compile(
    r"^(here (are|is)|here.s|sure|certainly|note|let me know|i hope)\b|\b(quer(y|ies)|searches)\b|:$|[<>]|://",
    re.IGNORECASE,
)
_FILLERS = frozenset(("a", "an", "and", "at", "for", "in", "of", "on", "the", "to", "with"))
_NAME_PARTS = re.compile(r"\s-\s|[/,()]")
_OFFICIAL = re.compile(r"\b(city of|shire|city council|council|county|municipality|district|borough)\b")


class Reply(NamedTuple):
    text: str
    cut_off: bool
    """The server stopped it at the token limit, so its last line is a fragment."""


def usable_queries(reply: Reply, listing: Listing, count: int, tally: Counter[str]) -> list[str]:
    """At most `count`, in the model's order. `tally` counts what was dropped, and why."""
    lines = _REASONING.sub("", reply.text).split("\n")
    tally["cut_off_replies"] += reply.cut_off
    tally["empty_replies"] += not reply.text.strip()
    places = _place_names(listing)
    kept: dict[frozenset[str], str] = {}
    for line in lines[:-1] if reply.cut_off else lines:
        query = " ".join(_ENUMERATION.sub("", line.strip(_WRAPPING)).replace("**", "").strip(_WRAPPING).split())
        if not query or len(kept) == count:
            continue
        folded = _folded(query)
        words = frozenset(word.removesuffix("s") for word in folded.split() if word not in _FILLERS)
        fault = _fault(query, folded, places)
        if not fault and any(len(words & other) >= NEAR_DUPLICATE * len(words | other) for other in kept):
            fault = "duplicate"
        if fault:
            tally[f"dropped_{fault}"] += 1
        else:
            kept[words] = query
    return list(kept.values())


def _fault(query: str, folded: str, places: list[str]) -> str | None:
    if not SHORTEST <= len(query) <= LONGEST:
        return "length"
    for fault, pattern in (("price", _PRICE), ("refusal", _REFUSAL), ("remark", _REMARK)):
        if pattern.search(query):
            return fault
    # Names in other scripts may be written without spaces around them.
    if places and not any(f" {name} " in f" {folded} " if name.isascii() else name in folded for name in places):
        return "no_place"
    return None


def _place_names(listing: Listing) -> list[str]:
    """As travellers write them: "Byron" for "BYRON SHIRE COUNCIL", and either half of "Buddina - Minyama"."""
    given = [field(listing, level) for level in ("neighborhood", "city", "market", "region")]
    parts = _NAME_PARTS.split(",".join(given) if any(given) else field(listing, "country"))
    names = [_folded(part) for part in parts]
    return [name for name in (*names, *(_OFFICIAL.sub("", name).strip() for name in names)) if name]


def _folded(text: str) -> str:
    """Words without case, accents or punctuation."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    return " ".join(re.findall(r"\w+", plain))
