"""What the re-ranker knows of each listing. It holds no id vectors, so a new listing is like any other."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from altcg_core.data.amenities import amenity_sets
from altcg_core.data.schema import EventType
from altcg_core.data.view import AsOfView

MOST_AMENITIES, _MOST_VALUES, _FEWEST_LISTINGS = 64, 40, 10
CATEGORIES = ("property_type", "cancellation_policy", "market")
PRICE, SLEEPS, AUDIENCE = 0, 1, 7
PROPERTIES = {
    "price": PRICE,
    "audience": AUDIENCE,
    "recent": 8,
    "bookings": 11,
    "shown": 12,
    "click_rate": 14,
    "place": 15,
}
"""Columns of `Profiles.numbers`."""
_AMOUNTS = ("price", "sleeps", "bedrooms", "bathrooms", "review_count", "age_days")
_PLAIN = ("rating", "premier", "pets_allowed", "children_allowed", "free_cancellation")

Vocabulary = dict[str, list[str]]
"""The values of each category, and the amenities, that a model has vectors for."""


class Profiles(NamedTuple):
    """The listings' attributes and demand, as the re-ranker reads them: arrays with a row for each listing."""

    numbers: np.ndarray
    categories: np.ndarray
    """Rows of the model's table of category vectors. Row 0 is for missing and rare values."""
    groups: np.ndarray
    """Codes of the type, the neighborhood and the city."""
    points: np.ndarray
    sleeps: np.ndarray
    amenity_sizes: np.ndarray
    amenity_bits: np.ndarray
    rare_offsets: np.ndarray
    rare: np.ndarray


def profiles_of(view: AsOfView, vocabulary: Vocabulary | None = None) -> tuple[Profiles, Vocabulary]:
    """The profiles of a view's listings, and their vocabulary. If none is given, it comes from this catalog."""
    catalog = view.catalog
    matrix, amenities = catalog.amenity_matrix()
    values = {name: pc.utf8_lower(catalog.table[name]) for name in CATEGORIES}
    vocabulary = vocabulary or {n: _commonest(v) for n, v in values.items()} | {"amenities": amenities[:MOST_AMENITIES]}
    categories, first = [], 1
    for name in CATEGORIES:
        found = _indexes_in(values[name], vocabulary[name])
        categories.append(np.where(found >= 0, first + found, 0))
        first += len(vocabulary[name])
    bits = _indexes_in(pa.array(amenities, pa.string()), vocabulary["amenities"])
    known = np.flatnonzero(bits >= 0)
    to_bits = sp.csr_array((np.ones(len(known), bool), (known, bits[known])), shape=(len(amenities), MOST_AMENITIES))

    amounts = [*(catalog.number(name).clip(0) for name in _AMOUNTS), np.diff(matrix.indptr), *_demand(view)]
    numbers = np.column_stack([np.log1p(a, dtype=np.float32) for a in amounts] + [catalog.number(n) for n in _PLAIN])
    groups = np.column_stack([catalog.codes("property_type"), catalog.place("neighborhood"), catalog.place("city")])
    sets = amenity_sets(matrix @ to_bits)
    profiles = Profiles(numbers, np.column_stack(categories), groups, catalog.points, catalog.number("sleeps"), *sets)
    return profiles, vocabulary


def category_rows(vocabulary: Vocabulary) -> int:
    """How many rows the network's table of category vectors needs."""
    return 1 + sum(len(vocabulary[name]) for name in CATEGORIES)


def _demand(view: AsOfView) -> list[np.ndarray]:
    """Each listing's event and impression counts as multiples of the average, so that busy and quiet folds match."""
    types, shown, listings = view.events.types, view.impressions, len(view.catalog)
    counts = [
        view.audience,
        view.count(view.days_ago <= view.window.train_days / 4),
        view.count(types == EventType.CLICK),
        view.count((types > EventType.CLICK) & (types < EventType.BOOKING)),
        view.count(types == EventType.BOOKING),
        np.bincount(shown.rows, minlength=listings),
        np.bincount(shown.rows, 1 / (1 + shown.places), listings),
    ]
    relative = [count / (count.mean() or np.nan) for count in counts]
    return [*relative, (relative[2] + 0.5) / (relative[5] + 0.5), (relative[6] + 0.5) / (relative[5] + 0.5)]


def _commonest(values: pa.ChunkedArray) -> list[str]:
    counts = pa.Table.from_struct_array(pc.value_counts(values.drop_null()))
    common = counts.filter(pc.field("counts") >= _FEWEST_LISTINGS)
    return common.sort_by([("counts", "descending"), ("values", "ascending")])["values"][:_MOST_VALUES].to_pylist()


def _indexes_in(values: pa.Array | pa.ChunkedArray, names: list[str]) -> np.ndarray:
    return pc.index_in(values, pa.array(names, pa.string())).fill_null(-1).to_numpy()
