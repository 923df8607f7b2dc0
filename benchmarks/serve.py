"""`altcg serve` on loopback: lookups beside FastAPI with Valkey, the slower calls, and lookups among slow calls.

`ratio` is the peer's CPU time for a lookup over ours, with or without filters, whichever is less.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import date, timedelta
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlencode

import numpy as np
import psutil
import redis

from altcg_core.publishing.invocation import Invocation
from altcg_core.runtime.processes import LOOPBACK, free_port, local_server
from altcg_core.serving.answers import ServedSystem
from altcg_core.serving.queries import Query
from altcg_core.serving.service import Service
from altcg_core.store.disk import size_of
from benchmarks.marketplace import simulated_folder
from benchmarks.usual_service import load_lists
from tests.servers import PASSWORD, valkey_server

ASKED, ROUNDS, SLOW_CALLS = 1_200, 3, 32
_POSTED = [
    "latitude",
    "longitude",
    "city",
    "title",
    "property_type",
    "room_type",
    "bedrooms",
    "sleeps",
    "price",
    "amenities",
]
_SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  for line in io.lines(arguments[1]) do
    local path, body = line:match("([^\\t]+)\\t?(.*)")
    local posted = body ~= "" and wrk.format("POST", path, {["Content-Type"] = "application/json"}, body)
    requests[#requests + 1] = posted or wrk.format("GET", path)
  end
end
function request() at = at % #requests + 1; return requests[at] end
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"requests": %d, "microseconds": %d, "errors": %d, "median": %d, "p99": %d}', summary.requests,
    summary.duration, e.connect + e.read + e.write + e.status, latency:percentile(50), latency:percentile(99)))
end
"""


def run(listings: int = 200_000, references: int = 0, seconds: int = 2) -> dict:
    """With `references`, only so many listings get a list, which changes no call's work and saves building time."""
    with tempfile.TemporaryDirectory() as home:
        publish(Path(home), listings, references)
        return measure(Path(home), seconds)


def publish(home: Path, listings: int, references: int) -> None:
    """How a list was made changes nothing that is timed, so the quickest source makes them, with a slate."""
    from altcg_dagster import runs

    settings = {"systems": {"nearest": {"k": 300, "depth": 300, "slate": True}}}
    settings |= {
        "data": str(simulated_folder(listings, 15 * listings)),
        "references": {"sample": references or listings},
    }
    runs.refresh(Invocation.of(home, overrides=settings).plan(["nearest"]), lambda _notice: None)


def measure(home: Path, seconds: int) -> dict:
    live = Service(Invocation.of(home)).watcher.of(None)
    published, rng = live.publication, np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(np.diff(published.listings.offsets)))[:ASKED].tolist()
    paths, filters = [f"/listings/{name}/alternatives" for name in published.ids.ids_of(rows)], _filters(live, rows)
    lookups = {"plain": paths, "filtered": [f"{p}?{urlencode(own)}" for p, own in zip(paths, filters, strict=True)]}
    posted = published.catalog.table.select(_POSTED).take(rows).to_pylist()
    slow = {
        "explained": [f"{path}?explain=true&details=true" for path in paths],
        "posted": [f"/alternatives\t{json.dumps(listing)}" for listing in posted],
    }
    if live.reranks(Query(viewed=("any",))):
        viewed = [",".join(published.ids.ids_of(live.stored(row).rows[:5].tolist())) for row in rows]
        slow["reranked"] = [f"{path}?viewed={own}" for path, own in zip(paths, viewed, strict=True)]
    result = {"listings": len(published.catalog), "publication_mb": size_of(published.artifact.folder) / 1e6}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as servers:
        start, command = time.perf_counter(), ["altcg_dagster.cli", "serve", "--home", str(home), "--port"]
        ours = servers.enter_context(Server.started(command, Path(scratch), "/health"))
        result["ready_seconds"] = time.perf_counter() - start
        result["first_call_ms"] = {name: ours.call(calls[-1])[0] for name, calls in slow.items()}
        ours.wait_until_idle()  # It first reads the catalog and the calendar, which is no part of any call.
        result["idle_after_seconds"] = time.perf_counter() - start
        result |= {name: _one_by_one(ours, calls[:200]) for name, calls in slow.items()}

        url = servers.enter_context(valkey_server()).replace(PASSWORD, quote(PASSWORD, safe=""))
        load_lists(url := url.replace("valkey://", "redis://"), live, rows)
        peer = servers.enter_context(Server.started(["benchmarks.usual_service", url], Path(scratch), paths[0]))
        peer.processes.append(psutil.Process(redis.Redis.from_url(url).info()["process_id"]))
        for row, path, own in list(zip(rows, lookups["filtered"], filters, strict=True))[:100]:
            stored, query = live.stored(row).rows, Query(**own | {"exclude": [own["exclude"]]})
            expected = published.ids.ids_of(stored[live.passing(stored, query, 10)].tolist())
            assert [one["listing_id"] for one in peer.call(path)[1]["alternatives"]] == expected
        for name, calls in lookups.items():
            rounds = [[server.load(calls, 16, seconds) for server in (ours, peer)] for _ in range(ROUNDS)]
            own, usual = (min(each, key=lambda load: load["cpu_ms"]) for each in zip(*rounds, strict=True))
            result[name] = {"ratio": usual["cpu_ms"] / own["cpu_ms"], "altcg": own, "fastapi_and_valkey": usual}
        mixed = [call for pair in zip(*slow.values(), strict=True) for call in pair]
        result["among_slow_calls"] = {f"{n}_connections": _disturbed(ours, paths, mixed, n, seconds) for n in (1, 16)}
    return {"ratio": min(result[name]["ratio"] for name in lookups), **result}


class Server:
    """A server on loopback, and the processes whose CPU time is its own."""

    def __init__(self, port: int, process: psutil.Process, scratch: Path) -> None:
        self.port, self.processes, self._scratch = port, [process], scratch

    @classmethod
    @contextmanager
    def started(cls, module: Sequence[str], scratch: Path, first_path: str) -> Iterator["Server"]:
        command = [sys.executable, "-m", *module, str(port := free_port())]
        with local_server(module[0], command, port, scratch / f"{port}.log", os.environ) as process:
            (server := cls(port, psutil.Process(process.pid), scratch)).call(first_path)
            server.processes += server.processes[0].children(recursive=True)
            yield server

    def cpu_ms(self) -> float:
        return 1e3 * sum(sum(process.cpu_times()[:2]) for process in self.processes)

    def wait_until_idle(self) -> None:
        before = -np.inf
        while (now := self.cpu_ms()) > before + 200:
            before = now
            time.sleep(2)

    def call(self, line: str) -> tuple[float, dict]:
        """The milliseconds that one call takes on a new connection, and its reply."""
        path, _, body = line.partition("\t")
        with closing(HTTPConnection(LOOPBACK, self.port, timeout=600)) as connection:
            start = time.perf_counter()
            connection.request("POST" if body else "GET", path, body or None, {"Content-Type": "application/json"})
            text = (reply := connection.getresponse()).read()
            assert reply.status == 200, text
            return 1e3 * (time.perf_counter() - start), json.loads(text)

    def wrk(self, calls: Sequence[str], connections: int, seconds: int) -> subprocess.Popen:
        script, file = self._scratch / "load.lua", self._scratch / f"{self.port}-{connections}.txt"
        script.write_text(_SCRIPT)
        file.write_text("\n".join(calls))
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", script]
        return subprocess.Popen(["wrk", *options, f"http://{LOOPBACK}:{self.port}", "--", file], stdout=subprocess.PIPE)

    def load(self, calls: Sequence[str], connections: int, seconds: int) -> dict:
        before, done = self.cpu_ms(), _outcome(self.wrk(calls, connections, seconds))
        return {
            "per_second": done["requests"] / done["microseconds"] * 1e6,
            "median_ms": done["median"] / 1e3,
            "p99_ms": done["p99"] / 1e3,
            "cpu_ms": (self.cpu_ms() - before) / done["requests"],
        }


def _outcome(wrk: subprocess.Popen) -> dict:
    done = json.loads((output := wrk.communicate()[0]).splitlines()[-1])
    assert not done["errors"], output
    return done


def _filters(live: ServedSystem, rows: Sequence[int]) -> list[dict]:
    """Another stay, party, budget and pair of excluded homes for each call."""
    rng, first, found = np.random.default_rng(1), date.fromisoformat(live.publication.cutoff), []
    for row in rows:
        start, nights = first + timedelta(int(rng.integers(3))), int(rng.integers(2, 5))
        stay = {"check_in": start, "check_out": start + timedelta(nights), "max_total_price": 1_000 * nights}
        excluded = ",".join(live.publication.ids.ids_of(live.stored(row).rows[1:3].tolist()))
        found.append(stay | {"guests": int(rng.integers(1, 5)), "exclude": excluded, "rerank": False})
    return found


def _one_by_one(server: Server, calls: Sequence[str]) -> dict:
    before, (times, replies) = server.cpu_ms(), zip(*map(server.call, calls), strict=True)
    assert np.median([len(reply["alternatives"]) for reply in replies]) == 10
    figures = {"median_ms": np.median(times), "p95_ms": np.quantile(times, 0.95)}
    return figures | {"cpu_ms": (server.cpu_ms() - before) / len(calls)}


def _disturbed(server: Server, lookups: Sequence[str], slow: Sequence[str], connections: int, seconds: int) -> dict:
    """The lookups' p99 alone and among slow calls: the medians of rounds that take turns."""
    rounds = []
    for _ in range(ROUNDS):
        idle, others = server.load(lookups, connections, seconds), server.wrk(slow, SLOW_CALLS, seconds + 1)
        time.sleep(0.5)
        busy, done = server.load(lookups, connections, seconds), _outcome(others)
        rounds.append((idle["p99_ms"], busy["p99_ms"], done["requests"] / done["microseconds"] * 1e6))
        server.call(slow[0])  # It waits behind the calls that are still queued.
    idle, busy, slow_per_second = np.median(rounds, axis=0)
    return {"idle_p99_ms": idle, "busy_p99_ms": busy, "growth": busy / idle, "slow_calls_per_second": slow_per_second}
