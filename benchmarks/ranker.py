"""Scoring with trees of `best`'s size: ours, tl2cgen's compiled ones and `Booster.predict`, on the same threads.

`--size papers=1` takes the ensemble paper's far larger trees instead.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lightgbm
import numpy as np

from altcg_core.config.settings import Settings
from altcg_core.ranking.forest import Forest
from altcg_core.ranking.recipes import Recipe
from benchmarks.timing import THREADS, ratio_of, side_by_side

FEATURES, TRAINING_ROWS, GROUP_ROWS = 100, 30_000, 30
ROWS_AT_ONCE = 2**14
TOLERANCE = 1e-4


def run(papers: int = 0, rows: int = 200_000) -> dict[str, Any]:
    import tl2cgen  # The GPU benchmark imports this module, and needs no compiler.

    from benchmarks.compiled_trees import compile_trees

    rng = np.random.default_rng(0)
    booster, (features, _) = train(rng, Settings().rankers["ensemble" if papers else "best"]), draw_rows(rng, rows)
    # Every scorer gets its input in the layout that it likes best, made outside the timing.
    batches = [np.ascontiguousarray(batch.T) for batch in np.array_split(features, -(-rows // ROWS_AT_ONCE))]
    forest, matrix = Forest(booster), tl2cgen.DMatrix(features.astype(np.float64))
    with ThreadPoolExecutor(THREADS) as pool, TemporaryDirectory() as folder:
        libraries = (compile_trees(booster, features[:20_000], Path(folder), quantize) for quantize in (False, True))
        compiled, quantized = (tl2cgen.Predictor(library, nthread=THREADS) for library in libraries)
        scorers: dict[str, Callable[[], Any]] = {
            "altcg": lambda: np.concatenate(list(pool.map(forest.predict, batches))),
            "Booster.predict": lambda: booster.predict(features, num_threads=THREADS),
            "tl2cgen": lambda: compiled.predict(matrix).ravel(),
            "tl2cgen, quantized": lambda: quantized.predict(matrix).ravel(),
        }
        scores = {name: scorer() for name, scorer in scorers.items()}
        for name, values in scores.items():
            np.testing.assert_allclose(values, scores["Booster.predict"], rtol=0, atol=TOLERANCE, err_msg=name)
        seconds = side_by_side(scorers)
    return {
        "ratio": ratio_of(seconds),
        "seconds": seconds,
        "largest_difference": float(np.abs(scores["altcg"] - scores["Booster.predict"]).max()),
        "rows": rows,
        "features": FEATURES,
        "trees": booster.num_trees(),
        "mean_leaves": float(np.mean([tree["num_leaves"] for tree in booster.dump_model()["tree_info"]])),
        "threads": THREADS,
    }


def draw_rows(rng: np.random.Generator, count: int, width: int = FEATURES) -> tuple[np.ndarray, np.ndarray]:
    """Features, a quarter of them counts and half of them with gaps, and labels graded from 0 to 3."""
    rows = rng.normal(size=(count, width)).astype(np.float32)
    relevance = np.sin(rows) @ np.arange(1, width + 1) ** -0.5 + rows[:, 0] * rows[:, 1] + rng.normal(size=count)
    rows[:, 3::4] = np.floor(np.exp(rows[:, 3::4]))
    rows[:, ::2][rng.random((count, width // 2)) < 0.1] = np.nan
    return rows, np.digitize(relevance, np.quantile(relevance, [0.7, 0.85, 0.95]))


def train(rng: np.random.Generator, recipe: Recipe, width: int = FEATURES) -> lightgbm.Booster:
    rows, labels = draw_rows(rng, TRAINING_ROWS, width)
    data = lightgbm.Dataset(rows, labels, group=np.full(TRAINING_ROWS // GROUP_ROWS, GROUP_ROWS))
    shape = {"num_leaves": recipe.leaves, "max_depth": recipe.max_depth, "learning_rate": recipe.learning_rate}
    others = {"objective": "lambdarank", "min_data_in_leaf": 5, "num_threads": THREADS, "verbose": -1}
    return lightgbm.train(others | shape | recipe.lightgbm, data, recipe.trees)
