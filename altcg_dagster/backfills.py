"""Judging several cutoffs side by side. This process takes a share of them, and each worker process another."""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from typing import IO

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.errors import AltcgError
from altcg_core.runtime.processes import child
from altcg_core.store.artifacts import Artifact
from altcg_core.store.home import Home
from altcg_dagster.pipeline import pipeline
from altcg_dagster.plans import Plan
from altcg_dagster.resources import Context

Tell = Callable[[str], None]
_NOTICE = "notice: "


def judge_cutoffs(
    project: Project, tables: Artifact, systems: Sequence[str], cutoffs: Sequence[date], limit: int, tell: Tell
) -> None:
    if not (count := min(limit, len(cutoffs))):
        return
    project = project.changed({"threads": max(1, project.settings.threads // count)})
    task = {"home": project.home.folder, "settings": project.settings.given, "input": tables.name, "systems": systems}
    with ThreadPoolExecutor(count) as listeners, ExitStack() as stack:
        workers = []
        for share in range(1, count):
            worker = stack.enter_context(
                child([sys.executable, "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            assert worker.stdin and worker.stdout
            with worker.stdin:  # Not an argument, since settings may hold a password.
                worker.stdin.write(json.dumps(task | {"cutoffs": cutoffs[share::count]}, default=str).encode())
            workers.append(worker)
            listeners.submit(_relay, worker.stdout, tell)
        _judge(project, tables, systems, cutoffs[::count], tell)
        if [worker for worker in workers if worker.wait()]:
            raise AltcgError("Some cutoffs failed. The others are stored, and the same command builds what is left.")


def _judge(project: Project, tables: Artifact, systems: Sequence[str], cutoffs: Sequence[date], tell: Tell) -> None:
    with pipeline(Context(project, tables, tell), systems, cutoffs) as steps:
        for cutoff in cutoffs:
            tell(f"Building {cutoff}.")
            steps.materialize(Plan(cutoff, judged=systems))


def _relay(output: IO[bytes], tell: Tell) -> None:
    with output:
        for line in map(bytes.decode, output):
            if line.startswith(_NOTICE):
                tell(json.loads(line.removeprefix(_NOTICE)))


def _work() -> None:
    def tell(notice: str) -> None:
        print(_NOTICE + json.dumps(notice), flush=True)

    task = json.load(sys.stdin)
    project = Project(Home(Path(task["home"])), Settings(task["settings"]))
    cutoffs = [date.fromisoformat(day) for day in task["cutoffs"]]
    try:
        _judge(project, project.home.store.get(task["input"]), task["systems"], cutoffs, tell)
    except AltcgError as error:
        tell(str(error))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    _work()
