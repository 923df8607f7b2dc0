"""What changes in a large catalog, or on a cluster, and what must not."""

import os
import shutil
import sys
import threading
from contextlib import ExitStack
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from distributed import Client
from pandas.testing import assert_frame_equal

from altcg_core.config.settings import Settings
from altcg_core.data.tables import row_taker
from altcg_core.errors import AltcgError
from altcg_core.runtime.processes import free_port, local_server
from altcg_core.runtime.workers import ClusterSettings, Workers
from altcg_core.stages.views import load_view
from altcg_core.store.disk import sizes_freed_by
from altcg_core.store.home import Home
from altcg_core.store.lists import StoredLists
from altcg_core.store.packed import BYTES_FILE
from tests.builders import altcg, exported, run_json
from tests.serving_world import live_of

CUTOFF = date(2025, 9, 1)
QUICK = ["rankers.best.trees=10", "rankers.best.folds=1", "reranker.systems=[]"]
QUICK += ["systems.best.k=20", "systems.best.pool=200", "systems.best.max_pairs=15000"]


def build(data, home, *settings, systems=("best", "ibknn")):
    options = [*(("--set", setting) for setting in (*QUICK, *settings)), *(("--system", name) for name in systems)]
    return run_json(data, "--cutoff", str(CUTOFF), *(part for option in options for part in option), home=home)


@pytest.fixture(scope="module")
def plain(marketplace, tmp_path_factory):
    home = tmp_path_factory.mktemp("plain")
    return home, build(marketplace, home)


def pool_of(home):
    return Home(home).store.get(live_of(home, "best").lists).input("pool")


def test_a_budget_of_pairs_shortens_the_pools(plain):
    pool = pool_of(plain[0])
    lengths = StoredLists(pool.path).lengths
    assert lengths.max() == round(15_000 / len(lengths)) < 200
    assert "max_pairs" in pool.result.notices[0]
    best = Settings().systems["best"].model_copy(update={"max_pairs": 10**9})
    assert [best.sizes_for(n) for n in (0, 600_000, 2_000_000, 10**8)] == [(1500, 1000)] * 2 + [(500, 333), (300, 300)]


@pytest.fixture
def cluster(tmp_path):
    """The commands of docs/how-to/scale-out.md, on loopback."""
    dask, ports = [sys.executable, "-m", "dask"], [free_port() for _ in range(3)]
    address, local = f"tcp://127.0.0.1:{ports[0]}", ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    worker = [*dask, "worker", address, *local, "--nthreads", "1", "--memory-limit", "0", "--no-nanny", "--worker-port"]
    with ExitStack() as stack:
        started = {
            f"tcp://127.0.0.1:{port}": stack.enter_context(
                local_server("Dask", [*command, str(port)], port, tmp_path / f"{port}.log", os.environ)
            )
            for command, port in zip([[*dask, "scheduler", *local, "--port"], worker, worker], ports, strict=True)
        }
        yield address, started


def test_lists_made_on_a_cluster_that_loses_a_worker_equal_plain_ones(plain, marketplace, cluster, tmp_path):
    (address, processes), done, killed = cluster, threading.Event(), []

    def kill_a_busy_worker():
        with Client(address, set_as_default=False) as client:
            while not (killed or done.wait(0.01)):
                for worker, tasks in client.processing().items():
                    if not killed and any(str(task).startswith("lists") for task in tasks):
                        processes[worker].kill()
                        killed.append(worker)

    threading.Thread(target=kill_a_busy_worker, daemon=True).start()
    printed = build(marketplace, tmp_path, "references.staged=40", f"cluster.scheduler={address}")
    done.set()
    assert killed
    with Client(address, set_as_default=False) as client:
        tasks = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    assert {"catalog", "events", "graph", "truth", "lists"} <= set(tasks)
    assert len(StoredLists(pool_of(tmp_path).path).references) < 60
    assert printed == plain[1]
    for system in ("best", "ibknn"):
        assert_frame_equal(exported(tmp_path, "--system", system), exported(plain[0], "--system", system))
    example = exported(tmp_path).reference_id.iloc[-1]
    explained = [altcg("similar", example, "--explain", "--json", home=home).stdout for home in (tmp_path, plain[0])]
    assert explained[0] == explained[1]


def test_a_publication_shares_its_lists_and_a_view_reads_its_logs_again(plain):
    home = Home(plain[0])
    live = live_of(plain[0], "best")
    lists, publication = map(home.store.get, (live.lists, live.publication))
    files = [artifact.path / BYTES_FILE for artifact in (lists, publication)]
    assert files[0].samefile(files[1])
    assert list(sizes_freed_by(files)) == [0, files[0].stat().st_size]

    view = load_view(lists.input("graph").path)
    before = view.events
    view.release_logs()
    assert view.events is not before and len(before) and np.array_equal(view.events.times, before.times)


def test_only_references_get_lists_and_candidates_come_from_all(plain, marketplace, tmp_path):
    whole = exported(plain[0], "--system", "ibknn")
    chosen = list(whole.reference_id.unique()[::7])
    data = shutil.copytree(marketplace, tmp_path / "data")
    (data / "references.csv").write_text("\n".join(["Listing ID", *chosen, chosen[0], "gone"]))
    build(data, tmp_path / "home", systems=["ibknn"])
    own = exported(tmp_path / "home")
    assert_frame_equal(own, whole[whole.reference_id.isin(chosen)].reset_index(drop=True))
    assert not own.candidate_id.isin(chosen).all()


def test_a_missing_scheduler_is_named(tmp_path):
    nowhere = ClusterSettings(scheduler=f"tcp://127.0.0.1:{free_port()}", patience_seconds=0.2)
    with pytest.raises(AltcgError, match="No Dask scheduler answers"):
        list(Workers(1, nowhere).map(abs, [1], "test", tmp_path))


@pytest.mark.parametrize("seed", range(3))
def test_rows_are_taken_across_chunks(seed):
    rng = np.random.default_rng(seed)
    chunks = [pa.array(rng.choice(list("abcd"), size).tolist(), pa.string()) for size in rng.integers(0, 20, 6)]
    table = pa.table(
        {"text": pa.chunked_array(chunks), "coded": pa.chunked_array(c.dictionary_encode() for c in chunks)}
    )
    rows = rng.integers(len(table), size=50)
    assert row_taker(table)(rows).to_pylist() == [table.to_pylist()[row] for row in rows]
