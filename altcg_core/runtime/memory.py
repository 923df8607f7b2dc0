"""Keeping large things in memory no longer than they are needed."""

import ctypes
import platform
import threading
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

Value = TypeVar("Value")

_LOADING = threading.RLock()
_LOADED: dict[Callable[..., Any], tuple[Path, Any]] = {}


def cache_last(load: Callable[[Path], Value]) -> Callable[[Path], Value]:
    """Decorate a loader so that it keeps the last folder's contents.

    Unlike `lru_cache`, it frees them before it loads the next, so two are never in memory at once.
    """

    @wraps(load)
    def cached(folder: Path) -> Value:
        with _LOADING:
            if _LOADED.get(load, (None,))[0] != folder:
                _LOADED.pop(load, None)
                trim_memory()
                _LOADED[load] = folder, load(folder)
            return _LOADED[load][1]

    return cached


def unload_all() -> None:
    """Free what every `cache_last` loader holds, as when a run moves on to another fold."""
    with _LOADING:
        _LOADED.clear()
    trim_memory()


def trim_memory() -> None:
    """Return freed memory to the system. Otherwise each stage's peak would add to the last one's."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
