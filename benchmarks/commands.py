"""Running `altcg` as users do, and measuring each stage of it from outside."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

_GB = 1e9


def measured(home: Path, *arguments: object) -> dict:
    return measured_command(
        home, [sys.executable, "-m", "altcg_dagster.cli", *map(str, arguments), "--home", str(home)]
    )


def measured_command(home: Path, command: list[str]) -> dict:
    """Memory is the resident set, sampled 20 times a second. A stage is all the artifacts of one kind."""
    began, samples = time.time(), []
    with tempfile.TemporaryFile("w+") as output:
        process, used = psutil.Popen(command, stdout=output), 0.0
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
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / _GB


def _recalls(printed: str) -> dict:
    metrics = json.loads(printed)["metrics"] if printed.startswith("{") else {}
    return {
        f"simulated_recall@{k}": system["co_session"][f"recall@{k}"]
        for system in metrics.values()
        for k in (10, 100, 300)
    }
