"""Running functions on a pool of threads, with a progress bar."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

Item = TypeVar("Item")
Value = TypeVar("Value")

MAX_SHARD = 2048


def available_threads() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shards(references: np.ndarray) -> list[np.ndarray]:
    """Split references into shards: runs short enough to bound memory, and enough of them to keep threads busy."""
    size = int(np.clip(-(-len(references) // 8), 128, MAX_SHARD))
    return [references[start : start + size] for start in range(0, len(references), size)]


def progress(description: str, total: int, unit: str) -> tqdm:
    """A progress bar on standard error. It appears only in a terminal, and only after a second."""
    return tqdm(total=total, desc=description, unit=unit, delay=1, leave=False, disable=None)


def in_parallel(
    function: Callable[[Item], Value], items: Sequence[Item], threads: int, description: str
) -> Iterator[Value]:
    """Yield `function(item)` for each item, in order, computed on a pool of threads.

    Only a few items are in flight at once, so a slow consumer bounds memory.
    """
    with ThreadPoolExecutor(threads) as pool, progress(description, len(items), "shard") as bar:
        running: deque[Future[Value]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
                bar.update()
        for future in running:
            yield future.result()
            bar.update()


def run_concurrently(threads: int, *jobs: Callable[[], Any]) -> list[Any]:
    """Call several functions at once on a pool of threads, and return their results in order."""
    with ThreadPoolExecutor(threads) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]
