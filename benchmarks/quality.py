"""Recall on the public sets, as multiples of the best simple method, scored by `scorer.py` from `altcg export`.

The peers are implicit's ALS and EASE, on the sets of up to 10,000 listings. Each is filled up as the simple
methods are, and gets the best of its variants in every column, chosen on the very split that it is scored on.
`ratio` is `best` over the better peer at Recall@100, on those sets.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from implicit.als import AlternatingLeastSquares

from benchmarks.public_data import COLUMNS, SMALL, PublicSet, geometric_mean, public_sets
from benchmarks.timing import THREADS

OTHERS = ("hybrid", "union-ranked")
MULTIPLES = [*COLUMNS, "next@10", "cold R@10", "booked R@10"]


def run(validation: int = 0, papers: int = 0, threads: int = THREADS) -> dict:
    """`validation=1` uses the earlier splits. `papers=1` adds `hybrid` and `union-ranked` on the small sets."""
    tables = {data.name: recalls(data, bool(papers), threads) for data in public_sets(validation, large_too=True)}
    multiples = pd.concat({name: (t / t.loc["simple"])[MULTIPLES].drop("simple") for name, t in tables.items()})
    small = multiples.loc[[name for name, table in tables.items() if "als" in table.index]]
    beside_peers = small.drop(columns="booked R@10").groupby(level=1).agg(geometric_mean)
    cold_shown = pd.Series({name: table["cold shown"]["best"] for name, table in tables.items()})
    return {
        "ratio": beside_peers["R@100"]["best"] / beside_peers["R@100"][["als", "ease"]].max(),
        "times the best simple method": {
            "best, on all sets": multiples.xs("best", level=1)
            .drop(columns="booked R@10")
            .agg(geometric_mean)
            .to_dict(),
            "on the small sets": beside_peers.to_dict("index"),
        }
        | {name: multiples.loc[name].dropna(axis=1).to_dict("index") for name in tables},
        "cold shown": {"median": cold_shown.median(), "lowest": cold_shown.min(), **cold_shown},
        "recall": {name: table.dropna(axis=1).to_dict("index") for name, table in tables.items()},
    }


def recalls(data: PublicSet, papers: bool, threads: int) -> pd.DataFrame:
    is_small = len(data.listings) <= SMALL
    systems = ("best", *OTHERS) if papers and is_small else ("best",)
    with tempfile.TemporaryDirectory() as scratch:
        files = data.exported(Path(scratch), systems, f"--set=threads={threads}", "--set=reranker.systems=[]")
        return data.scored(files, dict(peers(data)) if is_small else {}).reindex(columns=[*MULTIPLES, "cold shown"])


def peers(data: PublicSet) -> Iterator[tuple[str, Callable[[np.ndarray], np.ndarray]]]:
    users = data.simple.audiences
    known = np.outer(users.sum(1) > 0, users.sum(1) > 0)
    for number, (name, scores) in enumerate((*als(users), *ease(users))):
        # Both methods give every pair some score, so the weakest are also tried as gaps for the fillers.
        for share in (0.02, 0.2):
            strong = known & (scores > share * np.quantile(scores, 0.998, axis=1, keepdims=True).clip(1e-9))
            yield f"{name} {number} {share}", np.where(strong, scores, 0).__getitem__


def als(users: sp.csr_array) -> Iterator[tuple[str, np.ndarray]]:
    for factors, regularization in ((32, 10), (128, 30)):
        model = AlternatingLeastSquares(factors, regularization, alpha=10, random_state=0, use_gpu=False)
        model.fit(sp.csr_matrix(users.T), show_progress=False)
        yield "als", model.item_factors @ model.item_factors.T


def ease(users: sp.csr_array) -> Iterator[tuple[str, np.ndarray]]:
    """Steck's closed form."""
    gram = (users @ users.T).toarray()
    for penalty in (50, 500):
        inverse = np.linalg.inv(gram + penalty * np.eye(len(gram), dtype=np.float32))
        yield "ease", np.eye(len(gram), dtype=np.float32) - inverse / np.diag(inverse)
