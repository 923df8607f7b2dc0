"""Travellers' hidden tastes, the trips they plan, and when they sit down to browse."""

import numpy as np

from altcg_core.data.simulator.homes import DAY, size_premium
from altcg_core.data.simulator.vocabulary import FEATURES, STYLES

MAX_LEAD_DAYS = 150
MAX_NIGHTS = 14

# One row per browsing session, in order of traveller, trip and time.
SESSION = np.dtype(
    [
        ("time", "i8"),
        ("user", "i8"),
        ("trip", "i8"),
        ("anchor", "i4"),  # A home in the neighbourhood where the traveller would most like to be.
        ("check_in", "i4"),  # In days from the start of the log.
        ("nights", "i4"),
        ("guests", "i4"),
        ("budget", "f4"),  # On the scale of a home's relative price.
        ("style", "i1"),
        ("property_type", "i1"),
        ("must_have", "i1"),  # An amenity's bit.
        ("nice_to_have", "i1"),
        ("pets", "?"),
        ("children", "?"),
        ("dated", "?"),  # Whether the traveller has typed dates and a party size into the search.
        ("logged", "?"),  # Whether impressions are kept.
    ],
    align=True,
)


def draw_sessions(
    rng: np.random.Generator, homes: np.ndarray, travellers: int, days: int, logged_share: float
) -> np.ndarray:
    """A record for each browsing session of these travellers: when it happens, and the trip that it is for."""
    trips = _draw_trips(rng, homes, travellers, days)
    trips["logged"] = (rng.random(travellers) < logged_share)[trips["user"]]

    sessions = np.repeat(trips, np.minimum(rng.geometric(0.5, len(trips)), 8))
    elapsed = np.cumsum(3 * 3_600 + rng.exponential(2 * DAY, len(sessions)).astype(np.int64))
    sessions["time"] += elapsed - elapsed[np.searchsorted(sessions["trip"], sessions["trip"])]
    time = sessions["time"]
    return sessions[(time >= 0) & (time < days * DAY) & (time < (sessions["check_in"].astype(np.int64) - 1) * DAY)]


def _draw_trips(rng: np.random.Generator, homes: np.ndarray, travellers: int, days: int) -> np.ndarray:
    user = np.repeat(np.arange(travellers), rng.geometric(0.65, travellers))
    count = len(user)

    def habit(values: np.ndarray, loyalty: float) -> np.ndarray:
        """Each trip's own value, or by chance the one from the traveller's first trip."""
        return np.where(rng.random(count) < loyalty, values[np.searchsorted(user, user)], values)

    trips = np.zeros(count, SESSION)
    trips["user"], trips["trip"] = user, np.arange(count)
    # Planning starts before the log does, so that its first days are as busy as the rest.
    trips["time"] = rng.integers(-14 * DAY, days * DAY, count)
    trips["check_in"] = trips["time"] // DAY + np.minimum(3 + rng.gamma(1.6, 25, count), MAX_LEAD_DAYS)
    trips["nights"] = habit(rng.choice([2, 2, 3, 3, 3, 4, 5, 7, 7, 10, MAX_NIGHTS], count), 0.5)
    trips["dated"] = rng.random(count) < 0.7

    # Demand follows supply: a trip is modelled on a home, for its place and, loosely, its size and type.
    trips["anchor"] = habit(rng.integers(len(homes), size=count), 0.4)
    anchor = homes[trips["anchor"]]
    trips["property_type"] = anchor["property_type"]
    trips["guests"] = habit(np.maximum(np.rint(anchor["sleeps"] * rng.uniform(0.45, 1, count)), 1), 0.7)
    trips["children"] = (trips["guests"] > 2) & habit(rng.random(count) < 0.55, 0.9)
    trips["pets"] = habit(rng.random(count) < 0.12, 0.9)
    trips["budget"] = size_premium(trips["guests"] + 1) + habit(rng.normal(0.05, 0.3, count), 0.85)
    trips["style"] = habit(rng.integers(len(STYLES), size=count), 0.85)
    trips["must_have"] = habit(rng.integers(len(FEATURES), size=count), 0.6)
    trips["nice_to_have"] = habit(rng.integers(len(FEATURES), size=count), 0.6)
    return trips
