"""Handing a function to other processes through a file, whose arrays they map into memory and do not load.

The function is pickled with all that it refers to, such as a fold's tables. Rows follow a map curve, so a call for
some neighbouring listings touches only a few pages of each array, and only those are read.
"""

import inspect
import mmap
import pickle
import pkgutil
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any, cast

import cloudpickle
from numba.core.dispatcher import Dispatcher

from altcg_core.errors import AltcgError
from altcg_core.runtime.code import installed_version
from altcg_core.runtime.plugin_code import PLUGIN_VERSIONS, reduced

_ALIGNMENT = 64
_OF_ONE_PROCESS = ("faiss", "torch", "triton")
"""The objects of these libraries belong to a device, or would be copied whole."""
_OPENING = threading.Lock()


class LazyFunction:
    """A function that `prepare(*arguments)` builds at its first call."""

    def __init__(self, prepare: Callable[..., Callable[[Any], Any]], *arguments: Any) -> None:
        self.recipe, self._lock = (prepare, *arguments), threading.Lock()
        self.prepared: Callable[[Any], Any] | None = None

    def __call__(self, item: Any) -> Any:
        with self._lock:
            self.prepared = self.prepared or self.recipe[0](*self.recipe[1:])
        return self.prepared(item)


@dataclass(frozen=True)
class MappedFunction:
    """A function that lies in a file. It is itself only a few bytes, and any process that sees the file can call it."""

    file: Path
    bounds: tuple[tuple[int, int], ...]
    """Where each array starts and stops in the file, and last of all the pickle."""
    code: str

    @classmethod
    def write(cls, function: Callable[[Any], Any], file: Path) -> "MappedFunction":
        """A `LazyFunction` goes as it was prepared. If that cannot be pickled, each process prepares it for itself."""
        try:
            parts = _Pickler(as_prepared=True).parts_of(function)
        except (pickle.PicklingError, TypeError, ValueError):
            parts = _Pickler(as_prepared=False).parts_of(function)
        bounds = []
        with file.open("wb") as output:
            for part in parts:
                output.write(bytes(-output.tell() % _ALIGNMENT))
                bounds.append((output.tell(), output.tell() + output.write(part)))
        return cls(file, tuple(bounds), installed_version())

    def __call__(self, item: Any) -> Any:
        with _OPENING:
            function, pages = _opened(self)
        try:
            return function(item)
        finally:
            pages.madvise(mmap.MADV_DONTNEED)  # Otherwise the pages of every region so far would add up.


def close_mapped_function() -> None:
    """Let go of the file that this process last mapped, so that removing it frees the disk."""
    _opened.cache_clear()


@lru_cache(maxsize=1)
def _opened(mapped: MappedFunction) -> tuple[Callable[[Any], Any], mmap.mmap]:
    if mapped.code != installed_version():
        raise AltcgError("A Dask worker has another version of altcg. Install the same one, and restart the workers.")
    with mapped.file.open("rb") as stored:
        # Copy-on-write, because Numba would compile each kernel again for read-only arrays.
        pages = mmap.mmap(stored.fileno(), 0, access=mmap.ACCESS_COPY)
    *arrays, pickled = (memoryview(pages)[start:stop] for start, stop in mapped.bounds)
    return pickle.loads(pickled, buffers=arrays), pages


class _Pickler(cloudpickle.Pickler):
    """Keeps the contents of arrays out of the pickle."""

    def __init__(self, as_prepared: bool) -> None:
        self._as_prepared, self._output, self._arrays = as_prepared, BytesIO(), list[pickle.PickleBuffer]()
        super().__init__(self._output, protocol=5, buffer_callback=self._arrays.append)

    def parts_of(self, function: Callable[[Any], Any]) -> list[memoryview]:
        self.dump(function)
        return [*(array.raw() for array in self._arrays), self._output.getbuffer()]

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, LazyFunction):
            return (_itself, (obj.prepared,)) if self._as_prepared and obj.prepared else (LazyFunction, obj.recipe)
        if isinstance(obj, type) and obj in PLUGIN_VERSIONS:
            return reduced(obj)
        if isinstance(obj, Dispatcher) and "<locals>" not in (name := cast(Any, obj).__qualname__):
            return pkgutil.resolve_name, (f"{obj.__module__}:{name}",)  # By name, it is found compiled.
        if isinstance(obj, type(_opened)) and inspect.ismethod(obj.__wrapped__):
            return _cached, (obj.__wrapped__, obj.cache_info().maxsize)
        if type(obj).__module__.partition(".")[0] in _OF_ONE_PROCESS:
            raise pickle.PicklingError(f"A {type(obj).__name__} stays in its own process.")
        return super().reducer_override(obj)


def _itself(value: Any) -> Any:
    return value


def _cached(method: Callable[..., Any], size: int | None) -> Callable[..., Any]:
    return lru_cache(size)(method)
