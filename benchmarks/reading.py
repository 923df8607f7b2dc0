"""Reading a simulated marketplace for the first time, and again after a day's events and impressions were added.

The second reading is checked against a reading of everything, unless `--size check=0`.
"""

import resource
import tempfile
import time
from pathlib import Path

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.data.logs import GROUP_KEYS, read_log
from altcg_core.stages.input import read_tables, report_of
from altcg_core.store.artifacts import Artifact
from altcg_core.store.disk import sizes_freed_by
from altcg_core.store.home import Home
from benchmarks import reshaping
from benchmarks.marketplace import simulated_folder
from benchmarks.timing import THREADS


def run(listings: int = 200_000, check: int = 1) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        data = reshaping.linked(simulated_folder(listings, 15 * listings), Path(scratch) / "data")
        project, other = (Project(Home(Path(scratch) / name), Settings({"data": str(data)})) for name in "ab")
        first, _ = _measured(project)
        reshaping.add_a_day(data)
        next_day, tables = _measured(project)
        if check:
            whole = read_tables(other)
            assert report_of(tables) == report_of(whole)
            assert all(read_log(tables.path, table).equals(read_log(whole.path, table)) for table in GROUP_KEYS)
    return {"first": first, "next_day": next_day, "listings": listings, "threads": THREADS}


def _measured(project: Project) -> tuple[dict[str, float], Artifact]:
    """Memory is the process's peak so far."""
    wall, processor, tables = time.perf_counter(), time.process_time(), read_tables(project)
    figures = {"seconds": time.perf_counter() - wall, "processor_seconds": time.process_time() - processor}
    figures["memory_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return figures | {"new_disk_gb": sum(sizes_freed_by([tables.folder])) / 1e9}, tables
