"""Positions as points on the unit sphere, where longitude 180 and the poles are nothing special."""

import numpy as np
from numba import uint32

from altcg_core.runtime.jit import inner_kernel, kernel

EARTH_KM = 6371.0088
CURVE_BITS = 26
_NEAR = np.float32((120 / EARTH_KM) ** 2)


def unit_vectors(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    lat, lon = np.radians(latitude), np.radians(longitude)
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def chord(km: float) -> float:
    """The straight line between two unit vectors that lie this far apart along the surface."""
    return float(2 * np.sin(min(km / EARTH_KM, np.pi) / 2))


def curve_positions(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Positions along a Z-order curve. Those that share their leading bits lie in one square cell."""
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
    """NaN where either listing has no coordinates."""
    x, y, z = points[a, 0] - points[b, 0], points[a, 1] - points[b, 1], points[a, 2] - points[b, 2]
    return x * x + y * y + z * z


@kernel(inline="always")
def surface_km(squared: float) -> float:
    return _series(squared) if squared <= _NEAR else 2 * EARTH_KM * np.arcsin(np.minimum(np.sqrt(squared) / 2, 1.0))


@kernel(inline="always")
def _series(squared: float) -> np.float32:
    """Up to 120 km it is exact to float32, and several times faster than the arcsine."""
    small = np.float32(squared)
    return np.float32(EARTH_KM) * np.sqrt(small) * (np.float32(1) + small * np.float32(1 / 24))


@inner_kernel
def to_km(squared: np.ndarray) -> None:
    """In place. Where all are near, the loop has no branch and is vectorized."""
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
def distances_km(points: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    km = np.empty(len(a), np.float32)
    for i in range(len(a)):
        km[i] = squared_chord(points, uint32(a[i]), uint32(b[i]))
    to_km(km)
    return km
