"""Decorators that compile Python functions to machine code with Numba. Such a function is called a kernel."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from platformdirs import user_cache_path

_config: Any = numba.config
_PACKAGE = Path(__file__).parents[1]
# Numba notices a change to a kernel's own file, but not to the files of kernels that it calls.
_SHARED_KERNELS = ("lists/*.py", "rules/*.py", "data/amenities.py", "search/vectors.py", "sources/walk/algebra.py")
_VERSION = hashlib.sha256(b"".join(f.read_bytes() for name in _SHARED_KERNELS for f in sorted(_PACKAGE.glob(name))))
_CACHE = Path(_config.CACHE_DIR or user_cache_path("altcg")) / f"kernels-{_VERSION.hexdigest()[:12]}"


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit`, cached on disk and free of the GIL, so that threads can run kernels side by side."""
    if function is None:
        return lambda decorated: kernel(decorated, **options)
    usual, _config.CACHE_DIR = _config.CACHE_DIR, str(_CACHE)
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    finally:
        _config.CACHE_DIR = usual


def inner_kernel(function: Callable[..., Any]) -> Any:
    """`kernel`, for a function that other kernels call once for each list, and that allocates no array.

    It skips Numba's costly reference counting.
    """
    return kernel(function, _nrt=False)
