"""The next day's refresh on two Dask workers, one of which is killed halfway, beside the same in one process.

The first run and the refresh in one process are those of `scale`, so their figures need not be taken twice.
The scheduler and each worker have a network namespace of their own, joined by virtual cables, and share only the home.
It needs root on Linux, and `ip`. `ratio` is the one process's peak memory over the larger worker's.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from altcg_core.config.settings import Settings
from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.runtime.processes import child_process
from altcg_core.store.home import Home
from altcg_core.store.packed import BYTES_FILE
from benchmarks import reshaping
from benchmarks.commands import ALTCG, measured, measured_command
from benchmarks.marketplace import simulated_folder
from benchmarks.scale import EVENTS_PER_LISTING

_HUB, _WORKERS, _SCHEDULER = "10.77.0.1", ("10.77.1.2", "10.77.2.2"), "tcp://10.77.0.1:8786"
_DASK, _NO_DASHBOARD = (sys.executable, "-m", "dask"), ("--dashboard-address", "127.0.0.1:0")


def run(listings: int = 200_000) -> dict:
    source = simulated_folder(listings, EVENTS_PER_LISTING * listings)
    with tempfile.TemporaryDirectory() as scratch:
        alone, shared, data = Path(scratch) / "alone", Path(scratch) / "shared", Path(scratch) / "data"
        first_run = measured(alone, "run", reshaping.linked(source, data), "--json")
        shutil.copytree(alone, shared)
        reshaping.add_a_day(data)
        one_process = measured(alone, "refresh")
        with _cluster() as (in_hub, workers), ThreadPoolExecutor(1) as pool:
            options = ["--home", str(shared), "--set", f"cluster.scheduler={_SCHEDULER}"]
            running = pool.submit(measured_command, shared, [*in_hub, *ALTCG, "refresh", *options])
            peaks = _watch(running, workers, shared, listings * Settings().systems["best"].k // 2)
            assert workers[0].poll() == -9, "The run ended before a worker was killed."
        assert _lists_of(alone) == _lists_of(shared), "The cluster's lists differ."
    return {
        "ratio": one_process["memory_gb"] / max(peaks),
        "workers_memory_gb": peaks,
        "the first run": first_run,
        "one process": one_process,
        "the process that was started, with the cluster": running.result(),
    }


@contextmanager
def _cluster() -> Iterator[tuple[list[str], list[subprocess.Popen]]]:
    """The start of a command that runs beside the scheduler, and the workers."""
    hub, *spokes = names = [f"altcg-{os.getpid()}-{number}" for number in range(1 + len(_WORKERS))]
    with ExitStack() as stack:

        def start(name: str, *command: str) -> subprocess.Popen:
            return stack.enter_context(child_process(["ip", "netns", "exec", name, *_DASK, *command, *_NO_DASHBOARD]))

        for name in names:
            _ip(f"netns add {name}")
            stack.callback(_ip, f"netns delete {name}")
            _ip(f"-n {name} link set lo up")
        _ip(f"-n {hub} address add {_HUB}/32 dev lo")
        start(hub, "scheduler", "--host", _HUB, "--port", "8786")
        workers = []
        for number, (name, address) in enumerate(zip(spokes, _WORKERS, strict=True)):
            gateway = address.removesuffix(".2") + ".1"
            _ip(f"-n {hub} link add cable{number} type veth peer name cable netns {name}")
            for end, cable, own in ((hub, f"cable{number}", gateway), (name, "cable", address)):
                _ip(f"-n {end} address add {own}/24 dev {cable}")
                _ip(f"-n {end} link set {cable} up")
            _ip(f"-n {name} route add {_HUB} via {gateway}")
            limits = "--nthreads", "1", "--memory-limit", "0", "--no-nanny"
            workers.append(start(name, "worker", _SCHEDULER, "--host", address, *limits))
        yield ["ip", "netns", "exec", hub], workers


def _watch(running: Future, workers: list[subprocess.Popen], home: Path, pairs: int) -> list[float]:
    """Each worker's peak resident set, in GB. The first is killed once about this many pairs are ranked."""
    peaks = [0.0] * len(workers)
    while not running.done():
        for number, worker in enumerate(workers):
            if worker.poll() is None:
                peaks[number] = max(peaks[number], psutil.Process(worker.pid).memory_info().rss / 1e9)
        if workers[0].poll() is None and _ranked_bytes(home) > 4 * pairs:
            workers[0].kill()
            workers[0].wait()
        time.sleep(0.05)
    running.result()
    return peaks


def _ranked_bytes(home: Path) -> int:
    with suppress(FileNotFoundError):  # Scratch folders come and go.
        return sum(file.stat().st_size for file in home.glob(f"artifacts/.*/lists/*/{BYTES_FILE}"))
    return 0


def _lists_of(folder: Path) -> dict[str, str]:
    """The checksum of each file of a home's live lists."""
    return Home(folder).store.get(DeploymentHistory.of(Home(folder)).live.lists["best"].lists).checksums


def _ip(arguments: str) -> None:
    subprocess.run(["ip", *arguments.split()], check=True)
