"""What Union adds to IBKNN for listings with 1 to 5 events, on the public sets (long-tail paper, Table 2).

The controls fill IBKNN's lists from `text` and from `nearest` instead. No LLM is used: the queries are made from
metadata. The homes are kept between runs, so only the first run pays for encoding.
"""

from pathlib import Path

import numpy as np

from altcg_core.evaluation.metrics import per_listing
from altcg_core.stages.views import load_view
from altcg_core.store.lists import StoredLists
from benchmarks.public_data import kept_stages, splits
from benchmarks.timing import THREADS

UNIONS = {"queries": "union", "text": "union-text", "nearest": "union-nearest"}
CONTROLS = {UNIONS[source]: {"sources": ["ibknn", source], "fusion": "union"} for source in ("text", "nearest")}
KS = (100, 300)


def run(validation: int = 0, threads: int = THREADS) -> dict:
    return {split.parent.name: lifts(split, threads) for split in splits(validation)}


def lifts(split: Path, threads: int) -> dict:
    stages = kept_stages(split, systems=CONTROLS, threads=threads)
    stored = {system: stages.lists(system) for system in ("ibknn", *UNIONS.values())}
    view = load_view(stages.graph(0).path)
    everyone = np.arange(len(view.catalog), dtype=np.int32)
    truth = StoredLists(stages.truth(0).path).read(everyone)
    lists = {system: StoredLists(artifact.path).read(everyone) for system, artifact in stored.items()}
    ibknn, union = lists["ibknn"], lists["union"]
    np.testing.assert_array_equal(union.rows[union.positions < union.each(ibknn.lengths)], ibknn.rows)

    scores = {system: per_listing(own, truth, view.catalog) for system, own in lists.items()}
    events, judged = np.bincount(view.events.rows, minlength=len(everyone)), ~np.isnan(_recall(scores["ibknn"], KS[0]))
    tail = judged & (events <= 5) & (ibknn.lengths > 0)  # The shared population: both systems have a list.
    result = {"union_starts_with_ibknn": True, "listings": int(tail.sum())}
    result["mean_length"] = {system: own.lengths[tail].mean() for system, own in lists.items()}
    for k in KS:
        base = _recall(scores["ibknn"], k)[tail]
        filled = {source: _recall(scores[system], k)[tail].mean() for source, system in UNIONS.items()}
        result[f"recall@{k}"] = {"ibknn": base.mean(), **filled}
        result[f"lift@{k}"] = {source: recall / base.mean() - 1 for source, recall in filled.items()}
    return result


def _recall(scores: dict[str, np.ndarray], k: int) -> np.ndarray:
    return scores[f"co_session/recall@{k}"]
