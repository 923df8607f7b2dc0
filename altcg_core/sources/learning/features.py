"""Listing attributes as model input: the attribute groups of the ensemble paper (5.4)."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from scipy.spatial.transform import Rotation

from altcg_core.data.catalog import PLACE_LEVELS, Catalog
from altcg_core.lists.geo import EARTH_KM
from altcg_core.sources.learning.settings import LearningSettings

_NUMBERS = {
    "structure": ("bedrooms", "bathrooms", "sleeps", "price"),
    "policies": ("pets_allowed", "children_allowed", "free_cancellation"),
    "quality": ("rating", "review_count", "premier"),
}
_CATEGORIES = {
    "structure": ("property_type",),
    "location": ("market", *PLACE_LEVELS),
    "policies": ("cancellation_policy",),
}
_LONGEST_WAVE_KM, _SHORTEST_WAVE_KM, _MOST_WAVELENGTHS = 70, 0.4, 10
_WAVES_PER_LENGTH = 6
_MOST_DEVIATIONS = 4
_CHUNK = 65_536


class FeatureArrays(NamedTuple):
    """The listings' attributes as model input, a row for each listing."""

    numbers: np.ndarray
    """For each numeric attribute: its standardized logarithm, a quadratic term, and whether it is missing."""
    waves: np.ndarray
    """Fourier features of the position."""
    amenities: np.ndarray
    """Whether the listing has each amenity, less the share of listings that do."""
    tokens: np.ndarray
    """A code for each categorical attribute, which is 0 where the value is missing or new."""


class FeatureEncoder(BaseModel):
    """Turns listing attributes into model input, by scales and vocabularies that `fit` takes from a catalog.

    It is stored with a model, so that a later catalog is encoded in the same way. Empty columns are left out.
    """

    scales: dict[str, tuple[float, float]]
    """The mean and deviation of each number's logarithm."""
    categories: dict[str, list[str]]
    amenities: dict[str, float]
    """The share of listings that have each."""
    wavelengths_km: list[float]

    @classmethod
    def fit(cls, catalog: Catalog, settings: LearningSettings) -> Self:
        """Take the scales and vocabularies of the attribute groups in `settings.features` from a catalog."""
        scales, categories, amenities = {}, {}, {}
        own = catalog.own_columns
        numbers = _NUMBERS | {"own": tuple(name for name in own if own[name] != "category")}
        texts = _CATEGORIES | {"own": tuple(name for name in own if own[name] == "category")}
        for group in settings.features:
            for name in numbers.get(group, ()):
                values = _logarithm(catalog, name)
                if not np.isnan(values).all():
                    scales[name] = float(np.nanmean(values)), float(np.nanstd(values)) or 1.0
            for name in texts.get(group, ()):
                values, counts = pc.value_counts(_category(catalog, name).drop_null()).flatten()
                shared = values.filter((counts.to_numpy() > 1) & (counts.to_numpy() < len(catalog)))
                if len(shared):
                    categories[name] = sorted(shared.to_pylist())
        if "amenities" in settings.features:
            matrix, names = catalog.amenity_matrix()
            shares = np.bincount(matrix.indices, minlength=len(names)) / max(len(catalog), 1)
            amenities = dict(zip(names[: settings.amenities], shares.tolist(), strict=False))
        located = "location" in settings.features and bool(catalog.located.any())
        # Position may fill up to half of an embedding.
        count = min(settings.dimensions // (2 * _WAVES_PER_LENGTH), _MOST_WAVELENGTHS) * located
        lengths = np.geomspace(_LONGEST_WAVE_KM, _SHORTEST_WAVE_KM, count).tolist()
        return cls(scales=scales, categories=categories, amenities=amenities, wavelengths_km=lengths)

    @property
    def widths(self) -> tuple[int, int, int]:
        """How many columns `numbers`, `waves` and `amenities` have."""
        return 3 * len(self.scales), _WAVES_PER_LENGTH * len(self.wavelengths_km), len(self.amenities)

    @property
    def token_count(self) -> int:
        """The rows that a table of category vectors needs, with row 0 for missing values."""
        return 1 + sum(map(len, self.categories.values()))

    def apply(self, catalog: Catalog) -> FeatureArrays:
        """Encode every listing of a catalog."""
        numbers, waves, amenities = (np.zeros((len(catalog), width), np.float16) for width in self.widths)
        for column, (name, (mean, deviation)) in enumerate(self.scales.items()):
            values = ((_logarithm(catalog, name) - mean) / deviation).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
            numbers[:, 3 * column : 3 * column + 3] = np.nan_to_num([values, (values**2 - 1) / 2, np.isnan(values)]).T
        if self.wavelengths_km:
            for start in range(0, len(catalog), _CHUNK):
                waves[start : start + _CHUNK] = _waves(catalog.points[start : start + _CHUNK], self.wavelengths_km)
        if self.amenities:
            matrix, names = catalog.amenity_matrix()
            columns = pc.index_in(pa.array(self.amenities, pa.string()), pa.array(names, pa.string()))
            listed, shares = columns.is_valid().to_numpy(False), np.array(list(self.amenities.values()), np.float16)
            for start in range(0, len(catalog), _CHUNK):
                part, filled = matrix[start : start + _CHUNK], amenities[start : start + _CHUNK]
                filled[:, listed] = part[:, columns.drop_null().to_numpy()].toarray()
                filled[np.diff(part.indptr) > 0] -= shares
        tokens, first = np.zeros((len(catalog), max(len(self.categories), 1)), np.int32), 1
        for column, (name, known) in enumerate(self.categories.items()):
            tokens[:, column] = pc.add(pc.index_in(_category(catalog, name), pa.array(known)), first).fill_null(0)
            first += len(known)
        return FeatureArrays(numbers, waves, amenities, tokens)


def _logarithm(catalog: Catalog, name: str) -> np.ndarray:
    values = catalog.number(name)
    return np.sign(values) * np.log1p(np.abs(values), dtype=np.float64)


def _category(catalog: Catalog, name: str) -> pa.Array:
    """A neighborhood is named with its city, and a city with its country."""
    within = {"neighborhood": "city", "city": "country"}.get(name)
    values = catalog.table[name]
    if within:
        values = pc.binary_join_element_wise(values, catalog.table[within].fill_null(""), ", ")
    return pc.utf8_lower(values).combine_chunks()


def _waves(points: np.ndarray, lengths_km: list[float]) -> np.ndarray:
    """Sines and cosines of position. The product of two listings' waves falls with their distance, anywhere."""
    # Three axes at right angles for each wavelength, turned so that the wavelengths' echoes do not line up.
    turns = np.outer(np.arange(1, len(lengths_km) + 1), np.sqrt([2, 3, 5]))
    axes = Rotation.from_euler("xyz", turns).as_matrix() * 2 * np.pi * EARTH_KM / np.reshape(lengths_km, (-1, 1, 1))
    phases = np.einsum("la,wa->lw", points, axes.reshape(-1, 3))
    return np.nan_to_num(np.hstack([np.sin(phases), np.cos(phases)]))
