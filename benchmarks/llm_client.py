"""Listings a second through the prompt, the client, the cache and the validator, from a server that answers at once.

The server is a second process on the same machine. There is no peer: the paper's GPU node does 33 listings a second.
"""

import multiprocessing
import tempfile
import time
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from altcg_core.text.generation import query_writer
from altcg_core.text.listing import listing_text, listings_of
from altcg_core.text.servers import llm_endpoint
from altcg_core.text.settings import LlmSettings, QuerySettings
from benchmarks.marketplace import simulated_folder, view_of
from tests.scripted_llm import good_queries, scripted_llm


def run(listings: int = 10_000, concurrency: int = 64) -> dict:
    with view_of(simulated_folder(listings, 0)) as view:
        catalog = [listing for _, chunk in listings_of(view.catalog) for listing in chunk]
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,), daemon=True)
    server.start()
    llm = LlmSettings(model="scripted", url=ours.recv(), concurrency=concurrency)
    with (
        tempfile.TemporaryDirectory() as cache,
        query_writer(QuerySettings(), llm, partial(llm_endpoint, llm, Path(cache)), Path(cache)) as writer,
    ):
        writer.write([{"property_type": "hut", "city": "Oslo"}])  # Loads the library, which is not timed.
        start, cpu_start = time.perf_counter(), time.process_time()
        queries = writer.write(catalog)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    ours.send("stop")
    server.join()
    assert [[query.text for query in own] for own in queries] == [good_queries(listing_text(one)) for one in catalog]
    calls = writer.counts["llm_calls"] - 1
    return {
        "listings_per_second": calls / seconds,
        "listings_per_client_cpu_second": calls / cpu_seconds,
        "calls": calls,
        "concurrency": concurrency,
    }


def _serve(parent: Connection) -> None:
    with scripted_llm() as server:
        parent.send(server.url)
        parent.recv()
