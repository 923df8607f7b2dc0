"""Cutting a large catalog down to some whole areas, in each of which listings keep their neighbours."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from altcg_core.lists.geo import CURVE_BITS, curve_positions

_AREA_BITS = 7  # Squares about 300 km wide, so that few listings lie within reach of an edge.


def in_some_areas(listings: pa.Table, is_wanted: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Whether each listing lies in a seeded choice of areas that together just reach `size` listings.

    An area is a square of the map or, without coordinates, a market or a city. Those that hold a wanted listing come
    first.
    """
    latitude, longitude = (listings[name].to_numpy() for name in ("latitude", "longitude"))
    squares = curve_positions(np.nan_to_num(latitude), np.nan_to_num(longitude)) >> 2 * (CURVE_BITS - _AREA_BITS)
    names = pc.utf8_lower(pc.coalesce(listings["market"], listings["city"], ""))
    places = pc.rank(names, tiebreaker="dense").to_numpy().astype(np.int64)
    _, areas, sizes = np.unique(np.where(np.isnan(latitude), -places, squares), return_inverse=True, return_counts=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), np.bincount(areas, is_wanted) == 0))
    return np.isin(areas, order[np.cumsum(sizes[order]) - sizes[order] < size])
