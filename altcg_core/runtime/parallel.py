"""Work on shards of listings, side by side."""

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
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shards(references: np.ndarray) -> list[np.ndarray]:
    """Runs of neighbouring rows: short enough to bound memory, and enough of them to keep threads busy."""
    size = int(np.clip(-(-len(references) // 8), 128, MAX_SHARD))
    return [references[start : start + size] for start in range(0, len(references), size)]


def progress(description: str, total: int, unit: str) -> tqdm:
    """A bar on standard error, shown in a terminal once the work has taken a second."""
    return tqdm(total=total, desc=description, unit=unit, delay=1, leave=False, disable=None)


def in_parallel(
    context: Callable[[Item], Value], items: Sequence[Item], threads: int, description: str
) -> Iterator[Value]:
    """Results in order. Only a few are in flight at once, so a slow consumer bounds memory."""
    with ThreadPoolExecutor(threads) as pool, progress(description, len(items), "shard") as bar:
        running: deque[Future[Value]] = deque()
        for item in items:
            running.append(pool.submit(context, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
                bar.update()
        for future in running:
            yield future.result()
            bar.update()


def together(threads: int, *jobs: Callable[[], Any]) -> list[Any]:
    """The results of unlike jobs, done side by side."""
    with ThreadPoolExecutor(threads) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]
