"""The simulated world as a marketplace would record it: string ids, dates, and gaps."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from altcg_core.data.schema import LISTINGS, EventType
from altcg_core.data.simulator.browsing import FREE, REVIEWED, Site
from altcg_core.data.simulator.geography import Markets, Neighborhoods, neighborhood_names, place_names
from altcg_core.data.simulator.homes import DAY
from altcg_core.data.simulator.text import has_amenities, words, write_text
from altcg_core.data.simulator.vocabulary import AMENITIES, CANCELLATION_POLICIES, PROPERTY_TYPES

# The share of listings that leave out each group of columns.
MISSING = {
    ("latitude", "longitude"): 0.003,
    ("description",): 0.02,
    ("neighborhood",): 0.03,
    ("bedrooms",): 0.01,
    ("bathrooms",): 0.02,
    ("sleeps",): 0.005,
    ("price",): 0.01,
    ("pets_allowed",): 0.04,
    ("children_allowed",): 0.04,
    ("cancellation_policy", "free_cancellation"): 0.02,
}


def snapshot_days(days: int) -> list[int]:
    """The start, the end, and the two cutoffs that the default 30-day window leads to."""
    return sorted({0, max(days - 60, 0), max(days - 30, 0), days})


class Recorder:
    """Makes the four tables for one group of markets, whose first listing is number `first` of the catalog."""

    def __init__(self, site: Site, start: date, first: int) -> None:
        self.site, self.start, self.first = site, np.datetime64(start, "D"), first
        self.days = site.closing_time // DAY
        self.listing_ids = _scrambled_ids("L", first + np.arange(len(site.homes)))

    def events(self, events: np.ndarray, sessions: np.ndarray, batch: str) -> pa.Table:
        session = sessions[events["session"]]
        undated = ~session["dated"] & (events["type"] < EventType.AVAILABILITY_CHECK)
        # A cancellation comes days later, in a visit of its own.
        visit = 2 * events["session"] + (events["type"] == EventType.CANCELLATION)
        return pa.table(
            {
                "user_id": _ids(f"U{batch}-", session["user"]),
                "session_id": _ids(f"S{batch}-", visit),
                "listing_id": self.listing_ids.take(events["home"]),
                "timestamp": self._times(events["time"]),
                "event_type": words([kind.name.lower() for kind in EventType], events["type"]),
                "check_in": pa.array(self.start + session["check_in"], mask=undated),
                "check_out": pa.array(self.start + session["check_in"] + session["nights"], mask=undated),
                "guests": pa.array(session["guests"], mask=undated),
            }
        )

    def impressions(self, impressions: np.ndarray, sessions: np.ndarray, batch: str) -> pa.Table:
        reference = impressions["reference"]
        return pa.table(
            {
                "list_id": _ids(f"R{batch}-", np.cumsum(impressions["position"] == 1)),
                "user_id": _ids(f"U{batch}-", sessions["user"][impressions["session"]]),
                "session_id": _ids(f"S{batch}-", 2 * impressions["session"]),
                "timestamp": self._times(impressions["time"]),
                "reference_id": self.listing_ids.take(pa.array(reference, mask=reference < 0)),
                "listing_id": self.listing_ids.take(impressions["home"]),
                "position": impressions["position"],
            }
        )

    def calendar(self, rng: np.random.Generator, nights: int) -> pa.Table:
        """The nights after the log ends. Besides bookings, hosts close weeks, and a few close altogether."""
        homes = self.site.homes
        closed_share = np.where(rng.random(len(homes)) < 0.01, 1, rng.beta(1, 4, len(homes)))
        closed_share[homes["retired"] < self.site.closing_time] = 1
        weeks = rng.random((len(homes), nights // 7 + 2)) >= closed_share[:, None]
        week = (np.arange(nights) + rng.integers(1, 7, (len(homes), 1))) // 7
        available = np.take_along_axis(weeks, week, axis=1)
        available &= self.site.nights[:, self.days : self.days + nights] == FREE
        return pa.table(
            {
                "listing_id": self.listing_ids.take(np.repeat(np.arange(len(homes)), nights)),
                "date": np.tile(self.start + self.days + np.arange(nights), len(homes)),
                "available": available.ravel(),
            }
        )

    def snapshots(self, rng: np.random.Generator, markets: Markets, places: Neighborhoods) -> Iterator[pa.Table]:
        homes = self.site.homes
        described = self._describe(rng, markets, places)
        missing = {names: rng.random(len(homes)) < share for names, share in MISSING.items()}
        years_listed = np.maximum(-homes["listed"], 0) / (365 * DAY)
        earlier_reviews = rng.poisson(4 * years_listed * homes["exposure"] ** 0.6)
        reviewers_luck = rng.normal(0, 0.5, len(homes))
        for day in snapshot_days(self.days):
            # A review is written on the day of check-out, which follows the last night.
            reviews = earlier_reviews + (self.site.nights[:, : max(day - 1, 0)] == REVIEWED).sum(axis=1)
            rating = 5 - 0.35 * np.exp(-0.6 * homes["quality"]) + reviewers_luck / np.sqrt(np.maximum(reviews, 1))
            rating = np.clip(rating, 1, 5).round(2)
            columns = described | {
                "price": np.rint(homes["price"] * rng.lognormal(0, 0.04, len(homes))),
                "rating": pa.array(rating, mask=reviews == 0),
                "review_count": reviews,
                "premier": (rating >= 4.75) & (reviews >= 10),
                "active": homes["retired"] > (day - 1) * DAY,
                "snapshot_date": np.full(len(homes), self.start + day),
            }
            for names, is_missing in missing.items():
                columns |= {name: pc.if_else(is_missing, None, columns[name]) for name in names}
            yield pa.table({name: columns[name] for name in LISTINGS.names if name in columns}).filter(
                homes["listed"] <= day * DAY
            )

    def _describe(self, rng: np.random.Generator, markets: Markets, places: Neighborhoods) -> dict[str, pa.Array]:
        """The columns that are the same in every snapshot."""
        homes = self.site.homes
        neighborhood = words(neighborhood_names(), places.name[homes["neighborhood"]])
        city = words(place_names(), places.town_name[homes["neighborhood"]])
        title, description = write_text(rng, homes, neighborhood, city)
        flags = has_amenities(homes)
        amenities = pa.DictionaryArray.from_arrays(np.nonzero(flags)[1].astype(np.int8), list(AMENITIES))
        return {
            "listing_id": self.listing_ids,
            "host_id": _scrambled_ids("H", self.first + homes["host"].astype(np.int64)),
            "latitude": homes["latitude"].round(5),
            "longitude": homes["longitude"].round(5),
            "title": title,
            "description": description,
            "property_type": words(list(PROPERTY_TYPES), homes["property_type"]),
            "neighborhood": neighborhood,
            "city": city,
            "region": words(place_names(), markets.region[homes["market"]]),
            "country": words(place_names(), markets.country[homes["market"]]),
            "market": words(place_names(), markets.name[homes["market"]]),
            "bedrooms": homes["bedrooms"],
            "bathrooms": homes["bathrooms"],
            "sleeps": homes["sleeps"],
            "amenities": pa.ListArray.from_arrays(np.append(0, np.cumsum(flags.sum(axis=1))), amenities),
            "pets_allowed": homes["pets"],
            "children_allowed": homes["children"],
            "free_cancellation": homes["policy"] < CANCELLATION_POLICIES.index("firm"),
            "cancellation_policy": words(CANCELLATION_POLICIES, homes["policy"]),
            "listed_at": self._times(homes["listed"]),
        }

    def _times(self, seconds: np.ndarray) -> pa.Array:
        return pa.array(self.start.astype("datetime64[us]") + seconds * 1_000_000)


def _ids(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def _scrambled_ids(prefix: str, numbers: np.ndarray) -> pa.Array:
    """Distinct eight-digit ids whose order says nothing about place, as in a real catalog."""
    return _ids(prefix, 10_000_000 + numbers * 55_623_059 % 90_000_000)
