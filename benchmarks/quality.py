"""Recall on the public sets, as multiples of the best simple method, scored by the referee from `altcg export`.

The peers are implicit's ALS and EASE. Each is filled up like the referee's rows, and gets the best of its variants
in every column, chosen on the very split that it is scored on. `ratio` is `best` over the better peer at Recall@100.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from implicit.als import AlternatingLeastSquares

from benchmarks.public_data import COLUMNS, PublicSet, geometric_mean, public_sets
from benchmarks.timing import THREADS

OTHERS = ("hybrid", "union-ranked")


def run(validation: int = 0, papers: int = 0) -> dict:
    """`validation=1` uses the earlier splits. `papers=1` adds `hybrid` and `union-ranked`, which takes far longer."""
    tables = {data.name: recalls(data, ("best", *OTHERS[: 2 * papers])) for data in public_sets(validation)}
    multiples = pd.concat({name: table / table.loc["referee"] for name, table in tables.items()}).drop(
        "referee", level=1
    )
    means = multiples.groupby(level=1).agg(geometric_mean)
    return {
        "ratio": means["R@100"]["best"] / means["R@100"][["als", "ease"]].max(),
        "times the best simple method": {"geometric mean": means.to_dict("index")}
        | {name: multiples.loc[name].to_dict("index") for name in tables},
        "recall": {name: table.to_dict("index") for name, table in tables.items()},
    }


def recalls(data: PublicSet, systems: tuple[str, ...]) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as scratch:
        files = data.exported(Path(scratch), systems, f"--set=threads={THREADS}", "--set=reranker.systems=[]")
        for number, (name, scores) in enumerate(peer_scores(data)):
            data.lists(scores).to_parquet(file := Path(scratch) / f"{number}.parquet")
            files[file] = name
        return data.scored(files)[COLUMNS]


def peer_scores(data: PublicSet) -> Iterator[tuple[str, np.ndarray]]:
    users = data.referee["incidence"](data.train, "user_id", len(data.listings))
    audience = users.sum(1)
    popular = (audience + 1) / (audience.max() + 1)
    if data.km is None:
        filler = (data.referee["same_place"](data.listings) + popular) / 4
    else:
        filler = np.sqrt(popular) / (1 + 10 * data.km)
    for name, scores in (*als(users), *ease(users)):
        known = np.outer(audience > 0, audience > 0)
        # Both methods give every pair some score, so the weakest are also tried as gaps for the filler.
        for share in (0.02, 0.2):
            strong = known & (scores > share * np.quantile(scores, 0.998, axis=1, keepdims=True).clip(1e-9))
            yield name, np.where(strong, 2 + scores.astype(np.float64), filler)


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
