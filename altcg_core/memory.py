"""Keeping large things in memory no longer than they are needed."""

import threading
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

Value = TypeVar("Value")

_LOADING = threading.RLock()
_LOADED: dict[Callable[..., Any], tuple[Path, Any]] = {}


def last_only(load: Callable[[Path], Value]) -> Callable[[Path], Value]:
    """Remembers the last folder's contents. Unlike `lru_cache`, it lets them go before it loads the next."""

    @wraps(load)
    def remembered(folder: Path) -> Value:
        with _LOADING:
            if _LOADED.get(load, (None,))[0] != folder:
                _LOADED.pop(load, None)
                _LOADED[load] = folder, load(folder)
            return _LOADED[load][1]

    return remembered


def forget() -> None:
    """For when work moves on to another fold."""
    with _LOADING:
        _LOADED.clear()
