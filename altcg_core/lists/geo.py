"""Distances between listings. Positions are points on the unit sphere, so longitude 180 needs no special case."""

import numpy as np
from numba import uint32

from altcg_core.runtime.jit import inner_kernel, kernel

EARTH_KM = 6371.0088
CURVE_BITS = 26
_NEAR = np.float32((120 / EARTH_KM) ** 2)


def unit_vectors(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Coordinates in degrees as (x, y, z) points on the unit sphere."""
    lat, lon = np.radians(latitude), np.radians(longitude)
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def chord(km: float) -> float:
    """A distance along the earth's surface, as the straight-line distance between two unit vectors."""
    return float(2 * np.sin(min(km / EARTH_KM, np.pi) / 2))


def curve_positions(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Z-order (Morton) codes of coordinates. Codes that share their leading bits lie in one square cell."""
    x, y = (((degrees + 180) / 360 * (2**CURVE_BITS - 1)).astype(np.int64) for degrees in (longitude, latitude))
    return _interleaved(x, y)


@kernel
def _interleaved(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    positions = np.zeros(len(x), np.int64)
    for i in range(len(x)):
        for bit in range(CURVE_BITS):
            positions[i] |= ((x[i] >> bit & 1) << 2 * bit) | ((y[i] >> bit & 1) << 2 * bit + 1)
    return positions


@kernel(inline="always")
def squared_chord(points: np.ndarray, a: int, b: int) -> float:
    """The squared straight-line distance between two rows of `points`. NaN if either has no coordinates."""
    x, y, z = points[a, 0] - points[b, 0], points[a, 1] - points[b, 1], points[a, 2] - points[b, 2]
    return x * x + y * y + z * z


@kernel(inline="always")
def surface_km(squared: float) -> float:
    """A squared chord as a great-circle distance."""
    return _series(squared) if squared <= _NEAR else 2 * EARTH_KM * np.arcsin(np.minimum(np.sqrt(squared) / 2, 1.0))


@kernel(inline="always")
def _series(squared: float) -> np.float32:
    """`surface_km` by a Taylor series. Up to 120 km it is exact to float32, and several times faster."""
    small = np.float32(squared)
    return np.float32(EARTH_KM) * np.sqrt(small) * (np.float32(1) + small * np.float32(1 / 24))


@inner_kernel
def to_km(squared: np.ndarray) -> None:
    """Turn squared chords into great-circle distances, in place. Where all are near, the loop is vectorized."""
    far = 0
    for i in range(len(squared)):
        far += squared[i] > _NEAR
    if far:
        for i in range(len(squared)):
            squared[i] = surface_km(squared[i])
    else:
        for i in range(len(squared)):
            squared[i] = _series(squared[i])


@kernel
def km_between(points: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The great-circle distance between rows `a[i]` and `b[i]` of `points`, which are unit vectors. NaN if unknown."""
    km = np.empty(len(a), np.float32)
    for i in range(len(a)):
        km[i] = squared_chord(points, uint32(a[i]), uint32(b[i]))
    to_km(km)
    return km
