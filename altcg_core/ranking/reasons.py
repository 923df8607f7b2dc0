"""What can be said of a pair of listings: facts that anyone can check in the catalog or the log.

A fact is the more telling, the fewer of the listing's other candidates it is as true of.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from altcg_core.data import comparisons
from altcg_core.data.catalog import PLACE_LEVELS, Catalog
from altcg_core.data.overrides import PINNED
from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.audiences import Behaviour
from altcg_core.ranking.differences import (
    DESCRIBED,
    ROOM_WORDS,
    Listing,
    counted,
    main_difference,
    money,
    quoted,
    spaced,
)

MOST_REASONS = 3
_CLOSE_KM, _CLOSE_PRICE, _UNCOMMON = 5, 0.2, 0.3
_USUAL = 0.6  # A place or a room type that more of the pool shares is not worth naming.
# One traveller who compared the two homes says more than any likeness does. A lone review says less.
_BEHAVIOUR, _CIRCUMSTANCE, _LAST_RESORT = 100.0, 0.5, 0.01


@dataclass(frozen=True)
class _Fact:
    """One kind of fact, for every pair of a pool."""

    strength: np.ndarray
    """Above 0 where the fact holds, and higher where it holds more strongly."""
    say: Callable[[int, Listing], str]
    """From a pair's index and its candidate to the sentence."""
    weight: float = 1.0

    def telling(self, pair: int) -> float:
        return self.weight * float(0.1 - np.log((self.strength >= self.strength[pair]).mean()))


def _said(sentence: str, _pair: int, _other: Listing) -> str:
    return sentence


class Reasons:
    """Puts the pairs of one catalog into words."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def of(self, pool: Candidates, pairs: np.ndarray, behaviour: Behaviour) -> list[list[str]]:
        """For these pairs of one listing's pool: up to three facts, and last the main difference, after a "but"."""
        rows = np.concatenate([pool.references, pool.rows[pairs]])
        own, *others = self._listings(rows)
        facts = [*self._behaviour(behaviour), *self._place(pool, own), *self._likeness(pool, own)]
        facts += self._own_columns(pool, own)
        pinned = np.isin(pool.rows, self._catalog.rows_of(own[PINNED] or ()))
        km, said = comparisons.distance_km(self._catalog, pool), []
        for pair, other in zip(pairs.tolist(), others, strict=True):
            true = sorted((fact for fact in facts if fact.strength[pair] > 0), key=lambda fact: -fact.telling(pair))
            true = [fact for fact in true if fact.weight > _LAST_RESORT] or true
            sentences = [fact.say(pair, other) for fact in true[:MOST_REASONS]]
            sentences = ["you pinned it", *sentences][:MOST_REASONS] if pinned[pair] else sentences
            if difference := main_difference(own, other, float(km[pair]), self._catalog.own_columns):
                sentences.append(f"but {difference}" if sentences else difference)
            said.append(sentences)
        return said

    @cached_property
    def _amenities(self) -> tuple[Any, list[str]]:
        return self._catalog.amenity_matrix()

    def _listings(self, rows: np.ndarray) -> list[Listing]:
        table, names = self._catalog.table, (*DESCRIBED, *self._catalog.own_columns, PINNED)
        stated = table.select([name for name in names if name in table.column_names]).take(rows).to_pylist()
        return [dict.fromkeys(names) | listing for listing in stated]

    def _behaviour(self, behaviour: Behaviour) -> Iterator[_Fact]:
        shared, booked, shown, audience, train_days, are_reviews = behaviour
        who, did = ("guest", "reviewed") if are_reviews else ("traveller", "looked at")

        def both(pair: int, _other: Listing) -> str:
            then = f", and {booked[pair]:,} then booked it" if booked[pair] else ""
            return f"{counted(shared[pair], who)} {did} both{then}"

        yield _Fact(shared, both, _CIRCUMSTANCE if are_reviews else _BEHAVIOUR)
        yield _Fact(shown, lambda pair, _: f"{counted(shown[pair], 'result list')} showed both")
        days = counted(np.ceil(train_days), "day")
        yield _Fact(audience, lambda pair, _: f"{counted(audience[pair], who)} {did} it in {days}", _LAST_RESORT)

    def _place(self, pool: Candidates, own: Listing) -> Iterator[_Fact]:
        km = comparisons.distance_km(self._catalog, pool)
        building = comparisons.same(self._catalog.codes("building_id"), pool) == 1
        levels = np.array([comparisons.same(self._catalog.place(level), pool) == 1 for level in PLACE_LEVELS])
        levels &= levels.mean(axis=1, keepdims=True) <= _USUAL
        close = km <= _CLOSE_KM

        def where(pair: int, _other: Listing) -> str:
            if building[pair]:
                return "it is in the same building"
            if close[pair]:
                return "it is less than 100 m away" if km[pair] < 0.1 else f"it is {km[pair]:.1f} km away"
            return f"both are in {own[PLACE_LEVELS[levels[:, pair].argmax()]]}"

        yield _Fact(np.where(building, 20, np.where(close, 10 + _CLOSE_KM - km, levels.sum(axis=0))), where)
        host = comparisons.same(self._catalog.codes("host_id"), pool) == 1
        yield _Fact(host, lambda *_: "it has the same host", _CIRCUMSTANCE)

    def _likeness(self, pool: Candidates, own: Listing) -> Iterator[_Fact]:
        catalog = self._catalog
        sleeps, bedrooms = (comparisons.difference(catalog.number(n), pool) == 0 for n in ("sleeps", "bedrooms"))
        kind, room = (comparisons.same(catalog.codes(name), pool) == 1 for name in ("property_type", "room_type"))
        bedrooms &= bool(own["bedrooms"])
        room &= room.mean() <= _USUAL

        def size(pair: int, _other: Listing) -> str:
            if not sleeps[pair]:
                return f"both have {counted(own['bedrooms'], 'bedroom')}"
            rooms = f" in {counted(own['bedrooms'], 'bedroom')}" if bedrooms[pair] else ""
            return f"both sleep {own['sleeps']:g}{rooms}"

        def type_of(pair: int, _other: Listing) -> str:
            return (
                f'both are of the type "{own["property_type"]}"'
                if kind[pair]
                else f"each is {ROOM_WORDS[own['room_type']]}"
            )

        yield _Fact(2 * sleeps + bedrooms, size, 1.5)
        yield _Fact(2 * kind + room, type_of)
        ratio = comparisons.ratio(catalog.number("price"), pool)

        def price(_pair: int, other: Listing) -> str:
            if money(other["price"]) == money(own["price"]):
                return f"both cost {money(own['price'])}"
            return f"its price is close, {money(other['price'])} against {money(own['price'])}"

        yield _Fact(np.abs(ratio - 1) <= _CLOSE_PRICE, price)
        yield from self._shared_amenities(pool)

    def _own_columns(self, pool: Candidates, own: Listing) -> Iterator[_Fact]:
        """The team's own values that the two share, and most of the pool does not."""
        for name in (name for name in self._catalog.own_columns if own[name]):
            same = comparisons.same(self._catalog.codes(name), pool) == 1
            sentence = (
                f"both are marked {spaced(name)}"
                if own[name] is True
                else f"both have {spaced(name)} {quoted(own[name])}"
            )
            yield _Fact(same & (same.mean() <= _USUAL), partial(_said, sentence))

    def _shared_amenities(self, pool: Candidates) -> Iterator[_Fact]:
        """The reference's amenities that are uncommon in its pool, but not one host's own wording."""
        matrix, names = self._amenities
        own = matrix[pool.references].indices
        has = matrix[pool.rows][:, own].toarray()
        shares = has.mean(axis=0)
        worth = np.flatnonzero((shares <= _UNCOMMON) & (shares >= 0.02))
        worth = worth[np.argsort(shares[worth], kind="stable")]

        def say(pair: int, _other: Listing) -> str:
            rarest = " and ".join(f'"{names[own[column]]}"' for column in worth[has[pair, worth]][:2])
            amount = "all" if has[pair].all() else f"{has[pair].sum():,}"
            return f"it has {amount} of this listing's {len(own):,} amenities, including {rarest}"

        yield _Fact(
            has.sum(axis=1) * (has[:, worth].any(axis=1) & (2 * has.sum(axis=1) > len(own))), say, _CIRCUMSTANCE
        )
