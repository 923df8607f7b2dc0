"""The service's metrics for Prometheus. With several workers, any of them gives the sums of all."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache

import psutil
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from altcg_core.serving.watcher import Watcher

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
"""Where it is set before a process starts, the library keeps that process's counts in a file there."""
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 10)


class Metrics(Collector):
    """One worker's counters, and what it reads when it is asked."""

    def __init__(self, watcher: Watcher, problems: Callable[[], Mapping[str, str]]) -> None:
        self._watcher, self._problems, self._registry = watcher, problems, CollectorRegistry()
        self._is_shared = SHARED_FOLDER_VARIABLE in os.environ
        own = None if self._is_shared else self._registry
        about = "Time to answer, by route and status."
        self.timer = cache(
            Histogram("altcg_request_seconds", about, ["route", "status"], registry=own, buckets=_BUCKETS).labels
        )
        self.lists = cache(
            Counter("altcg_lists", "Lists answered, by what ordered them.", ["order"], registry=own).labels
        )
        self.arms = cache(Counter("altcg_test_lists", "Lists of each A/B arm.", ["test", "arm"], registry=own).labels)
        self.lost = Counter("altcg_lost_lists", "Lists that could not be written to the served log.", registry=own)
        for order in ("stored", "reranker", "lookalike"):
            self.lists(order)
        self._registry.register(self)
        if self._is_shared:
            MultiProcessCollector(self._registry)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        ages = GaugeMetricFamily("altcg_cutoff_age_seconds", "Time since each live cutoff.", labels=["system"])
        for system, live in self._watcher.live.items():
            ages.add_metric([system], time.time() - live.publication.midnight / 1e6)
        yield ages
        yield GaugeMetricFamily("altcg_refresh_problems", "The problems that /health names.", len(self._problems()))
        first, seconds, resident = psutil.Process(os.getppid() if self._is_shared else None), 0.0, 0
        for process in (first, *first.children(recursive=True)):
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])  # With those of children that have ended.
                resident += process.memory_info().rss
        yield CounterMetricFamily("process_cpu_seconds", "CPU time of all the service's processes.", seconds)
        about = "Resident memory of all the service's processes. Mapped files count once in each."
        yield GaugeMetricFamily("process_resident_memory_bytes", about, resident)
