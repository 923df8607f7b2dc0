"""How every benchmark measures time."""

import time
from collections.abc import Callable

from altcg_core.runtime.parallel import available_threads

THREADS = available_threads()


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of several wall-clock times, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
