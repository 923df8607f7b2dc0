"""A hand-made street of listings, a simulated home with re-rankers, and servers for them."""

import os
import shutil
import sys
import time
from contextlib import contextmanager
from functools import cache
from threading import Thread

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import uvicorn
from fastapi.testclient import TestClient

from altcg_core.config.settings import read_assignments
from altcg_core.data.simulator import simulate
from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.publishing.invocation import Invocation
from altcg_core.runtime.processes import LOOPBACK, free_port, local_server
from altcg_core.serving.app import create_app
from altcg_core.serving.server import listen
from altcg_core.serving.service import Service
from altcg_core.stages.cutoff import CutoffStages
from altcg_core.store.home import Home
from tests.builders import KM, altcg

MARKUP = "<img src=x onerror=alert(1)> & co"
ODD_IDS = ["007", "7", "9007199254740993", "a/b c?", "x,y", "é"]
STREET = [f"h{number}" for number in range(30)]
CUTOFF = "2025-09-01"
USER, NAME, MOMENT = "planted-user-7f3a", "Zebulon Plantedguest", pd.Timestamp("2025-08-10 11:22:33.445566")
RERANKED = """
threads = 1
reranker = { systems = ["ibknn", "ranked"], max_judged = 200, max_lists = 3000, epochs = 2 }
systems.ranked = { sources = ["ibknn", "nearest"], ranker = "ensemble", k = 40, pool = 60, depth = 40 }
rankers.ensemble.trees = 10
"""


@cache
def reranked_home(base):
    """Built once for all test modules. Its data is in the folder `data` beside it."""
    (folder := base / "reranked").mkdir(exist_ok=True)
    simulate(folder / "data", 300, 30_000)
    plant_traveller(folder / "data")
    (folder / "altcg.toml").write_text(RERANKED)
    systems = ("--system", "ranked", "--system", "ibknn")
    altcg("run", folder / "data", *systems, "--cutoff", CUTOFF, "--config", folder / "altcg.toml", home=folder / "home")
    return folder / "home"


def plant_traveller(data):
    """In a part of each table that holds nobody else."""
    for name in ("events", "impressions"):
        part = pq.read_table(next((data / name).iterdir()))
        row = part[:1].to_pylist()[0] | {"user_id": USER, "timestamp": MOMENT}
        planted = pa.Table.from_pylist([row], part.schema).append_column("guest_name", [[NAME]])
        pq.write_table(planted, data / name / "traveller.parquet")


def copy_of(home, folder):
    """A copy of a home, with the data and the config file beside it, whose deployment names the copies."""
    shutil.copytree(home.parent, folder, dirs_exist_ok=True)
    for file in [folder / "home" / "deployment.json", *folder.glob("home/experiments/*/*/*.json")]:
        file.write_text(file.read_text().replace(str(home.parent), str(folder)))
    return folder / "home"


def live_of(home, system):
    return live.lists.get(system) if (live := DeploymentHistory.of(Home(home)).live) else None


def stages_of(home):
    """The artifacts of a home's live lists, and of all that was built beside them."""
    record = next(iter(DeploymentHistory.of(Home(home)).live.lists.values()))
    return CutoffStages(Invocation.of(home).project(), Home(home).store.get(record.input), record.cutoff)


def swap_publication(home, system, publication):
    with DeploymentHistory.changing(Home(home)) as history:
        history.live.lists[system].publication = publication


def street():
    """`h0` to `h29` stand 100 m apart in a line. Homes with odd ids are in another town."""
    ids = STREET + ODD_IDS
    return {
        "listing_id": ids,
        "host_id": [f"host{i // 3}" for i in range(len(ids))],
        "title": [MARKUP if name == "h2" else f"Home {name}" for name in ids],
        "latitude": [10 + (0.1 * i if name in STREET else 500 + i) * KM for i, name in enumerate(ids)],
        "longitude": [20.0] * len(ids),
        "city": ["Longstreet" if name in STREET else "Oddtown" for name in ids],
        "sleeps": [None if name == "h5" else 6 if i % 4 == 0 else 2 for i, name in enumerate(ids)],
        "price": [100 + 7 * (i % 5) for i in range(len(ids))],
        "amenities": ["Pool|Wifi" if i % 2 else "Wifi" for i in range(len(ids))],
        "active": [True] * len(ids),
    }


def client_of(home, *assignments, token=None):
    service = Service(Invocation.of(home, overrides=read_assignments(assignments)))
    client = TestClient(create_app(service, token), base_url=f"http://{LOOPBACK}")
    return client, service


def ids_of(reply):
    assert reply.status_code == 200, reply.text
    return [alternative["listing_id"] for alternative in reply.json()["alternatives"]]


def body_of(reply):
    """A reply without its list's id, which is never the same twice."""
    return {name: value for name, value in reply.json().items() if name != "list_id"}


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return outcome


@contextmanager
def served(log, **environment):
    """`altcg serve`, with all of its options in the environment. Gives its address and its process."""
    port, command = free_port(), [sys.executable, "-m", "altcg_dagster.cli", "serve"]
    options = {f"ALTCG_{name.upper()}": str(value) for name, value in environment.items()}
    options |= {"ALTCG_PORT": str(port), "ALTCG_SERVING_REFRESH_SECONDS": "0.2"}
    with local_server("altcg", command, port, log, os.environ | options) as process:
        yield f"http://{LOOPBACK}:{port}", process


@contextmanager
def served_here(service, token=None, port=0):
    """The service on a thread of this process, which starts at once. Gives its address."""
    with listen(LOOPBACK, port) as listener:
        server = uvicorn.Server(uvicorn.Config(create_app(service, token), log_level="error", ws="none"))
        thread = Thread(target=server.run, args=[[listener]])
        address = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()
