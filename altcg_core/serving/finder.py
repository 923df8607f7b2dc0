"""Finding published listings by words."""

import re
import unicodedata
from collections import defaultdict
from functools import cache, lru_cache
from weakref import ref

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from altcg_core.data.catalog import PLACE_LEVELS
from altcg_core.publishing.publication import Publication
from altcg_core.serving.excerpt import codes_by_text

_DISTINCT, _REPEATED = ("title", "listing_id"), ("property_type", *PLACE_LEVELS)
_LATIN = (*range(0xC0, 0x250), *range(0x1E00, 0x1F00))


def matching_rows(published: Publication, text: str) -> np.ndarray:
    """The rows that hold every word, whatever its case and accents. An exact id comes first."""
    return _matching_rows(ref(published), text.strip())


@lru_cache(maxsize=8)  # For the next page. It must not keep a publication open.
def _matching_rows(reference: "ref[Publication]", text: str) -> np.ndarray:
    published = reference()
    assert published
    catalog, table = published.catalog, published.catalog.table.select(_DISTINCT)
    rows = np.arange(len(table), dtype=np.int32)
    if not text:  # From across the catalog, whose first rows are all in one corner of the map.
        return np.random.default_rng(0).permutation(rows)
    for word in sorted(text.split(), key=len, reverse=True):
        holds = np.logical_or.reduce([_holds(column, word) for column in table.columns])
        for name in _REPEATED:  # Each value is searched once. The last is the missing one, whose code is -1.
            values = pa.array([*codes_by_text(catalog, name), None], pa.string())
            holds |= _holds(values, word)[catalog.codes(name)[rows]]
        table, rows = table.filter(holds), rows[holds]
    exact = published.ids.row_of(text)
    return rows if exact < 0 else np.append(exact, rows[rows != exact])


def _holds(texts: pa.Array | pa.ChunkedArray, word: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(texts, _pattern(word), ignore_case=True).fill_null(False), bool)


def _pattern(word: str) -> str:
    letters = (_bare(letter) for letter in unicodedata.normalize("NFC", word.strip(",") or word))
    return "".join(f"[{own}{_accented()[own]}]" if own in _accented() else f"\\x{{{ord(own):x}}}" for own in letters)


def _bare(letter: str) -> str:
    base = unicodedata.normalize("NFD", letter)[0]
    return base.lower() if base.isascii() else letter


@cache
def _accented() -> dict[str, str]:
    """The accented forms of each plain letter."""
    forms: dict[str, str] = defaultdict(str)
    for letter in map(chr, _LATIN):
        if re.fullmatch("[a-z]", base := _bare(letter)):
            forms[base] += letter
    return dict(forms)
