"""The service under `wrk`, on loopback: lookups of random ids beside an empty route, and re-ranking 300 candidates.

`ratio` is the rate of plain lookups over that of the empty route, on the same server.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pyarrow.parquet as pq
from fastapi import Response

from altcg_core.config.project import Project
from altcg_core.publishing.browse import FinishedLists
from altcg_core.publishing.invocation import Invocation
from altcg_core.runtime.processes import LOOPBACK, free_port, local_server
from altcg_core.serving import server
from altcg_core.serving.app import create_app
from altcg_core.serving.service import Service
from altcg_core.store.home import Home
from benchmarks.marketplace import simulated_folder

# How a list was made changes nothing that is timed here, so the quickest source makes them.
SETTINGS = {"systems": {"nearest": {"k": 300, "depth": 300}}, "reranker": {"systems": ["nearest"]}}
_SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  for path in io.lines(arguments[1]) do requests[#requests + 1] = wrk.format("GET", path) end
  at = tonumber(arguments[2])
end
function request() at = at % #requests + 1; return requests[at] end
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"requests": %d, "microseconds": %d, "errors": %d, "median": %d, "p99": %d}', summary.requests,
    summary.duration, e.connect + e.read + e.write + e.status, latency:percentile(50), latency:percentile(99)))
end
"""


def run(listings: int = 200_000, events: int = 3_000_000, seconds: int = 2) -> dict:
    from altcg_dagster import runs

    with tempfile.TemporaryDirectory() as home:
        plan = Invocation(
            Home(Path(home)), overrides={"data": str(simulated_folder(listings, events)), **SETTINGS}
        ).plan(["nearest"])
        runs.run(plan, date(2025, 10, 1), lambda _notice: None)
        return measure(plan.project, seconds) | {"listings": listings, "events": events}


def measure(project: Project, seconds: int) -> dict:
    lists, rng, folder, port = (
        FinishedLists(Invocation(project.home)),
        np.random.default_rng(0),
        project.home.folder,
        free_port(),
    )
    ids = rng.permutation(lists.catalog.ids.to_pylist())
    full = rng.permutation(lists.catalog.ids.filter(lists.stored.lengths >= 300).to_pylist())[:20_000]
    # Drawn by event, so that busy travellers with long histories are asked about most.
    users = pq.read_table(project.data / "events", columns=["user_id"])["user_id"]
    users = users.take(rng.integers(len(users), size=len(full))).to_pylist()
    personal = [
        f"/listings/{name}/alternatives?user_id={user}&viewed={','.join(full[i + 1 : i + 6])}"
        for i, (name, user) in enumerate(zip(full, users, strict=True))
    ]
    loads = {"empty": ["/empty"], "lookup": [f"/listings/{name}/alternatives?k=10" for name in ids]}
    command = [sys.executable, "-m", "benchmarks.serve", str(folder), str(port)]
    address, start = f"http://{LOOPBACK}:{port}", time.perf_counter()
    with local_server("altcg", command, port, folder / "serve.log", os.environ):
        urlopen(f"{address}/health").close()
        ready = time.perf_counter() - start
        check(address, lists, ids[:30], personal[0])
        rounds = [{name: load(address, folder, paths, 16, seconds) for name, paths in loads.items()} for _ in range(5)]
        reranking = load(address, folder, personal, 1, 2 * seconds)
    best = {name: max((each[name] for each in rounds), key=lambda own: own["per_second"]) for name in loads}
    ratio = best["lookup"]["per_second"] / best["empty"]["per_second"]
    by_cpu = [min(each[name]["server_cpu_ms"] for each in rounds) for name in loads]
    return {"ratio": ratio, "ratio_by_cpu": by_cpu[0] / by_cpu[1], **best, "rerank_300": reranking, "ready_s": ready}


def load(address: str, folder: Path, paths: Sequence[str], connections: int, seconds: int) -> dict:
    script, file = folder / "load.lua", folder / "paths.txt"
    script.write_text(_SCRIPT)
    file.write_text("\n".join(paths))
    first, before = np.random.default_rng().integers(len(paths)), server_cpu(address)
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", script, address, "--", file, first]
    output = subprocess.run(list(map(str, command)), capture_output=True, check=True, text=True).stdout
    done = json.loads(output.splitlines()[-1])
    assert not done["errors"], output
    return {
        "per_second": done["requests"] / done["microseconds"] * 1e6,
        "median_ms": done["median"] / 1e3,
        "p99_ms": done["p99"] / 1e3,
        "server_cpu_ms": (server_cpu(address) - before) / done["requests"] * 1e3,
    }


def server_cpu(address: str) -> float:
    with urlopen(f"{address}/metrics") as reply:
        return float(re.findall(r"^process_cpu_seconds_total (.*)", reply.read().decode(), re.MULTILINE)[0])


def check(address: str, lists: FinishedLists, ids: Sequence[str], personal: str) -> None:
    for name in ids:
        with urlopen(f"{address}/listings/{name}/alternatives") as reply:
            served = [alternative["listing_id"] for alternative in json.load(reply)["alternatives"]]
        assert served == lists.catalog.ids.take(lists.list_of(name, 10).rows).to_pylist()
    with urlopen(f"{address}{personal}&k=300") as reply:
        reranked = json.load(reply)
    assert (reranked["order"], len(reranked["alternatives"])) == ("reranker", 300)


def serve_with_empty_route(home: Path, port: int) -> None:
    app = create_app(Service(Invocation.of(home)))

    @app.get("/empty")
    async def empty() -> Response:
        return Response()

    app.router.routes.insert(0, app.router.routes.pop())  # Routes are tried in order, and it must not pay for others.
    server.run(app, server.listen(LOOPBACK, port))


if __name__ == "__main__":
    serve_with_empty_route(Path(sys.argv[1]), int(sys.argv[2]))
