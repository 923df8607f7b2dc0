"""Markets of very unequal size, divided into towns and neighbourhoods, on an invented map."""

import itertools
import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from altcg_core.data.simulator.vocabulary import SETTINGS

KM_PER_DEGREE = 111.2
WORLD_LISTINGS = 2_000_000  # A larger catalog repeats the market sizes of this one.
GRID_ROWS, GRID_COLUMNS = 105, 175  # Cells of 1 by 2 degrees, with at most one market each.

_STEMS = (
    "Al Ash Bel Bran Cal Cor Dar Dun El Es Fal Fen Gal Glen Hal Hol Is Jas Kel Kin "
    "Lan Lor Mar Mor Nor Ol Or Pel Quin Ras Ros Sal Sel Tal Tor Ul Val Ver Wen Yar"
)
_LINKS = "a e i o an en in on ar er or el il is es ing am ow et ad"
_ENDINGS = (
    "bay bury by combe dale dor field ford gate haven holm lia mere mont more na port ra stead ton via vik well wick"
)
_QUARTERS = "Hill Park Heights Green Quarter Cross Gardens Commons Point Row Grove Meadows"


@dataclass(frozen=True)
class Markets:
    """The simulated markets, as arrays with one entry each. Names are positions in `place_names()`."""

    size: np.ndarray
    name: np.ndarray
    region: np.ndarray
    country: np.ndarray
    latitude: np.ndarray
    longitude: np.ndarray
    setting: np.ndarray
    price_level: np.ndarray


@dataclass(frozen=True)
class Neighborhoods:
    """The simulated neighbourhoods, as arrays with one entry each, in order of market and town."""

    size: np.ndarray
    market: np.ndarray
    town: np.ndarray
    name: np.ndarray
    town_name: np.ndarray
    north_km: np.ndarray
    east_km: np.ndarray


@cache
def place_names() -> list[str]:
    """Every invented name that a town, market, region or country can have."""
    return ["".join(parts) for parts in itertools.product(_STEMS.split(), _LINKS.split(), _ENDINGS.split())]


@cache
def neighborhood_names() -> list[str]:
    parts = itertools.product(_STEMS.split(), ("ton", "ley", "den", "wood"), _QUARTERS.split())
    return [f"{stem}{ending} {quarter}" for stem, ending, quarter in parts]


def market_sizes(listings: int) -> np.ndarray:
    """Zipf sizes. The largest grows as the root of the catalog, which holds the listings within 40 km near 10,000."""
    copies = math.ceil(listings / WORLD_LISTINGS)
    share = listings / copies
    largest = min(math.sqrt(5_000 * share), 0.4 * share)
    sizes = np.repeat(largest / np.arange(1, 4_000) ** 0.8, copies)
    return _apportion(listings, sizes[: np.searchsorted(np.cumsum(sizes), listings) + 1])


def draw_markets(rng: np.random.Generator, listings: int) -> Markets:
    """Markets that hold this many listings in all, placed on the map's grid."""
    size = rng.permutation(market_sizes(listings))
    count = len(size)
    rows = min(math.ceil(math.sqrt(3 * count)), GRID_ROWS)
    columns = min(math.ceil(3 * count / rows), GRID_COLUMNS)
    # Sorted, so that markets simulated together, and so shared by travellers, lie near each other.
    column, row = np.divmod(np.sort(rng.choice(rows * columns, count, replace=False)), rows)
    names = rng.permutation(len(place_names()))
    return Markets(
        size=size,
        name=names[:count],
        region=names[-1 - (row // 3 * GRID_COLUMNS + column // 3)],
        country=names[-7_000 - (row // 12 * GRID_COLUMNS + column // 12)],
        latitude=min(35 + rows / 2, 58) - row + rng.uniform(-0.1, 0.1, count),
        longitude=2.0 * column - columns + rng.uniform(-0.4, 0.4, count),
        setting=rng.permutation(np.resize(rng.permutation(len(SETTINGS)), count)),
        price_level=rng.lognormal(math.log(110), 0.3, count),
    )


def draw_neighborhoods(rng: np.random.Generator, markets: Markets, chosen: range) -> Neighborhoods:
    """Divide the chosen markets into towns, and those into neighbourhoods."""
    market_size = markets.size[chosen]
    town_size, town_market, town_rank = _subdivide(market_size, np.ceil(np.sqrt(market_size) / 7), skew=1.0)
    size, town, rank = _subdivide(town_size, np.ceil(town_size**0.6 / 7), skew=0.5)
    town_market += chosen.start

    # The largest town is the market's centre, and bears its name. A prime stride keeps sibling names distinct.
    town_centre = rng.normal(0, 14.5, (2, len(town_size))) * (town_rank > 0)
    town_name = (markets.name[town_market] + 7_919 * town_rank) % len(place_names())
    north, east = town_centre[:, town] + rng.normal(0, 1, (2, len(size))) * 0.4 * town_size[town] ** 0.25
    name = (town_name[town] + 523 * rank) % len(neighborhood_names())
    return Neighborhoods(size, town_market[town], town, name, town_name[town], north, east)


def _subdivide(totals: np.ndarray, parts: np.ndarray, skew: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split each total into Zipf-sized parts. Returns each part's size, parent and rank within the parent."""
    counts = parts.astype(np.int64)
    sizes = [_apportion(total, np.arange(1, count + 1) ** -skew) for total, count in zip(totals, counts, strict=True)]
    parent = np.repeat(np.arange(len(totals)), counts)
    return np.concatenate(sizes), parent, np.arange(len(parent)) - np.searchsorted(parent, parent)


def _apportion(total: int, weights: np.ndarray) -> np.ndarray:
    """Whole numbers in proportion to `weights` that add up to exactly `total`."""
    return np.diff(np.rint(np.cumsum(weights) / weights.sum() * total).astype(np.int64), prepend=0)
