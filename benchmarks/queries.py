"""The `queries` source from listings to lists, against ONNX Runtime and FAISS with the same encoder and queries.

The peer encodes each distinct text once, in int8, at its best batch size, and has a flat index for each market.
Encoding is timed for both sides on the same evenly spaced sample of the texts by length, and scaled up by characters;
`--size sample=0` times all of it. The rest runs in full, on vectors that are cached between runs, so a first run takes
some minutes longer. Loading the model is left out on both sides.
"""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import faiss
import numpy as np
import pyarrow.parquet as pq
import torch
from sentence_transformers import SentenceTransformer
from threadpoolctl import threadpool_limits

from altcg_core.components import FoldContext, sections_behind, steps_behind
from altcg_core.data.catalog import Catalog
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
from benchmarks.onnx_encoder import OnnxEncoder
from benchmarks.public_data import HOMES
from benchmarks.timing import THREADS, best_time, ratio_of, side_by_side

REAL_SETS, CPU = ("airbnb-sunshine-coast-2024", "airbnb-albany-2026"), torch.device("cpu")
_PEERS_BATCHES = {"passage": (1, 4), "query": (8, 32)}


class Encoding(NamedTuple):
    """Seconds for all texts of one kind, and how each side's vectors of the sample compare with float32 ones."""

    ours: float
    peer: float
    against_float32: dict[str, dict[str, float]]


def run(simulated: int = 0, small: int = 0, sample: int = 200) -> dict:
    """On Inside Airbnb's Sunshine Coast, or with `small` Albany, if ALTCG_TEST_DATA is set. Else on simulated ones."""
    real = os.environ.get("ALTCG_TEST_DATA") if not simulated else None
    name = REAL_SETS[small] if real else "simulated"
    source = Path(real) / name if real else simulated_folder(simulated or 5_000, 0)
    with view_of(source) as view, tempfile.TemporaryDirectory() as scratch:
        sections = {kind: kind() for kind in sections_behind([Queries])}
        for attempt in ("fills the cache", "timed"):
            folders = {step.name: Path(scratch) / attempt / step.name for step in steps_behind(Queries.needs)}
            context, storing = FoldContext(view, sections, folders, threads=THREADS, cache=HOMES / name / "cache"), 0.0
            for step in steps_behind(Queries.needs):
                context.folder(step).mkdir(parents=True)
                seconds = best_time(partial(step.build, context, context.folder(step)), 1)
                storing += seconds if step != SEARCH_QUERIES else 0  # Both sides are given the queries.

        everyone, rule_filter = np.arange(len(view.catalog), dtype=np.int32), Rules().filter_for(view.catalog)
        channel = Queries(context)
        channel.retrieve(everyone[:2], rule_filter, 1_000)
        lists: list[Candidates] = []
        parts = in_parallel(lambda rows: channel.retrieve(rows, rule_filter, 1_000), shards(everyone), THREADS, "")
        search = best_time(lambda: lists.extend(parts), 1)

        texts = [listing_text(listing) for _, chunk in listings_of(view.catalog) for listing in chunk]
        asked = pq.read_table(context.folder(SEARCH_QUERIES) / QUERIES_FILE)["query"].to_pylist()
        vectors = np.float32(stored_vectors(context.folder(TEXT_EMBEDDINGS))[:])
        asking = context.folder(QUERY_EMBEDDINGS)
        probes = np.float32(QueryVectors(asking, stored_vectors(asking)).of_references(everyone))
        check(Candidates.join(lists), context, vectors, probes)
        with threadpool_limits(THREADS):
            flat_search = best_time(lambda: search_by_market(vectors, probes, view.catalog), 1)

    distinct = list(dict.fromkeys(asked))
    passages, queries = encoding(texts, "passage", sample), encoding(distinct, "query", 4 * sample)
    parts_of = {
        "altcg": {"passages": passages.ours, "queries": queries.ours, "storing": storing, "search": search},
        "peer": {"passages": passages.peer, "queries": queries.peer, "search": flat_search},
    }
    totals, repeats = {side: sum(own.values()) for side, own in parts_of.items()}, len(asked) / len(distinct) - 1
    return {
        "ratio": ratio_of(totals),
        "ratio_if_no_query_repeated": ratio_of({s: totals[s] + repeats * parts_of[s]["queries"] for s in totals}),
        "seconds": parts_of,
        "precision": TextModel(EncoderSettings(), CPU).precision,
        "against_float32": passages.against_float32,
        "sizes": {"listings": len(texts), "queries": len(asked), "distinct": len(distinct), "threads": THREADS},
        "data": name,
    }


def encoding(texts: list[str], role: Role, size: int) -> Encoding:
    stride, settings = max(1, len(texts) // size) if size else 1, EncoderSettings()
    sample, vectors = sorted(texts, key=len)[stride // 2 :: stride], {}
    prompted, peer = (
        [f"{role}: {text}" for text in sample],
        OnnxEncoder(settings.model, HOMES.parent / "onnx/e5-small-v2", THREADS),
    )

    def ours(some: list[str]) -> None:
        with open_encoder(settings, role, None, "cpu", THREADS) as encoder:
            vectors["altcg"] = np.float32(encoder.encode(some))

    def theirs(batch: int) -> None:
        vectors["peer"] = peer.encode(prompted, batch)

    ours(["warm up"])
    peers = {f"batches of {batch}": partial(theirs, batch) for batch in _PEERS_BATCHES[role]}
    seconds = side_by_side({"altcg": partial(ours, sample), **peers}, repeats=1)
    exact = SentenceTransformer(settings.model, device="cpu", local_files_only=True).encode(
        prompted[:500], batch_size=8
    )
    cosines = {side: (exact * own[:500]).sum(axis=1) for side, own in vectors.items()}
    assert cosines["altcg"].min() > 0.99
    agreement = {
        s: {"mean_cosine": cosines[s].mean(), "top_10_kept": _top_10_kept(exact, vectors[s][:500])} for s in cosines
    }
    own = seconds["altcg"] * sum(map(len, texts)) / sum(map(len, sample))
    return Encoding(own, own * ratio_of(seconds), agreement)


def search_by_market(vectors: np.ndarray, asked: np.ndarray, catalog: Catalog) -> list[np.ndarray]:
    markets, points, lists = catalog.codes("market"), catalog.points, []
    for members in (np.flatnonzero(markets == market) for market in np.unique(markets)):
        index = faiss.IndexFlatIP(vectors.shape[1])
        index.add(vectors[members])
        hits = index.search(asked[members].reshape(-1, vectors.shape[1]), min(50, len(members)))[1]
        for row, own in zip(members, members[hits].reshape(len(members), asked.shape[1], -1), strict=True):
            found, scores = _blend(own, points[row], points)
            lists.append(found[np.argsort(-scores)])
    return lists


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
