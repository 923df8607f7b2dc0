"""How every benchmark measures time."""

import time
from collections.abc import Callable, Mapping

import psutil

from altcg_core.runtime.parallel import available_threads

THREADS = available_threads()


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of several times, in seconds.

    On one core, as under `taskset -c 0`, it is processor time, which other work on the machine disturbs far less.
    """
    times, clock = [], processor_time if THREADS == 1 else time.perf_counter
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def side_by_side(contenders: Mapping[str, Callable[[], object]], repeats: int = 3) -> dict[str, float]:
    """Each one's `best_time`. They take turns, so that a busy spell of the machine slows all alike."""
    rounds = [{name: best_time(work, 1) for name, work in contenders.items()} for _ in range(repeats)]
    return {name: min(times[name] for times in rounds) for name in contenders}


def ratio_of(seconds: Mapping[str, float]) -> float:
    """The fastest peer's time over altcg's."""
    return min(own for name, own in seconds.items() if name != "altcg") / seconds["altcg"]


def processor_time() -> float:
    """Of this process and of its children that have ended."""
    return time.process_time() + sum(psutil.Process().cpu_times()[2:4])
