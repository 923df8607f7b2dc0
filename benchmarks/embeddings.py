"""The recall of the learned systems on public data, beside gensim's word2vec and the simple methods.

`ratio` is the geometric mean of `gnn`'s Recall@100 over that of the best simple method.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from gensim.models import Word2Vec

from benchmarks.public_data import COLUMNS, PublicSet, geometric_mean, public_sets
from benchmarks.timing import THREADS

SYSTEMS = ("hotel2vec", "gnn", "baseline", "hybrid")
GENSIM_EPOCHS = (5, 20, 50)
COMPARISONS = {
    "hotel2vec / word2vec": ["R@100"],
    "gnn / simple": ["R@100", "tail R@100"],
    "gnn / hotel2vec": ["R@10", "R@100", "R@300"],
    "hybrid / baseline": ["R@300"],
}


def run(validation: int = 0, seed: int = 0, threads: int = THREADS) -> dict:
    """`validation=1` uses the earlier splits, on which settings are chosen."""
    tables = {data.name: recalls(data, seed, threads) for data in public_sets(validation)}
    ratios = {}
    for comparison, columns in COMPARISONS.items():
        ours, theirs = comparison.split(" / ")
        for column in columns:
            each = pd.Series({name: table[column][ours] / table[column][theirs] for name, table in tables.items()})
            ratios[f"{comparison}, {column}"] = {"geometric mean": geometric_mean(each), **each}
    return {
        "ratio": ratios["gnn / simple, R@100"]["geometric mean"],
        "ratios": ratios,
        "recall": {name: table.to_dict("index") for name, table in tables.items()},
    }


def recalls(data: PublicSet, seed: int, threads: int) -> pd.DataFrame:
    """`word2vec` and `simple` hold the best of their variants in each column."""
    with tempfile.TemporaryDirectory() as scratch:
        files = data.exported(Path(scratch), SYSTEMS, f"--set=seed={seed}", f"--set=threads={threads}")
        peers = {f"word2vec {epochs}": word2vec_scores(data, epochs, seed).__getitem__ for epochs in GENSIM_EPOCHS}
        return data.scored(files, unfilled=peers)[COLUMNS]


def word2vec_scores(data: PublicSet, epochs: int, seed: int) -> np.ndarray:
    """Skip-gram on the training window's sessions, with Hotel2Vec's width and window."""
    train, listings = data.train.sort_values("day", kind="stable"), data.listings
    sessions = train.groupby("session_id", sort=False).listing_id.agg(list).tolist()
    model = Word2Vec(sessions, vector_size=64, sg=1, window=10, min_count=1, epochs=epochs, workers=1, seed=seed)
    rows, vectors = listings.index.get_indexer(model.wv.index_to_key), model.wv.get_normed_vectors()
    scores = np.zeros((len(listings), len(listings)), np.float32)
    scores[np.ix_(rows, rows)] = 2 + vectors @ vectors.T  # Only positive scores make candidates.
    return scores
