"""The `queries` source from listings to lists, against the paper's way with the same encoder and the same queries.

The paper's way is sentence-transformers in float32 at batch 64 on every text, and one flat FAISS index. Ours runs in
full, from an empty cache. The peer's encoding is timed on evenly spaced batches of its own length-sorted order, and
scaled up by characters: `--size batches=0` runs it all. Loading the model is left out on both sides.
"""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import faiss
import numpy as np
import pyarrow.parquet as pq
import torch
from sentence_transformers import SentenceTransformer

from altcg_core.candidates import Candidates
from altcg_core.components import Work, sections_behind, steps_behind
from altcg_core.geo import EARTH_KM
from altcg_core.parallel import in_parallel, shards
from altcg_core.rules import Rules
from altcg_core.sources.queries import QUERY_EMBEDDINGS, SEARCH_QUERIES, Queries
from altcg_core.text.encoder import encoder
from altcg_core.text.listing import listing_text, listings_of
from altcg_core.text.model import TextModel, precision_for
from altcg_core.text.query_table import FILE, vector_numbers
from altcg_core.text.settings import EncoderSettings, QuerySettings
from altcg_core.text.steps import TEXT_EMBEDDINGS, stored_vectors
from benchmarks.marketplace import simulated_folder, view_of
from benchmarks.timing import THREADS

REAL_SET, BATCH, CPU = "airbnb-sunshine-coast-2024", 64, torch.device("cpu")


def run(listings: int = 5_000, real: int = 0, batches: int = 6, threads: int = THREADS) -> dict:
    """`real=1` takes Inside Airbnb's 6,445 Sunshine Coast listings instead of simulated ones."""
    # One thread is timed by its CPU time, which other work on the machine disturbs less.
    clock = time.process_time if threads == 1 else time.perf_counter
    faiss.omp_set_num_threads(threads)

    def timed(work: Callable, *arguments: object, **options: object) -> tuple[float, object]:
        start, value = clock(), work(*arguments, **options)
        return clock() - start, value

    source = Path(os.environ["ALTCG_TEST_DATA"]) / REAL_SET if real else simulated_folder(listings, 0)
    with view_of(source) as view, tempfile.TemporaryDirectory() as scratch:
        folders = {step.name: Path(scratch) / step.name for step in steps_behind(Queries.needs)}
        sections = {kind: kind() for kind in sections_behind([Queries])}
        work = Work(view, sections, folders, threads=threads, cache=Path(scratch) / "cache")
        with encoder(EncoderSettings(), "query", None, threads=threads) as warm_up:
            warm_up.vectors(["load the model"])
        ours = {}
        for step in steps_behind(Queries.needs):
            folders[step.name].mkdir()
            ours[step.name], _ = timed(step.build, work, folders[step.name])
        del ours[SEARCH_QUERIES.name]  # Both sides are given the queries.

        everyone, gate = np.arange(len(view.catalog), dtype=np.int32), Rules().gate(view.catalog)
        channel = Queries(work)
        channel.retrieve(everyone[:2], gate, 1_000)
        parts = in_parallel(lambda shard: channel.retrieve(shard, gate, 1_000), shards(everyone), threads, "queries")
        ours["search"], lists = timed(list, parts)

        passages = [listing_text(listing) for _, chunk in listings_of(view.catalog) for listing in chunk]
        queries = pq.read_table(work.folder(SEARCH_QUERIES) / FILE)["query"].to_pylist()
        distinct = list(dict.fromkeys(queries))
        vectors, asked = (np.float32(stored_vectors(work.folder(step))) for step in (TEXT_EMBEDDINGS, QUERY_EMBEDDINGS))
        asked = asked[vector_numbers(work.folder(QUERY_EMBEDDINGS), len(everyone))]
        check(Candidates.join(lists), work, vectors, asked)
        flat_search, _ = timed(papers_search, vectors, asked, view.catalog.points)

    torch.set_num_threads(threads)
    stock = SentenceTransformer(EncoderSettings().model, device="cpu", local_files_only=True)
    unpadded = TextModel(EncoderSettings(precision="float32"), CPU)
    stock.encode(passages[:2])

    def sampled(texts: list[str], role: str, wanted: int) -> tuple[float, float, np.ndarray, np.ndarray]:
        """Seconds for all texts by the peer, and by our batching in float32; then the sample and its vectors."""
        order = np.argsort([-len(text) for text in texts], kind="stable")
        groups = np.split(order, range(BATCH, len(order), BATCH))
        stride = max(1, len(groups) // wanted) if wanted else 1
        rows = np.concatenate(groups[stride // 2 :: stride])
        sample = [texts[row] for row in rows]
        scale = sum(map(len, texts)) / sum(map(len, sample))
        seconds, exact = timed(stock.encode, sample, prompt=f"{role}: ", batch_size=BATCH, normalize_embeddings=True)
        return seconds * scale, timed(list, unpadded.batches(sample, role, threads))[0] * scale, rows, exact

    peer_passages, float_passages, rows, exact = sampled(passages, "passage", batches)
    peer_distinct, float_distinct, _, _ = sampled(distinct, "query", 4 * batches)
    peer_queries = sampled(queries, "query", 4 * batches)[0]
    cosines = (exact * vectors[rows]).sum(axis=1)
    assert cosines.min() > 0.99

    ladder = {
        "the paper's way": peer_passages + peer_queries + flat_search,
        "repeated queries": peer_passages + peer_distinct + flat_search,
        "batches without padding": float_passages + float_distinct + flat_search,
        "precision": sum(ours.values()) - ours["search"] + flat_search,
        "regional search": sum(ours.values()),
    }
    names, seconds = list(ladder), np.array(list(ladder.values()))
    unrepeated = seconds[-1] + ours[QUERY_EMBEDDINGS.name] * (len(queries) / len(distinct) - 1)
    return {
        "ratio": seconds[0] / seconds[-1],
        "due_to": dict(zip(names[1:], seconds[:-1] / seconds[1:], strict=True)),
        "ratio_if_no_query_repeated": seconds[0] / unrepeated,
        "seconds": {"altcg": ours, "peer": {"passages": peer_passages, "queries": peer_queries, "search": flat_search}},
        "precision": precision_for("auto", CPU),
        "against_float32": {"mean_cosine": cosines.mean(), "top_10_kept": _top_10_kept(exact, vectors[rows])},
        "sizes": {"listings": len(passages), "queries": len(queries), "distinct": len(distinct), "threads": threads},
    }


def papers_search(vectors: np.ndarray, asked: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    hits = index.search(asked.reshape(-1, vectors.shape[1]), 50)[1].reshape(len(vectors), -1, 50)
    blends = (_blend(own, points[row], points) for row, own in enumerate(hits))
    return [found[np.argsort(-scores)] for found, scores in blends]


def check(lists: Candidates, work: Work, vectors: np.ndarray, asked: np.ndarray) -> None:
    """Brute force within the rules, for a sample of listings. Rounding may swap two near-equal hits of a query."""
    catalog, rules = work.view.catalog, Rules()
    shown, agreed = rules.gate(catalog).eligible, []
    misfit, sleeps = work.options(QuerySettings).misfit_factor, catalog.number("sleeps")
    kinds = catalog.table["property_type"].to_pylist()
    rooms = np.array([(kind or "").lower().startswith(("private room", "shared room", "room")) for kind in kinds])
    for row in np.random.default_rng(0).choice(np.flatnonzero(catalog.located), 100):
        km, markets = _km(catalog.points[row], catalog.points), catalog.codes("market")
        near = np.where(np.isnan(km), (markets == markets[row]) & (markets >= 0), km <= rules.radius_km)
        allowed = np.setdiff1d(np.flatnonzero(near & shown), [row])
        hits = allowed[np.argsort(-(asked[row] @ vectors[allowed].T), kind="stable")[:, :50]]
        found, scores = _blend(hits, catalog.points[row], catalog.points)
        beds = sleeps[found] / sleeps[row]
        odd = (rooms[found] != rooms[row]) | (beds < 0.7) | (beds > 2)
        expected, own = np.sort(scores * np.where(odd, misfit, 1))[::-1], lists.between(row, row + 1)
        agreed.append(set(own.rows) == set(found) and np.allclose(own.scores, expected, atol=2e-3))
    assert np.mean(agreed) >= 0.95


def _blend(hits: np.ndarray, point: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found, places = np.unique(hits.ravel(), return_inverse=True)
    rrf = np.bincount(places, np.tile(1 / (61 + np.arange(hits.shape[1])), len(hits)))
    km = _km(point, points[found])
    km[np.isnan(km)] = np.nanmean(km) if not np.isnan(km).all() else 0
    return found, 0.7 * rrf / rrf.max(initial=0) + 0.3 * (1 - km / 40)


def _km(point: np.ndarray, points: np.ndarray) -> np.ndarray:
    return EARTH_KM * np.arccos(np.clip(points @ point, -1, 1))


def _top_10_kept(exact: np.ndarray, reduced: np.ndarray) -> float:
    """Of each sampled listing's ten nearest among the sample."""
    first, second = (np.argsort(-vectors @ vectors.T)[:, 1:11] for vectors in (exact, reduced))
    return float((first[:, :, None] == second[:, None, :]).any(axis=2).mean())
