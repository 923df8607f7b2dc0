"""The `queries` source from listings to lists, against the paper's way with the same encoder and the same queries.

The paper's way is sentence-transformers in float32 at batch 64 on every text, and one flat FAISS index. Encoding is
timed for both sides on the same evenly spaced batches of the peer's length-sorted order, and scaled up by characters;
`--size batches=0` times all of it. The rest runs in full, on vectors that are cached between runs, so a first run
takes some minutes longer. Loading the model is left out on both sides.
"""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import faiss
import numpy as np
import pyarrow.parquet as pq
import torch
from sentence_transformers import SentenceTransformer
from threadpoolctl import threadpool_limits

from altcg_core.components import FoldContext, sections_behind, steps_behind
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.geo import EARTH_KM
from altcg_core.rules.hard import Rules
from altcg_core.runtime.parallel import in_parallel, shards
from altcg_core.sources.queries import QUERY_EMBEDDINGS, SEARCH_QUERIES, Queries
from altcg_core.text.encoder import Role, open_encoder
from altcg_core.text.listing import listing_text, listings_of
from altcg_core.text.model import TextModel
from altcg_core.text.query_table import QUERIES_FILE, QueryVectors
from altcg_core.text.settings import EncoderSettings, QuerySettings
from altcg_core.text.steps import TEXT_EMBEDDINGS, stored_vectors
from benchmarks.marketplace import simulated_folder, view_of
from benchmarks.public_data import HOMES
from benchmarks.timing import THREADS

REAL_SET, BATCH, CPU = "airbnb-sunshine-coast-2024", 64, torch.device("cpu")


class Encoding(NamedTuple):
    """Seconds for all texts of one kind, and how the sample's vectors compare with the peer's."""

    peer: float
    float32: float
    ours: float
    against_float32: dict[str, float]


def run(simulated: int = 0, batches: int = 6, threads: int = THREADS) -> dict:
    """On Inside Airbnb's 6,445 Sunshine Coast listings where ALTCG_TEST_DATA is set, or on `simulated` listings."""
    real = os.environ.get("ALTCG_TEST_DATA") if not simulated else None
    source = Path(real) / REAL_SET if real else simulated_folder(simulated or 5_000, 0)
    name = REAL_SET if real else "simulated"
    with view_of(source) as view, tempfile.TemporaryDirectory() as scratch:
        sections = {kind: kind() for kind in sections_behind([Queries])}
        for attempt in ("fills the cache", "timed"):
            folders = {step.name: Path(scratch) / attempt / step.name for step in steps_behind(Queries.needs)}
            context, storing = FoldContext(view, sections, folders, threads=threads, cache=HOMES / name / "cache"), 0.0
            for step in steps_behind(Queries.needs):
                context.folder(step).mkdir(parents=True)
                seconds = _timed(threads, step.build, context, context.folder(step))[0]
                storing += seconds if step != SEARCH_QUERIES else 0  # Both sides are given the queries.

        everyone, rule_filter = np.arange(len(view.catalog), dtype=np.int32), Rules().filter_for(view.catalog)
        channel = Queries(context)
        channel.retrieve(everyone[:2], rule_filter, 1_000)
        parts = in_parallel(
            lambda shard: channel.retrieve(shard, rule_filter, 1_000), shards(everyone), threads, "queries"
        )
        search, lists = _timed(threads, list, parts)

        texts = [listing_text(listing) for _, chunk in listings_of(view.catalog) for listing in chunk]
        asked = pq.read_table(context.folder(SEARCH_QUERIES) / QUERIES_FILE)["query"].to_pylist()
        vectors = np.float32(stored_vectors(context.folder(TEXT_EMBEDDINGS))[:])
        asking = context.folder(QUERY_EMBEDDINGS)
        probes = np.float32(QueryVectors(asking, stored_vectors(asking)).of_references(everyone))
        check(Candidates.join(lists), context, vectors, probes)
        faiss.omp_set_num_threads(threads)
        with threadpool_limits(threads, "blas"):
            flat_search, _ = _timed(threads, papers_search, vectors, probes, view.catalog.points)

    distinct = list(dict.fromkeys(asked))
    passages = encoding(texts, "passage", batches, threads)
    once, queries = (encoding(some, "query", 4 * batches, threads) for some in (distinct, asked))
    ladder = {
        "the paper's way": passages.peer + queries.peer + flat_search,
        "repeated queries": passages.peer + once.peer + flat_search,
        "batches of one length": passages.float32 + once.float32 + flat_search,
        "precision": passages.ours + once.ours + storing + flat_search,
        "regional search": passages.ours + once.ours + storing + search,
    }
    names, seconds = list(ladder), np.array(list(ladder.values()))
    return {
        "ratio": seconds[0] / seconds[-1],
        "due_to": dict(zip(names[1:], seconds[:-1] / seconds[1:], strict=True)),
        "ratio_if_no_query_repeated": seconds[0] / (seconds[-1] + once.ours * (len(asked) / len(distinct) - 1)),
        "seconds": {
            "altcg": {"passages": passages.ours, "queries": once.ours, "storing": storing, "search": search},
            "peer": {"passages": passages.peer, "queries": queries.peer, "search": flat_search},
        },
        "precision": TextModel(EncoderSettings(), CPU).precision,
        "against_float32": passages.against_float32,
        "sizes": {"listings": len(texts), "queries": len(asked), "distinct": len(distinct), "threads": threads},
        "data": name,
    }


def encoding(texts: list[str], role: Role, batches: int, threads: int) -> Encoding:
    order = np.argsort([-len(text) for text in texts], kind="stable")
    groups = np.split(order, range(BATCH, len(order), BATCH))
    stride = max(1, len(groups) // batches) if batches else 1
    samples = [[texts[row] for row in group] for group in groups[stride // 2 :: stride]]
    sample = [text for group in samples for text in group]
    stock = SentenceTransformer(EncoderSettings().model, device="cpu", local_files_only=True)
    in_float32 = TextModel(EncoderSettings(precision="float32"), CPU)
    with (
        tempfile.TemporaryDirectory() as cache,
        open_encoder(EncoderSettings(), role, Path(cache), "cpu", threads) as ours,
    ):
        ours.encode(["warm up"]), stock.encode(["warm up"])
        own, reduced = _timed(threads, ours.encode, sample)
    float32, _ = _timed(threads, list, in_float32.batches(sample, role, threads))
    options = {"prompt": f"{role}: ", "batch_size": BATCH, "normalize_embeddings": True}
    peer, exact = _timed(threads, lambda: np.concatenate([stock.encode(group, **options) for group in samples]))
    cosines, scale = (exact * reduced).sum(axis=1), sum(map(len, texts)) / sum(map(len, sample))
    assert cosines.min() > 0.99
    agreement = {"mean_cosine": cosines.mean(), "top_10_kept": _top_10_kept(exact[:2_000], np.float32(reduced[:2_000]))}
    return Encoding(peer * scale, float32 * scale, own * scale, agreement)


def _timed(threads: int, function: Callable, *arguments: object) -> tuple[float, Any]:
    """One thread is timed by its CPU time, which other work on the machine disturbs less."""
    clock = time.process_time if threads == 1 else time.perf_counter
    start, value = clock(), function(*arguments)
    return clock() - start, value


def papers_search(vectors: np.ndarray, asked: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    hits = index.search(asked.reshape(-1, vectors.shape[1]), 50)[1].reshape(len(vectors), -1, 50)
    blends = (_blend(own, points[row], points) for row, own in enumerate(hits))
    return [found[np.argsort(-scores)] for found, scores in blends]


def check(lists: Candidates, context: FoldContext, vectors: np.ndarray, asked: np.ndarray) -> None:
    """Brute force within the rules, for a sample of listings. Rounding may swap two near-equal hits of a query."""
    catalog, rules = context.view.catalog, Rules()
    shown, agreed = rules.filter_for(catalog).eligible, []
    misfit, sleeps = context.settings(QuerySettings).misfit_factor, catalog.number("sleeps")
    kinds = catalog.table["property_type"].to_pylist()
    rooms = np.array([(kind or "").lower().startswith(("private room", "shared room", "room")) for kind in kinds])
    for row in np.random.default_rng(0).choice(np.flatnonzero(catalog.located), 100):
        km, markets = _km(catalog.points[row], catalog.points), catalog.codes("market")
        near = np.where(np.isnan(km), (markets == markets[row]) & (markets >= 0), km <= rules.radius_km)
        allowed = np.setdiff1d(np.flatnonzero(near & shown), [row])
        hits = allowed[np.argsort(-(asked[row] @ vectors[allowed].T), kind="stable")[:, :50]]
        found, scores = _blend(hits, catalog.points[row], catalog.points)
        beds = sleeps[found] / sleeps[row]
        odd = np.sum([rooms[found] != rooms[row], beds < 0.7, beds > 2, km[found] > 10], axis=0)
        expected, own = np.sort(scores * misfit**odd)[::-1], lists.between(row, row + 1)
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
