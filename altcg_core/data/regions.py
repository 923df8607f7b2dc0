"""Small groups of neighbouring listings, each with everything in its reach."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from altcg_core.data.catalog import Catalog
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.geo import CURVE_BITS, chord, curve_positions
from altcg_core.lists.sparse import Adjacency, group_by, offsets_of, run_numbers

CELL_BITS = 11  # Cells about 20 km wide.
MAX_TILE = 256
_SLACK = 1e-9  # Rounding must never lose a listing on the very edge.


@dataclass(frozen=True)
class Region:
    """Some neighbouring references, and every listing that could be an alternative to one of them.

    Regions with the same reach are equal, whichever of their references are asked for.
    """

    tiles: tuple[int, ...]
    radius_km: float
    located: bool
    references: np.ndarray = field(compare=False)
    reach: np.ndarray = field(compare=False)
    """Rows in rising order: every listing that the distance rule could admit for any of the references."""
    narrowing: object = None
    """Set where other rules have cut the reach down further, to an object that no other region has."""


class Regions:
    """Cuts the catalog's rows into tiles: up to 256 listings of one cell, or the unlocated listings of one scope."""

    def __init__(self, catalog: Catalog) -> None:
        self._points, self._located = catalog.points, int(catalog.located.sum())
        self._markets, self._cities = catalog.codes("market"), catalog.place("city")
        located, unlocated = slice(0, self._located), slice(self._located, None)

        coordinates = (catalog.table[name][located].to_numpy() for name in ("latitude", "longitude"))
        cells = run_numbers(curve_positions(*coordinates) >> 2 * (CURVE_BITS - CELL_BITS))
        place_in_cell = np.arange(self._located) - offsets_of(np.bincount(cells))[cells]
        tiles = np.cumsum(place_in_cell % MAX_TILE == 0) - 1
        self._tile_rows = Adjacency(offsets_of(np.bincount(tiles)), np.arange(self._located, dtype=np.int32))
        starts = self._tile_rows.offsets[:-1]
        self._centres = np.add.reduceat(self._points[located], starts) / self._tile_rows.degrees()[:, None]
        self._radii = np.maximum.reduceat(np.linalg.norm(self._points[located] - self._centres[tiles], axis=1), starts)
        self._tree = KDTree(self._centres)
        self._widest = self._radii.max(initial=0)

        # A market is a positive scope, and a city a negative one.
        scopes = np.where(self._markets >= 0, self._markets, -2 - self._cities if self._located else -1)
        self._tiles = np.concatenate([tiles, len(starts) + run_numbers(scopes[unlocated])])
        self._cells = np.concatenate([cells[starts], np.arange(len(starts), self._tiles.max(initial=-1) + 1)])
        self._by_market, self._by_city = _members(self._markets), _members(self._cities)
        strays = ~catalog.located
        self._strays_by_market = _members(self._markets, strays)
        self._strays_by_city = _members(self._cities, strays & (self._markets < 0))
        self._everything = np.arange(len(catalog), dtype=np.int32)
        self._reach_of = lru_cache(maxsize=32)(self._find_reach)  # Each source asks for the same regions in turn.

    def each(self, references: np.ndarray, radius_km: float, work: Callable[[Region], Candidates]) -> Candidates:
        """Join the lists that `work` makes for each region of these references, which must be in rising order.

        Where references are sparse, the tiles of one cell are taken together, since they share most of their reach.
        """
        tiles = self._tiles[references]
        cells = self._cells[tiles]
        before = np.searchsorted(tiles, tiles) - np.searchsorted(cells, cells)
        groups = np.split(references, np.flatnonzero(np.diff(cells) | np.diff(before // MAX_TILE)) + 1)
        return Candidates.join([work(self._around(group, radius_km)) for group in groups if len(group)])

    def _around(self, references: np.ndarray, radius_km: float) -> Region:
        tiles = np.unique(self._tiles[references])
        if references[0] >= self._located:
            return Region(tuple(tiles), radius_km, False, references, self._scope_of(references[0]))
        return Region(tuple(tiles), radius_km, True, references, self._reach_of(tuple(tiles), radius_km))

    def _find_reach(self, numbers: tuple[int, ...], radius_km: float) -> np.ndarray:
        tiles = np.array(numbers)
        centres, limits = self._centres[tiles], chord(radius_km) + self._radii[tiles] + _SLACK
        near = np.unique(np.concatenate(self._tree.query_ball_point(centres, limits + self._widest)))
        gaps = np.linalg.norm(self._centres[near, None] - centres, axis=2)
        reach = self._tile_rows.of(near[(gaps <= limits + self._radii[near, None]).any(axis=1)])
        if self._located < len(self._everything):
            own = self._tile_rows.of(tiles)
            strays = [
                members.of(np.setdiff1d(codes[own], [-1]))
                for members, codes in ((self._strays_by_market, self._markets), (self._strays_by_city, self._cities))
            ]
            reach = np.concatenate([reach, np.sort(np.concatenate(strays))])
        return reach

    def _scope_of(self, row: int) -> np.ndarray:
        if self._markets[row] >= 0:
            return self._by_market.of(self._markets[[row]])
        if not self._located:
            return self._everything
        return self._by_city.of(np.setdiff1d(self._cities[[row]], [-1]))


def _members(codes: np.ndarray, among: np.ndarray | bool = True) -> Adjacency:
    return group_by(np.where(among, codes, -1), int(codes.max(initial=-1)) + 1)
