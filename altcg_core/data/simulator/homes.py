"""The true attributes of listings, including the hidden ones that only travellers respond to."""

import numpy as np

from altcg_core.data.simulator.geography import KM_PER_DEGREE, Markets, Neighborhoods
from altcg_core.data.simulator.vocabulary import AMENITIES, CANCELLATION_POLICIES, PROPERTY_TYPES, SETTINGS, STYLES

DAY = 86_400
NEVER = 2**40

# Times are seconds from the start of the log. Homes are in order of market, town and neighbourhood.
HOME = np.dtype(
    [
        ("listed", "i8"),
        ("retired", "i8"),
        ("amenities", "i8"),  # One bit each, in the order of AMENITIES.
        ("latitude", "f8"),
        ("longitude", "f8"),
        ("market", "i4"),
        ("town", "i4"),
        ("neighborhood", "i4"),
        ("host", "i4"),  # The row of the host's first home.
        ("price", "f4"),
        ("relative_price", "f4"),  # The log of the price over the market's level.
        ("bathrooms", "f4"),
        ("quality", "f4"),  # Hidden, in standard deviations.
        ("exposure", "f4"),  # Hidden: how often the marketplace shows the home.
        ("setting", "i1"),
        ("property_type", "i1"),
        ("style", "i1"),  # Shows only in the text.
        ("bedrooms", "i1"),
        ("sleeps", "i1"),
        ("policy", "i1"),
        ("pets", "?"),
        ("children", "?"),
    ],
    align=True,
)


def draw_homes(rng: np.random.Generator, markets: Markets, neighborhoods: Neighborhoods, days: int) -> np.ndarray:
    """A record of type `HOME` for each listing of these neighbourhoods."""
    place = np.repeat(np.arange(len(neighborhoods.size)), neighborhoods.size)
    count = len(place)
    homes = np.zeros(count, HOME)
    homes["neighborhood"] = place
    homes["town"] = neighborhoods.town[place]
    homes["market"] = neighborhoods.market[place]
    homes["setting"] = markets.setting[homes["market"]]
    homes["host"] = _draw_hosts(rng, place)
    homes["quality"] = 0.6 * rng.normal(size=count)[homes["host"]] + 0.8 * rng.normal(size=count)
    homes["policy"] = rng.integers(len(CANCELLATION_POLICIES), size=count)[homes["host"]]

    # Some of a host's units are in one building, and nearly identical.
    model = np.where(rng.random(count) < 0.35, homes["host"], np.arange(count))
    _draw_rooms(rng, homes, model)
    _draw_position(rng, homes, model, markets, neighborhoods)

    luxury = rng.normal(size=count)[model]
    type_factor = np.array([kind.price_factor for kind in PROPERTY_TYPES.values()])[homes["property_type"]]
    location_premium = rng.normal(0, 0.15, len(neighborhoods.size))[place]
    homes["relative_price"] = (
        size_premium(homes["sleeps"]) + np.log(type_factor) + location_premium + rng.normal(0.3 * luxury, 0.1)
    )
    homes["price"] = markets.price_level[homes["market"]] * np.exp(homes["relative_price"])
    homes["amenities"] = _draw_amenities(rng, homes, luxury > 0.8)[model]

    # Clipped, because no marketplace shows one home to everybody.
    homes["exposure"] = np.exp(np.minimum(0.5 * homes["quality"] + rng.normal(0, 1.4, count), 2.6))
    _draw_lifetime(rng, homes, days)
    return homes


def size_premium(sleeps: np.ndarray) -> np.ndarray:
    """The log of what a home for this many costs, over a home for two."""
    return 0.6 * np.log(sleeps.astype(np.float64) / 2)


def _draw_hosts(rng: np.random.Generator, place: np.ndarray) -> np.ndarray:
    count = len(place)
    portfolio_starts = np.cumsum(np.minimum(rng.zipf(2.6, count), 40))
    is_first = np.diff(place, prepend=-1) != 0
    is_first[portfolio_starts[portfolio_starts < count]] = True
    return np.maximum.accumulate(np.where(is_first, np.arange(count), 0))


def _draw_rooms(rng: np.random.Generator, homes: np.ndarray, model: np.ndarray) -> None:
    count = len(homes)
    cumulative = np.cumsum([setting.type_shares for setting in SETTINGS.values()], axis=1)[homes["setting"]]
    kind = (rng.integers(cumulative[:, -1])[:, None] >= cumulative).sum(axis=1)
    mean_bedrooms = np.array([kind.mean_bedrooms for kind in PROPERTY_TYPES.values()])[kind]
    bedrooms = np.where(mean_bedrooms > 0, 1 + rng.binomial(7, np.maximum(mean_bedrooms - 1, 0) / 7), 0)
    homes["property_type"] = kind[model]
    homes["bedrooms"] = bedrooms[model]
    homes["bathrooms"] = np.maximum(np.rint(bedrooms * rng.uniform(0.9, 2.1, count)) / 2, 1)[model]
    homes["sleeps"] = (np.maximum(2 * bedrooms, 2) + rng.choice([0, 0, 1, 2], count))[model]
    homes["style"] = rng.integers(len(STYLES), size=count)[model]
    homes["pets"] = (rng.random(count) < 0.3)[model]
    homes["children"] = (rng.random(count) < 0.65 + 0.07 * bedrooms)[model]


def _draw_position(
    rng: np.random.Generator, homes: np.ndarray, model: np.ndarray, markets: Markets, neighborhoods: Neighborhoods
) -> None:
    place, market = homes["neighborhood"], homes["market"]
    north, east = rng.normal(0, 0.6, (2, len(homes)))[:, model] + rng.normal(0, 0.02, (2, len(homes)))
    km_per_degree_east = KM_PER_DEGREE * np.cos(np.radians(markets.latitude[market]))
    homes["latitude"] = markets.latitude[market] + (neighborhoods.north_km[place] + north) / KM_PER_DEGREE
    homes["longitude"] = markets.longitude[market] + (neighborhoods.east_km[place] + east) / km_per_degree_east


def _draw_amenities(rng: np.random.Generator, homes: np.ndarray, upscale: np.ndarray) -> np.ndarray:
    detached = np.array([kind.detached for kind in PROPERTY_TYPES.values()])[homes["property_type"]]
    traits = {name: homes["setting"] == index for index, name in enumerate(SETTINGS)}
    traits |= {"detached": detached, "shared": ~detached, "upscale": upscale}
    traits |= {"children": homes["children"], "pets": homes["pets"]}
    bits = np.zeros(len(homes), np.int64)
    for bit, amenity in enumerate(AMENITIES.values()):
        chance = amenity.share + 0.3 * traits.get(amenity.trait, 0)
        bits |= (rng.random(len(homes)) < chance).astype(np.int64) << bit
    return bits


def _draw_lifetime(rng: np.random.Generator, homes: np.ndarray, days: int) -> None:
    count, span = len(homes), days * DAY
    is_new = rng.random(count) < min(0.2 * days / 365, 0.4)
    homes["listed"] = np.where(is_new, rng.integers(span, size=count), -rng.exponential(900 * DAY, count))
    retired = np.maximum(rng.integers(-span // 2, span, count), homes["listed"] + 14 * DAY)
    homes["retired"] = np.where(rng.random(count) < 0.025, retired, NEVER)
