"""Decorators that compile Python functions to machine code with Numba. Such a function is called a kernel."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

from altcg_core.runtime.kernel_cache import FOLDER

_config: Any = numba.config
CALLED: list[tuple[str, tuple[Any, ...]]] = []
"""Each kernel that this process has needed, with its arguments' types."""


class _SharedCache(FunctionCache):
    """A kernel's files on disk. Without a lock, two processes could give two of its variants the same file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        usual, _config.CACHE_DIR = _config.CACHE_DIR, str(FOLDER)
        try:
            super().__init__(function)
        finally:
            _config.CACHE_DIR = usual
        self._kernel_name = f"{function.__module__}.{function.__name__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        CALLED.append((self._kernel_name, signature))
        with self._locked():
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with self._locked():
            super().save_overload(signature, compiled)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        (folder := Path(self.cache_path)).mkdir(parents=True, exist_ok=True)
        with (folder / f"{self._kernel_name}.lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit`, cached on disk and free of the GIL, so that threads can run kernels side by side.

    Users wait for each to compile once. Slices that are assigned arrays, `np.diff`, `np.hstack` and `np.searchsorted`
    each take seconds of that, so kernels use plain loops, and leave such calls to the Python around them.
    """
    if function is None:
        return lambda decorated: kernel(decorated, **options)
    options |= {"no_cfunc_wrapper": True}
    compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if compiled is not function:  # As it is under NUMBA_DISABLE_JIT.
        compiled._cache, for_types = _SharedCache(function), compiled.get_call_template
        # Otherwise a kernel is compiled again for each constant that another kernel hands it.
        compiled.get_call_template = lambda given, named: for_types(tuple(map(numba.types.unliteral, given)), named)
    return compiled


def inner_kernel(function: Callable[..., Any]) -> Any:
    """`kernel`, for a function that other kernels call once for each list, and that allocates no array.

    It skips Numba's costly reference counting.
    """
    return kernel(function, _nrt=False)
