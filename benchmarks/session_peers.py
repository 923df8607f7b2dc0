"""Two usual session-based recommenders, as peers for the final re-ranker: V-SKNN, and RecTools' SASRec.

RecTools needs NumPy 1, so SASRec runs in another environment: `ALTCG_RECTOOLS_PYTHON` names an interpreter that has
`rectools[torch]`, which runs this file as a script.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

DEPTH = 100
_SAMPLED_SESSIONS, _LONGEST, _BATCH, _BATCHES, _MOST_EPOCHS = 5_000, 15, 128, 250, 30


def vsknn(train: pd.DataFrame, listings: int, sessions: Sequence[np.ndarray], k: int, idf: bool) -> list[np.ndarray]:
    """Ludewig and Jannach's vector-multiplication session-based kNN. Each session is its rows, oldest first."""
    numbers = pd.factorize(train.sort_values("day", ascending=False).session_id, sort=False)[0]
    rows = train.sort_values("day", ascending=False).row.to_numpy()
    members = sp.csr_array((np.ones(len(rows)), (numbers, rows)), shape=(numbers.max() + 1, listings)).sign()
    visitors, sizes = members.T.tocsr(), members.sum(axis=1)
    rarity = np.log(len(sizes) / visitors.sum(axis=1).clip(1)) if idf else np.ones(listings)

    def ranked(session: np.ndarray) -> np.ndarray:
        latest = pd.unique(session[::-1])
        shared, ages = visitors[latest].tocoo(), np.arange(len(latest))
        near, which = np.unique(shared.col, return_inverse=True)
        similarity = np.bincount(which, 0.7 ** ages[shared.row], len(near)) / np.sqrt(sizes[near])
        youngest = np.full(len(near), len(latest))
        np.minimum.at(youngest, which, shared.row)
        best = np.argsort(-similarity[:_SAMPLED_SESSIONS], kind="stable")[:k]
        scores = (similarity[best] / (1 + youngest[best])) @ members[near[best]] * rarity
        found = np.flatnonzero(scores)
        return found[np.argsort(-scores[found], kind="stable")[: DEPTH + len(latest)]]

    return [ranked(session) for session in sessions]


def sasrec(train: pd.DataFrame, sequences: Sequence[np.ndarray]) -> list[np.ndarray] | None:
    """None without an environment for it. Each sequence is a user's earlier rows and then the session's."""
    if not (python := os.environ.get("ALTCG_RECTOOLS_PYTHON")):
        return None
    with tempfile.TemporaryDirectory() as scratch:
        ordered, file = train.sort_values(["user_id", "day"], kind="stable"), Path(scratch) / "exchange"
        known = [own.tolist() for _, own in ordered.groupby("user_id").row]
        file.write_bytes(pickle.dumps((known, [own.tolist() for own in sequences])))
        subprocess.run([python, "-P", __file__, file], check=True, cwd=scratch, stdout=sys.stderr)
        return [np.array(own, int) for own in pickle.loads(file.read_bytes())]


def _fit_and_recommend(known: list[list[int]], asked: list[list[int]]) -> list[list[int]]:
    """A brief training: about 250 batches with a full softmax, on sequences that are cut into pieces."""
    import torch
    from pytorch_lightning import Trainer, seed_everything
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    def dataset(sequences: list[list[int]]) -> Dataset:
        rows = [(user, row, turn) for user, own in enumerate(sequences) for turn, row in enumerate(own)]
        table = pd.DataFrame(rows, columns=["user_id", "item_id", "datetime"])
        return Dataset.construct(table.assign(weight=1.0, datetime=pd.to_datetime(table.datetime, unit="s")))

    def moves(own: list[int]) -> list[int]:
        return [row for turn, row in enumerate(own) if not turn or row != own[turn - 1]]

    torch.set_num_threads(1)
    seed_everything(0, verbose=False)
    pieces = [own[at : at + _LONGEST + 1] for own in map(moves, known) for at in range(0, len(own) - 1, _LONGEST)]
    epochs = min(_MOST_EPOCHS, -(-_BATCHES * _BATCH // len(pieces)))
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    sizes = {"n_factors": 64, "n_blocks": 1, "n_heads": 2, "session_max_len": _LONGEST, "batch_size": _BATCH}
    model = SASRecModel(
        **sizes, lr=0.005, dropout_rate=0.3, get_trainer_func=lambda: Trainer(max_epochs=epochs, **quiet)
    )
    model.fit(dataset(pieces))
    trained = {row for own in pieces for row in own}
    asked = [[row for row in moves(own) if row in trained][-_LONGEST:] for own in asked]
    users = [user for user, own in enumerate(asked) if own]
    found = model.recommend(users, dataset(asked), DEPTH, filter_viewed=False).groupby("user_id").item_id.agg(list)
    return [[int(row) for row in found.get(user, ())] for user in range(len(asked))]


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    exchange.write_bytes(pickle.dumps(_fit_and_recommend(*pickle.loads(exchange.read_bytes()))))
