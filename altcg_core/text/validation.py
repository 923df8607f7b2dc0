"""From an LLM's reply to the queries that can be used (long-tail paper, 3.2)."""

import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from pydantic_core import from_json

from altcg_core.text.grounding import Facts
from altcg_core.text.listing import ListingRecord, text_field
from altcg_core.text.words import normalized, stems

SHORTEST, LONGEST = 10, 200
NEAR_DUPLICATE = 0.8
"""The Jaccard similarity of two queries' words, from which the second is dropped."""
DROP_REASONS = ("length", "price", "refusal", "remark", "no_place", "ungrounded", "duplicate")

_TAG = "(?:think|thinking|thought|reasoning)"
# Many chat templates put the opening tag in the prompt, so a reply may hold only the closing one.
_REASONING = re.compile(rf"\A.*[<\[]/{_TAG}[>\]]|[<\[]{_TAG}[>\]].*", re.DOTALL | re.IGNORECASE)
_END_OF_REASONING = re.compile(rf"[<\[]/{_TAG}[>\]]", re.IGNORECASE)
# How a model talks to itself, and a line of several sentences. No search reads so.
_DELIBERATION = re.compile(
    r"^\W*(ok(ay)?|alright|hmm+|wait|so|now|first|next|then|also|but|maybe)\b ?[,.!]|\blet(.s| me(?! know))\b"
    r"|\b(i|we)( (need|should|must|have to|will|can|could|think)|.ll)\b"
    r"|\bthe (user|listing|prompt|instructions?|task)\b|\b(thinking|reasoning|analy[sz](is|e))\b|\w{4}[.?!] \w.*[.?!]$",
    re.IGNORECASE,
)
_ARRAY = re.compile(r'\s*(```\w*\s*)?(\{\s*"\w+"\s*:\s*)?(?=\[\s*")')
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


class Completion(NamedTuple):
    """An LLM's reply to one prompt."""

    text: str
    cut_off: bool
    """The server stopped it at the token limit, so its last line is a fragment."""


def usable_queries(reply: Completion, listing: ListingRecord, count: int, counts: Counter[str]) -> list[str]:
    """The first `count` valid queries in a reply, without their numbering.

    A line is dropped for one of `DROP_REASONS`, and `counts` is raised for each.
    """
    lines = _answer_lines(reply)
    counts["cut_off_replies"] += reply.cut_off
    counts["empty_replies"] += not reply.text.strip()
    places, facts = place_names(listing), Facts(listing)
    kept: dict[frozenset[str], str] = {}
    for line in lines:
        query = " ".join(_ENUMERATION.sub("", line.strip(_WRAPPING)).replace("**", "").strip(_WRAPPING).split())
        if not query or len(kept) == count:
            continue
        plain = normalized(query)
        words = frozenset(stems(plain)) - _FILLERS
        reason = _drop_reason(query, plain, places, facts)
        if not reason and any(len(words & other) >= NEAR_DUPLICATE * len(words | other) for other in kept):
            reason = "duplicate"
        if reason:
            counts[f"dropped_{reason}"] += 1
        else:
            kept[words] = query
    return list(kept.values())


def _answer_lines(reply: Completion) -> list[str]:
    """The items of a reply's JSON array or else its whole lines, without a thinking model's reasoning."""
    answer = _REASONING.sub("", reply.text)
    if array := _ARRAY.match(answer):
        with suppress(ValueError):
            return [item for item in from_json(answer[array.end() :], allow_partial=True) if isinstance(item, str)]
    lines = answer.split("\n")
    if not reply.cut_off:
        return lines
    # Reasoning that is cut off before its closing tag has no tag at all, and may hold drafts that look like queries.
    is_prose = any(len(line) > LONGEST or _DELIBERATION.search(line.strip()) for line in lines)
    return [] if is_prose and not _END_OF_REASONING.search(reply.text) else lines[:-1]


def _drop_reason(query: str, plain: str, places: list[str], facts: Facts) -> str | None:
    if not SHORTEST <= len(query) <= LONGEST:
        return "length"
    for reason, pattern in (("price", _PRICE), ("refusal", _REFUSAL), ("remark", _REMARK)):
        if pattern.search(query):
            return reason
    # Names in other scripts may be written without spaces around them.
    if places and not any(f" {name} " in f" {plain} " if name.isascii() else name in plain for name in places):
        return "no_place"
    return None if facts.support(query) else "ungrounded"


def place_names(listing: ListingRecord) -> list[str]:
    """As travellers write them: "Byron" for "BYRON SHIRE COUNCIL", and either half of "Buddina - Minyama"."""
    given = [text_field(listing, level) for level in ("neighborhood", "city", "market", "region")]
    parts = _NAME_PARTS.split(",".join(given) if any(given) else text_field(listing, "country"))
    names = [normalized(part) for part in parts]
    return [name for name in (*names, *(_OFFICIAL.sub("", name).strip() for name in names)) if name]
