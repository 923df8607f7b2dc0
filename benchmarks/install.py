"""The size of `uv tool install`, and the time of the first two runs after it on a small simulated catalog.

The first run finds no compiled kernels and no bytecode. `--size record=1` instead writes runtime/usual_kernels.jsonl
again, which is needed when the default run's kernels, or the types of their arguments, have changed.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from altcg_core.runtime.warm_up import USUAL_KERNELS
from altcg_core.store.disk import size_of
from benchmarks.marketplace import simulated_folder

_CHECKOUT = Path(__file__).parents[1]
_RECORDING = """import sys
from altcg_core.runtime.warm_up import USUAL_KERNELS, used_kernels
from altcg_dagster.cli import main
main(sys.argv[1:], standalone_mode=False)
USUAL_KERNELS.write_text("".join(line + "\\n" for line in used_kernels()))"""


def run(listings: int = 300, record: int = 0) -> dict:
    data = simulated_folder(listings, 15 * listings)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if record:  # The second run loads compiled kernels, and so needs only those that Python calls.
            for home in ("first", "second"):
                command = [sys.executable, "-c", _RECORDING, "run", data, "--home", folder / home]
                subprocess.run(command, cwd=_CHECKOUT, stdout=sys.stderr, check=True)
            return {"kernels": len(USUAL_KERNELS.read_text().splitlines())}
        own = {
            "UV_TOOL_DIR": folder / "tools",
            "UV_TOOL_BIN_DIR": folder / "bin",
            "NUMBA_CACHE_DIR": folder / "kernels",
        }
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")} | own
        install = ["uv", "tool", "install", "--quiet", "--reinstall-package", "altcg", "--python", sys.executable]
        subprocess.run([*install, _CHECKOUT], env=environment, check=True)
        result: dict = {"install_gb": size_of(folder / "tools") / 1e9}
        for name in ("first_run", "second_run"):
            result[name] = _timed([folder / "bin/altcg", "run", data, "--home", name], folder, environment)
    return result | {"listings": listings}


def _timed(command: list, folder: Path, environment: dict) -> dict[str, float]:
    """Processor time includes that of the helpers, which work on the other cores."""
    start, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, cwd=folder, env=environment, stdout=sys.stderr, check=True)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return {"seconds": time.perf_counter() - start, "processor_seconds": used}
