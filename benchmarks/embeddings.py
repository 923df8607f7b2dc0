"""The recall of the learned systems on public data, beside gensim's word2vec and the referee's simple methods.

`ALTCG_TEST_DATA` names the folder of data sets, and `referee.py` lies beside it. The referee scores every list.
`ratio` is the geometric mean of `gnn`'s Recall@100 over that of the referee's best row.
"""

import json
import os
import runpy
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from gensim.models import Word2Vec

from altcg_dagster.cli import main
from benchmarks.timing import THREADS

SYSTEMS = ("hotel2vec", "gnn", "baseline", "hybrid")
GENSIM_EPOCHS = (5, 20, 50)
COLUMNS = ["R@10", "R@100", "R@300", "tail R@100"]
COMPARISONS = {
    "hotel2vec / word2vec": ["R@100"],
    "gnn / referee": ["R@100", "tail R@100"],
    "gnn / hotel2vec": ["R@10", "R@100", "R@300"],
    "hybrid / baseline": ["R@300"],
}


def run(validation: int = 0, seed: int = 0, threads: int = THREADS) -> dict:
    """`validation=1` uses the earlier splits, on which settings are chosen."""
    if "ALTCG_TEST_DATA" not in os.environ:
        raise SystemExit("Set ALTCG_TEST_DATA to the folder of public data sets.")
    root, split = Path(os.environ["ALTCG_TEST_DATA"]).resolve(), "validation.json" if validation else "split.json"
    referee = runpy.run_path(str(root.parent / "referee.py"))
    tables = {file.parent.name: recalls(referee, file, seed, threads) for file in sorted(root.glob(f"*/{split}"))}
    ratios = {}
    for comparison, columns in COMPARISONS.items():
        ours, theirs = comparison.split(" / ")
        for column in columns:
            each = pd.Series({name: table[column][ours] / table[column][theirs] for name, table in tables.items()})
            ratios[f"{comparison}, {column}"] = {"geometric mean": np.exp(np.log(each).mean()), **each}
    return {
        "ratio": ratios["gnn / referee, R@100"]["geometric mean"],
        "ratios": ratios,
        "recall": {name: table.to_dict("index") for name, table in tables.items()},
        "split": split,
    }


def recalls(referee: dict, split: Path, seed: int, threads: int) -> pd.DataFrame:
    """`word2vec` and `referee` hold the best of their variants in each column."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)

        def altcg(*arguments: object) -> None:
            with redirect_stdout(sys.stderr):
                main([*map(str, arguments), "--home", scratch], standalone_mode=False)

        window = [f"--{name.replace('_', '-')}={value}" for name, value in json.loads(split.read_text()).items()]
        systems = [f"--system={name}" for name in SYSTEMS]
        altcg("run", split.parent, *window, *systems, f"--set=seed={seed}", f"--set=threads={threads}")
        files = {home / f"{name}.parquet": name for name in SYSTEMS}
        for file, name in files.items():
            altcg("export", file, "--system", name, "--k", 300)
        for epochs in GENSIM_EPOCHS:
            word2vec_lists(referee, split, epochs, seed).to_parquet(file := home / f"word2vec-{epochs}.parquet")
            files[file] = "word2vec"
        table = referee["score"](split.parent, list(files), [10, 100, 300], split.name)
    return table[COLUMNS].groupby(lambda row: files.get(Path(row), "referee")).max()


def word2vec_lists(referee: dict, split: Path, epochs: int, seed: int) -> pd.DataFrame:
    """Skip-gram on the training window's sessions, with Hotel2Vec's width, window and distance rule."""
    listings, events, days = referee["load"](split.parent, split.name)
    train = referee["between"](events, -days["train_days"], 0).sort_values("day", kind="stable")
    sessions = train.groupby("session_id", sort=False).listing_id.agg(list).tolist()
    model = Word2Vec(sessions, vector_size=64, sg=1, window=10, min_count=1, epochs=epochs, workers=1, seed=seed)
    rows, vectors = listings.index.get_indexer(model.wv.index_to_key), model.wv.get_normed_vectors()
    scores = np.zeros((len(listings), len(listings)), np.float32)
    scores[np.ix_(rows, rows)] = 2 + vectors @ vectors.T  # The referee keeps positive scores alone.
    best = referee["top"](scores, referee["distances"](listings), 300)
    references, places = np.nonzero(best >= 0)
    ids = listings.index.to_numpy()
    return pd.DataFrame({"reference_id": ids[references], "candidate_id": ids[best[best >= 0]], "rank": places + 1})
