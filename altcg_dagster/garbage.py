"""Keeping Python's garbage collector from scanning the million objects that Dagster and MLflow import."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def few_full_collections() -> Iterator[None]:
    """Scans old objects a hundredth as often. Young ones, which may hold large arrays, are collected as ever."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, 100 * old)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)


def skip_last_collection() -> None:
    """Leaves what is in memory at exit to the system. Files and databases are closed by then."""
    atexit.register(gc.freeze)
