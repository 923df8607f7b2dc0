"""Running `altcg` as users do, and measuring each stage of it from outside."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from platformdirs import user_cache_path

_GB = 1e9
ALTCG = (sys.executable, "-m", "altcg_dagster.cli")
RELEASE = "bacb845"


def measured(home: Path, *arguments: object, code: Path | None = None) -> dict:
    """`code` is a checkout to run instead of this one."""
    return measured_command(home, [*ALTCG, *map(str, arguments), "--home", str(home)], code)


def released_code() -> Path:
    """The released commit's code. It is kept, and so are the kernels that it compiles.

    `ALTCG_RELEASED` can name a checkout of it.
    """
    folder = Path(os.environ.get("ALTCG_RELEASED") or user_cache_path("altcg") / "benchmarks" / RELEASE)
    if not folder.exists():
        command = ["git", "archive", RELEASE, "altcg_core", "altcg_dagster"]
        archive = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, check=True)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
    return folder


def measured_command(home: Path, command: list[str], code: Path | None = None) -> dict:
    """Memory is the resident set, sampled 20 times a second. A stage is all the artifacts of one kind."""
    began, samples = time.time(), []
    with tempfile.TemporaryFile("w+") as output:
        process, used = psutil.Popen(command, stdout=output, cwd=code), 0.0
        while process.poll() is None:
            samples.append((time.time(), process.memory_info().rss / _GB))
            used = sum(process.cpu_times()[:2])
            time.sleep(0.05)
        if process.returncode:
            raise RuntimeError(f"{command} failed.")
        output.seek(0)
        printed = output.read()
    times, memory = np.array(samples).T
    whole = {"seconds": time.time() - began, "processor_seconds": used, "memory_gb": memory.max()}
    whole["disk_gb"] = _size(home)
    whole |= {"stages": _stages(home, began, times, memory)} | _recalls(printed)
    print(json.dumps(whole), file=sys.stderr)  # An hour's figures must not be lost to a later case's failure.
    return whole


def _stages(home: Path, began: float, times: np.ndarray, memory: np.ndarray) -> dict:
    rows = []
    for manifest in home.glob("artifacts/[!.]*/manifest.json"):
        if (ended := manifest.stat().st_mtime) > began:
            seconds = json.loads(manifest.read_text())["seconds"]
            peak = memory[(times >= ended - seconds - 0.1) & (times <= ended)].max(initial=0)
            rows.append((manifest.parent.name.rpartition("-")[0], seconds, peak, _size(manifest.parent)))
    stages = pd.DataFrame(rows, columns=["kind", "seconds", "memory_gb", "disk_gb"]).groupby("kind")
    totals = stages.agg({"seconds": "sum", "memory_gb": "max", "disk_gb": "sum"})
    return totals.sort_values("seconds", ascending=False).to_dict("index")


def _size(folder: Path) -> float:
    """A file that has several hard links counts once."""
    return (
        sum({(stat := file.stat()).st_ino: stat.st_size for file in folder.rglob("*") if file.is_file()}.values()) / _GB
    )


def _recalls(printed: str) -> dict:
    metrics = json.loads(printed)["metrics"] if printed.startswith("{") else {}
    return {f"recall@{k}": system["co_session"][f"recall@{k}"] for system in metrics.values() for k in (10, 100, 300)}
