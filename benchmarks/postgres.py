"""Reading simulated events from a local PostgreSQL against `pandas.read_sql`, and writing lists against `to_sql`.

Each contender runs once, in a process of its own. The server shares the machine, and its time counts for both.
"""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import sqlalchemy

from altcg_core.data.list_tables import COLUMNS
from altcg_core.data.reading import InputSettings, input_fingerprint, read_input
from altcg_core.data.reading.connections.urls import resolved_url
from altcg_core.publishing.sinks import deliver
from benchmarks.marketplace import simulated_folder
from benchmarks.timing import THREADS
from tests.servers import postgres_server

_CHUNK_ROWS, _DEPTH, _LISTS_PER_BATCH = 500_000, 100, 2_048


def run(events: int = 30_000_000, lists: int = 30_000) -> dict:
    """`copy` takes the rows out of the database, as pandas does. `whole_read` also checks, sorts and stores them."""
    folder = simulated_folder(max(events // 150, 300), events)
    logged = ds.dataset(folder / "events")
    with postgres_server() as server:
        url = server.url()
        server.load("events", logged.scanner().to_reader())
        server.load(
            "listings", ds.dataset(folder / "listings").to_table(["listing_id"]).group_by("listing_id").aggregate([])
        )
        server.execute("SELECT count(*) FROM events")  # The first scan of new rows is slower for anyone.
        reading = {
            "copy": _measured(_copy, url),
            "whole_read": _measured(_read, url),
            "read_sql": _measured(_read_sql, url),
        }
        assert reading["whole_read"]["rows"] == reading["read_sql"]["rows"] == logged.count_rows()
        writing = {
            "new_table": _measured(_deliver, url, lists),
            "replacement": _measured(_deliver, url, lists),
            "to_sql": _measured(_to_sql, url, lists),
        }
        assert server.execute("SELECT count(*) FROM (TABLE ours EXCEPT TABLE theirs) AS differing") == [(0,)]
        assert server.execute("SELECT count(*) FROM ours") == [(lists * _DEPTH,)]
    for results, peer in ((reading, "read_sql"), (writing, "to_sql")):
        for name in results.keys() - {peer}:
            results[name]["ratio"] = results[peer]["seconds"] / results[name]["seconds"]
    return {"reading": reading, "writing": writing}


def _measured(work: Callable[..., int | None], *arguments: object) -> dict:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(_timed, work, *arguments).result()


def _timed(work: Callable[..., int | None], *arguments: object) -> dict:
    start, used = time.perf_counter(), time.process_time()
    rows = work(*arguments)
    spent = {"seconds": time.perf_counter() - start, "processor_seconds": time.process_time() - used}
    return spent | {"memory_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, "rows": rows}


def _settings(url: str) -> InputSettings:
    """The catalog has only ids, since pandas reads none."""
    return InputSettings(listings={"url": url}, events={"url": url})


def _copy(url: str) -> None:
    input_fingerprint(None, _settings(url))


def _read(url: str) -> int:
    with tempfile.TemporaryDirectory() as out:
        return read_input(None, _settings(url), Path(out), THREADS).tables["events"].rows_read


def _engine(url: str) -> sqlalchemy.Engine:
    return sqlalchemy.create_engine(resolved_url(url).replace("postgresql", "postgresql+psycopg2", 1))


def _read_sql(url: str) -> int:
    """In chunks from a server-side cursor, each of which is dropped, so that it fits in memory."""
    with _engine(url).connect().execution_options(stream_results=True, max_row_buffer=_CHUNK_ROWS) as connection:
        return sum(map(len, pd.read_sql("SELECT * FROM events", connection, chunksize=_CHUNK_ROWS)))


def _lists(count: int) -> pa.Table:
    rng, rows = np.random.default_rng(0), count * _DEPTH
    ids = pa.array([f"L{number:09}" for number in rng.permutation(count)])
    references, candidates = ids.take(np.arange(rows) // _DEPTH), ids.take(rng.integers(count, size=rows))
    ranks, scores = np.arange(rows, dtype=np.int32) % _DEPTH + 1, rng.random(rows, np.float32)
    return pa.table([references, candidates, ranks, scores, pa.repeat("ibknn", rows)], schema=COLUMNS)


def _deliver(url: str, count: int) -> int:
    batches = _lists(count).to_batches(_LISTS_PER_BATCH * _DEPTH)
    return deliver(url, (pa.Table.from_batches([batch]) for batch in batches), "ours")


def _to_sql(url: str, count: int) -> int:
    """With no index, which is less work than altcg's table takes."""
    frame = _lists(count).to_pandas()
    frame.to_sql("theirs", _engine(url), index=False, chunksize=100_000)
    return len(frame)
