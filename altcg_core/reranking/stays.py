"""The parties and dates that travellers asked each listing for, and how a request's own compare with them."""

from typing import NamedTuple

import numpy as np

from altcg_core.data.events import DAY
from altcg_core.data.schema import EventType
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import spans
from altcg_core.reranking.journeys import Journeys
from altcg_core.runtime.jit import kernel

DAYS_AHEAD = 384
_PARTS = ("party", "nights", "lead")
_DATE_SIGNALS = ("asked_for_those_days", "asked_for_those_weeks", "booked_on_those_nights")
_DAYS, _WEEKS = 3, 14


class Stays(NamedTuple):
    """A summary of each listing's events that name a party or dates. It has no rows if no event does."""

    usual: np.ndarray
    """The mean logarithms of the guests, the nights and the days until the check-in."""
    most_guests: np.ndarray
    check_ins: np.ndarray
    """A bit for each day from the cutoff: whether somebody asked for a stay that starts on it."""
    booked: np.ndarray
    """The same for each night that was booked."""

    @classmethod
    def of(cls, journeys: Journeys, listings: int, cutoff: int) -> "Stays":
        stated = np.flatnonzero(~np.isnan(journeys.stays).all(axis=1))
        if not len(stated):
            return cls.of_nobody()
        rows, stays, size = journeys.rows[stated], journeys.stays[stated], listings
        sums = [np.bincount(rows, np.nan_to_num(np.log1p(part.clip(0))), size) for part in stays.T]
        counts = np.column_stack([np.bincount(rows, ~np.isnan(part), size) for part in stays.T])
        usual = (np.column_stack(sums) / np.where(counts > 0, counts, np.nan)).astype(np.float32)
        most_guests = np.full(size, np.nan, np.float32)
        np.fmax.at(most_guests, rows, stays[:, 0])

        first = np.nan_to_num(stays[:, 2] + (journeys.times[stated] // DAY - cutoff // DAY), nan=DAYS_AHEAD).astype(int)
        nights = np.nan_to_num(stays[:, 1]).astype(int).clip(0, DAYS_AHEAD) * (
            journeys.types[stated] == EventType.BOOKING
        )
        return cls(usual, most_guests, _bits(rows, first, size), _bits(rows.repeat(nights), spans(first, nights), size))

    @classmethod
    def of_nobody(cls) -> "Stays":
        bits = np.empty((0, DAYS_AHEAD // 8), np.uint8)
        return cls(np.empty((0, len(_PARTS)), np.float32), np.empty(0, np.float32), bits, bits)


def stay_signals(known: Stays, asked: np.ndarray, lists: Candidates) -> dict[str, np.ndarray]:
    """How each request's guests, nights and check-in compare with those that each candidate was asked for."""
    if not len(known.usual):
        return {}
    gaps = (known.usual[lists.rows] - np.log1p(asked.clip(0)).repeat(lists.lengths, axis=0)).T
    signals = {f"{part}_gap": gap for part, gap in zip(_PARTS, gaps, strict=True)}
    signals |= {f"{part}_distance": abs(gap) for part, gap in zip(_PARTS, gaps, strict=True)}
    signals["party_was_asked_for"] = (known.most_guests[lists.rows] - lists.each(asked[:, 0]) + 1).clip(0, 1)
    found = np.full((len(_DATE_SIGNALS), len(lists.rows)), np.nan, np.float32)
    _compare_dates(known.check_ins, known.booked, asked, lists.offsets, lists.rows, found)
    return signals | dict(zip(_DATE_SIGNALS, found, strict=True))


def _bits(rows: np.ndarray, days: np.ndarray, listings: int) -> np.ndarray:
    bits, within = np.zeros((listings, DAYS_AHEAD // 8), np.uint8), (days >= 0) & (days < DAYS_AHEAD)
    np.bitwise_or.at(bits, (rows[within], days[within] >> 3), (1 << (days[within] & 7)).astype(np.uint8))
    return bits


@kernel
def _compare_dates(
    check_ins: np.ndarray,
    booked: np.ndarray,
    asked: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    found: np.ndarray,
) -> None:
    for request in range(len(asked)):
        if not (0 <= asked[request, 2] < DAYS_AHEAD and asked[request, 1] >= 0):
            continue
        first = int(asked[request, 2])
        stop = min(first + int(asked[request, 1]), DAYS_AHEAD)
        for pair in range(offsets[request], offsets[request + 1]):
            row, days, weeks, taken = rows[pair], 0, 0, 0
            for day in range(max(first - _WEEKS, 0), min(first + _WEEKS + 1, DAYS_AHEAD)):
                bit = check_ins[row, day >> 3] >> (day & 7) & 1
                days += bit * max(_DAYS + 1 - abs(day - first), 0)
                weeks += bit * (_WEEKS + 1 - abs(day - first))
            for day in range(first, stop):
                taken |= booked[row, day >> 3] >> (day & 7) & 1
            found[0, pair], found[1, pair], found[2, pair] = days, weeks, taken
