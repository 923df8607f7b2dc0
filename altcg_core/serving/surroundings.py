"""Finding the published listings around a position or in a named place, without a pass over the catalog."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from altcg_core.data.catalog import PLACE_LEVELS, Catalog
from altcg_core.lists.geo import EARTH_KM, chord
from altcg_core.lists.sparse import group_by

PLACE_COLUMNS = ("market", *PLACE_LEVELS)
_RUN, _FIRST_RUNS, _GROWTH, _SLACK = 128, 32, 4, 1e-9
_FINEST_FIRST = ("neighborhood", "city", "market", "region", "country")


class Surroundings:
    """An index of one catalog. Its rows follow a map curve, so each short run of them fits in a small sphere."""

    def __init__(self, catalog: Catalog) -> None:
        self._points = points = catalog.points[: catalog.located.sum()]
        starts = np.arange(0, len(points), _RUN)
        lows, highs = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
        self._centres, self._radii = (lows + highs) / 2, np.linalg.norm(highs - lows, axis=1) / 2 + _SLACK

        # A place is one combination of the five names.
        codes = pd.DataFrame({name: catalog.codes(name) for name in PLACE_COLUMNS})
        places = codes.groupby(list(PLACE_COLUMNS), sort=False).ngroup().to_numpy(np.int32, copy=True)
        self._members = group_by(places, int(places.max()) + 1)
        self._unlocated = group_by(np.where(catalog.located, -1, places), int(places.max()) + 1)
        self._names = catalog.table.select(PLACE_COLUMNS).take(self._members.targets[self._members.offsets[:-1]])
        self._codes, self._code_of = {}, {}
        for name in PLACE_COLUMNS:
            coded = pc.dictionary_encode(pc.utf8_lower(self._names[name])).combine_chunks()
            self._codes[name] = coded.indices.fill_null(-1).to_numpy()
            self._code_of[name] = {text: code for code, text in enumerate(coded.dictionary.to_pylist())}

    @property
    def has_positions(self) -> bool:
        return len(self._points) > 0

    def nearest(self, point: np.ndarray, radius_km: float) -> Iterator[np.ndarray]:
        """Ever more of the rows within the radius, the nearest first. The last holds them all."""
        gaps, limit = self._gaps(point), chord(radius_km) + _SLACK
        runs, count = np.flatnonzero(gaps <= limit), _FIRST_RUNS
        runs = runs[np.argsort(gaps[runs])]
        while True:
            rows = (np.sort(runs[:count])[:, None] * _RUN + np.arange(_RUN)).ravel()
            rows = rows[rows < len(self._points)].astype(np.int32)
            apart = np.linalg.norm(self._points[rows] - point, axis=1)
            sure = np.flatnonzero(apart <= (gaps[runs[count]] if count < len(runs) else limit))
            yield rows[sure[np.argsort(apart[sure], kind="stable")]]
            if count >= len(runs):
                return
            count *= _GROWTH

    def closest(self, point: np.ndarray) -> tuple[int, float]:
        """The nearest row at any distance, and that distance in kilometres."""
        row = next(rows for rows in self.nearest(point, np.inf) if len(rows))[0]
        return int(row), float(2 * EARTH_KM * np.arcsin(min(np.linalg.norm(self._points[row] - point) / 2, 1)))

    def in_places_like(self, names: dict[str, Any], most: int, unlocated: bool = False) -> np.ndarray:
        """About `most` rows, from the places that share most with these names. With `unlocated`, only those."""
        members, shared = self._unlocated if unlocated else self._members, np.zeros(len(self._names), np.int8)
        if not len(members.targets):
            return members.targets
        for name in PLACE_COLUMNS:
            shared = shared * 2 + self._matches(name, names[name])
        places = np.argsort(-shared, kind="stable")
        places = places[shared[places] > 0] if self.has_positions else places
        return members.of(places[: np.searchsorted(np.cumsum(members.degrees()[places]), most) + 1])[:most]

    def has_place(self, names: dict[str, Any]) -> bool:
        """Whether some listing is in a place that has all the given names."""
        return bool(self._having(names).any())

    def completed(self, names: dict[str, Any]) -> dict[str, Any]:
        """The names, with those of larger areas filled in from the biggest place that has all the given ones."""
        given = [name for name in _FINEST_FIRST if names[name] is not None]
        if not (given and (fits := self._having(names)).any()):
            return names
        biggest = self._names.slice(int((self._members.degrees() * fits).argmax()), 1).to_pylist()[0]
        larger = _FINEST_FIRST[_FINEST_FIRST.index(given[0]) :]
        return names | {name: biggest[name] for name in larger if names[name] is None}

    def _gaps(self, point: np.ndarray) -> np.ndarray:
        """For each run, a distance that none of its listings is nearer than."""
        offsets = self._centres - point
        return np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) - self._radii

    def _having(self, names: dict[str, Any]) -> np.ndarray:
        return np.all([self._matches(name, text) for name, text in names.items() if text is not None], axis=0)

    def _matches(self, name: str, text: str | None) -> np.ndarray:
        lowered = text and pc.utf8_lower(text).as_py()
        return self._codes[name] == self._code_of[name].get(lowered, -2)
