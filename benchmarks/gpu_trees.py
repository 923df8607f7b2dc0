"""Scoring trees on a GPU, against `Booster.predict` on every core. Both take host arrays and give host scores."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from altcg_core.ranking.forest import BATCH_PAIRS, Forest
from altcg_core.ranking.recipes import Recipe
from benchmarks.ranker import TOLERANCE, draw_rows, train
from benchmarks.timing import THREADS, best_time

FEATURES = 40


def run(rows: int = 2**22) -> dict:
    rng = np.random.default_rng(0)
    booster, matrix = train(rng, Recipe(trees=300), FEATURES), draw_rows(rng, rows, FEATURES)[0]
    expected = booster.predict(matrix, num_threads=THREADS)
    seconds = {"Booster.predict": best_time(lambda: booster.predict(matrix, num_threads=THREADS), 2)}
    for device in ("cpu", "cuda"):
        seconds[f"altcg on {device}"] = _timed(Forest(booster, device), matrix, expected)
    return {
        "ratio": seconds["Booster.predict"] / seconds["altcg on cuda"],
        "rows_per_second": {name: rows / taken for name, taken in seconds.items()},
        **{"rows": rows, "features": FEATURES, "trees": booster.num_trees(), "threads": THREADS},
    }


def _timed(forest: Forest, matrix: np.ndarray, expected: np.ndarray) -> float:
    """As the pipeline scores: threads bring batches, with a feature to a row."""
    batches = [
        np.ascontiguousarray(matrix[start : start + BATCH_PAIRS].T) for start in range(0, len(matrix), BATCH_PAIRS)
    ]
    with ThreadPoolExecutor(THREADS) as pool:

        def scores() -> np.ndarray:
            return np.concatenate(list(pool.map(forest.predict, batches)))

        np.testing.assert_allclose(scores(), expected, rtol=0, atol=TOLERANCE)
        return best_time(scores)
