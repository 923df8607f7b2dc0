"""What travellers do in a session: see lists, open homes, check dates, pay, book and sometimes cancel."""

import math
from typing import NamedTuple

import numpy as np

from altcg_core.data.schema import EventType
from altcg_core.data.simulator.homes import DAY
from altcg_core.data.simulator.travellers import MAX_LEAD_DAYS, MAX_NIGHTS
from altcg_core.runtime.jit import kernel

LIST_LENGTH = 8
MAP_PINS = 3
ATTENTION = np.arange(1, LIST_LENGTH + 1) ** -0.8  # The chance that each position of a list is noticed.
FREE, BOOKED, REVIEWED = 0, 1, 2  # A night's state. The last night of a stay that got a review is REVIEWED.

EVENT = np.dtype([("time", "i8"), ("session", "i4"), ("home", "i4"), ("type", "i1")], align=True)
IMPRESSION = np.dtype(
    [("time", "i8"), ("session", "i4"), ("home", "i4"), ("reference", "i4"), ("position", "i4")], align=True
)


class Site(NamedTuple):
    """The marketplace. A home holds tickets in proportion to its exposure, so one draw picks a home in any area."""

    homes: np.ndarray
    tickets: np.ndarray
    areas: np.ndarray  # The range of tickets by [neighbourhood, (itself, its town, its market), (first, stop)].
    nights: np.ndarray  # By [home, day]. Filled in as travellers book.
    closing_time: int


def open_site(homes: np.ndarray, days: int) -> Site:
    """Prepare these homes for browsing over this many days."""
    counts = np.ceil(homes["exposure"] * 8).astype(np.int64)
    first_ticket = np.concatenate([[0], np.cumsum(counts)])
    members = np.searchsorted(homes["neighborhood"], np.arange(homes["neighborhood"][-1] + 1))
    areas = [
        [first_ticket[np.searchsorted(homes[level], homes[level][members], side)] for side in ("left", "right")]
        for level in ("neighborhood", "town", "market")
    ]
    return Site(
        homes,
        tickets=np.repeat(np.arange(len(homes), dtype=np.int32), counts),
        areas=np.ascontiguousarray(np.transpose(areas, (2, 0, 1))),
        nights=np.zeros((len(homes), days + MAX_LEAD_DAYS + MAX_NIGHTS), np.int8),
        closing_time=days * DAY,
    )


def browse(rng: np.random.Generator, site: Site, sessions: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The events and impressions of these sessions, up to `limit` events. `session` is a row of `sessions`."""
    steps = np.minimum(rng.geometric(0.25, len(sessions)), 40)
    # A step opens at most a whole list and checks each home's dates. A session ends in at most three more events.
    events = np.empty(min(limit, 2 * LIST_LENGTH * steps.sum() + 3 * len(sessions)), EVENT)
    impressions = np.empty(LIST_LENGTH * steps[sessions["logged"]].sum(), IMPRESSION)
    event_count, impression_count = _browse(rng.integers(2**32), site, sessions, steps, events, impressions)
    return events[:event_count], impressions[:impression_count]


@kernel
def _random() -> float:
    return np.random.random()  # noqa: NPY002 (Numba's own per-thread generator, which `_browse` seeds)


@kernel(inline="always")
def _liking(traveller: np.void, home: np.void) -> float:
    """The chance that a traveller who notices this home opens it."""
    overspend = home["relative_price"] - traveller["budget"]
    utility = (
        0.3 * home["quality"]
        - (2.5 * overspend if overspend > 0 else -1.0 * overspend)
        - 0.15 * max(home["sleeps"] - traveller["guests"] - 2, 0)
        + 1.0 * (home["style"] == traveller["style"])
        + 0.7 * (home["property_type"] == traveller["property_type"])
        + 1.5 * (home["amenities"] >> traveller["must_have"] & 1)
        + 0.7 * (home["amenities"] >> traveller["nice_to_have"] & 1)
        - 3.0 * (home["sleeps"] < traveller["guests"])
        - 2.0 * (traveller["pets"] and not home["pets"])
        - 2.0 * (traveller["children"] and not home["children"])
    )
    return 1 / (1 + math.exp(0.5 - utility))


@kernel
def _is_open(home: np.void, time: int) -> bool:
    return home["listed"] <= time < home["retired"]


@kernel
def _fill_list(site: Site, near: int, guests: int, time: int, reference: int, shown: np.ndarray) -> int:
    """Fill `shown` with distinct homes around the home `near` that sleep `guests`, and return how many."""
    homes, tickets, areas = site.homes, site.tickets, site.areas
    place, count = homes[near]["neighborhood"], 0
    for _ in range(5 * len(shown)):
        draw = 20 * _random()  # The whole part picks the area, and the fraction a ticket in it.
        level = int(draw >= 11) + int(draw >= 17)
        first, stop = areas[place, level, 0], areas[place, level, 1]
        home = tickets[first + int((draw - int(draw)) * (stop - first))]
        fits = home != reference and homes[home]["sleeps"] >= guests and _is_open(homes[home], time)
        for earlier in range(count):
            fits &= shown[earlier] != home
        if fits:
            shown[count] = home
            count += 1
            if count == len(shown):
                break
    return count


@kernel
def _record(events: np.ndarray, count: int, closing_time: int, session: int, home: int, time: int, kind: int) -> int:
    """Append an event unless the log is full or over, and return the new count."""
    if count == len(events) or time >= closing_time:
        return count
    event = events[count]
    event["session"], event["home"], event["time"], event["type"] = session, home, time, kind
    return count + 1


@kernel
def _pause(mean_seconds: int) -> int:
    return 2 + int(2 * mean_seconds * _random())


@kernel
def _check_out(
    site: Site, traveller: np.void, session: int, home: int, time: int, events: np.ndarray, count: int
) -> tuple[int, bool]:
    """Try to pay for a home. Returns the new count of events, and whether the trip is now booked."""
    stay = site.nights[home, traveller["check_in"] : traveller["check_in"] + traveller["nights"]]
    if stay.any() or site.homes[home]["sleeps"] < traveller["guests"] or not _is_open(site.homes[home], time):
        return count, False
    paid = _record(events, count, site.closing_time, session, home, time, EventType.PAYMENT.value)
    if _random() < 0.3:
        return paid, False
    time += _pause(90)
    booked = _record(events, paid, site.closing_time, session, home, time, EventType.BOOKING.value)
    count = booked
    if booked > paid and _random() < 0.16 - 0.04 * site.homes[home]["policy"]:
        time += int((0.1 + 0.9 * _random()) * (traveller["check_in"] * DAY - time))
        count = _record(events, booked, site.closing_time, session, home, time, EventType.CANCELLATION.value)
    if count == paid + 1:
        stay[:] = BOOKED
        stay[-1] = REVIEWED if _random() < 0.6 else BOOKED
    return count, True


@kernel
def _browse(
    seed: int, site: Site, sessions: np.ndarray, steps: np.ndarray, events: np.ndarray, impressions: np.ndarray
) -> tuple[int, int]:
    np.random.seed(seed)  # noqa: NPY002
    homes, closing_time = site.homes, site.closing_time
    shown = np.empty(LIST_LENGTH, np.int64)
    count = impression_count = 0
    trip, favourite, favourite_liking, is_booked = -1, -1, 0.0, False
    for session in range(len(sessions)):
        traveller = sessions[session]
        if traveller["trip"] != trip:
            trip, favourite, favourite_liking, is_booked = traveller["trip"], -1, 0.0, False
        if is_booked:
            continue
        time, current, has_checked = traveller["time"], -1, False
        guests = traveller["guests"] if traveller["dated"] else 1
        for step in range(steps[session]):
            if count == len(events) or time >= closing_time:
                break
            # A step is a return to the favourite, a browse of the map, a search, or a look at a home's carousel.
            action = _random()
            is_list = action >= 0.6
            reference = current if action >= 0.8 else -1
            is_return = favourite >= 0 and action < (0.5 if step == 0 else 0.08) and _is_open(homes[favourite], time)
            if is_return:
                shown[0], length = favourite, 1
            else:
                near = reference if reference >= 0 else traveller["anchor"]
                length = _fill_list(site, near, guests, time, reference, shown if is_list else shown[:MAP_PINS])
            if is_list and traveller["logged"]:
                for position in range(length):
                    row = impressions[impression_count]
                    row["time"], row["session"], row["home"] = time, session, shown[position]
                    row["reference"], row["position"] = reference, position + 1
                    impression_count += 1

            kind = EventType.CLICK.value if is_list else EventType.VIEW.value
            for position in range(length):
                home = shown[position]
                if is_list and _random() > ATTENTION[position]:
                    continue
                liking = _liking(traveller, homes[home])
                if not is_return and _random() > liking:
                    continue
                time += _pause(40)
                count = _record(events, count, closing_time, session, home, time, kind)
                current = home
                if _random() < 0.3 * liking:
                    time += _pause(30)
                    count = _record(
                        events, count, closing_time, session, home, time, EventType.AVAILABILITY_CHECK.value
                    )
                    if home == favourite or liking > favourite_liking:
                        favourite, favourite_liking, has_checked = home, liking, True
                if not is_list:
                    break  # Opening a home leaves the map.
            time += _pause(20)
        if has_checked and _random() < 0.6 * favourite_liking:
            count, is_booked = _check_out(site, traveller, session, favourite, time, events, count)
    return count, impression_count
