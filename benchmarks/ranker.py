"""Scoring with a ranker of the ensemble paper's shape: ours, `Booster.predict` and tl2cgen, on the same threads."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lightgbm
import numpy as np

from altcg_core.ranking.forest import Forest
from benchmarks.timing import THREADS, best_time

TREES, LEAVES, DEPTH, FEATURES = 300, 127, 8, 40
TRAINING_ROWS, GROUP_ROWS = 30_000, 30
ROWS = 100_000
TOLERANCE = 1e-4


def run() -> dict[str, Any]:
    rng = np.random.default_rng(0)
    booster = train(rng)
    rows, _ = draw_rows(rng, ROWS)
    # Every scorer gets its input in the layout that it likes best, made outside the timing.
    batches = [np.ascontiguousarray(batch.T) for batch in np.array_split(rows, 8 * THREADS)]
    forest = Forest(booster)
    # tl2cgen prints its log, which would spoil the JSON output.
    with ThreadPoolExecutor(THREADS) as pool, TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        compiled, compile_seconds = compile_tl2cgen(booster, rows, Path(folder))
        scorers: dict[str, Callable[[], Any]] = {
            "altcg": lambda: np.concatenate(list(pool.map(forest.predict, batches))),
            "Booster.predict": lambda: booster.predict(rows, num_threads=THREADS),
            "tl2cgen": compiled,
        }
        scores = {name: scorer() for name, scorer in scorers.items()}
        for name, values in scores.items():
            np.testing.assert_allclose(values, scores["Booster.predict"], rtol=0, atol=TOLERANCE, err_msg=name)
        seconds = {name: best_time(scorer) for name, scorer in scorers.items()}
    return {
        "ratio": min(seconds["Booster.predict"], seconds["tl2cgen"]) / seconds["altcg"],
        "ratio_to_booster": seconds["Booster.predict"] / seconds["altcg"],
        "seconds": seconds,
        "compile_seconds": {"altcg": best_time(lambda: Forest(booster)), "tl2cgen": compile_seconds},
        "largest_difference": float(np.abs(scores["altcg"] - scores["Booster.predict"]).max()),
        "rows": ROWS,
        "features": FEATURES,
        "trees": booster.num_trees(),
        "mean_leaves": float(np.mean([tree["num_leaves"] for tree in booster.dump_model()["tree_info"]])),
        "threads": THREADS,
    }


def draw_rows(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Features, a quarter of them counts and half of them with gaps, and labels graded from 0 to 3."""
    rows = rng.normal(size=(count, FEATURES)).astype(np.float32)
    relevance = np.sin(rows) @ np.arange(1, FEATURES + 1) ** -0.5 + rows[:, 0] * rows[:, 1] + rng.normal(size=count)
    rows[:, 3::4] = np.floor(np.exp(rows[:, 3::4]))
    rows[:, ::2][rng.random((count, FEATURES // 2)) < 0.1] = np.nan
    return rows, np.digitize(relevance, np.quantile(relevance, [0.7, 0.85, 0.95]))


def train(rng: np.random.Generator) -> lightgbm.Booster:
    rows, labels = draw_rows(rng, TRAINING_ROWS)
    data = lightgbm.Dataset(rows, labels, group=np.full(TRAINING_ROWS // GROUP_ROWS, GROUP_ROWS))
    settings = {"objective": "lambdarank", "num_leaves": LEAVES, "max_depth": DEPTH, "learning_rate": 0.05}
    return lightgbm.train(settings | {"min_data_in_leaf": 5, "num_threads": THREADS, "verbose": -1}, data, TREES)


def compile_tl2cgen(
    booster: lightgbm.Booster, rows: np.ndarray, folder: Path
) -> tuple[Callable[[], np.ndarray], float]:
    """A scorer of `rows` with quantized thresholds and branch hints from those rows, and its build time."""
    import tl2cgen
    import treelite

    matrix = tl2cgen.DMatrix(rows.astype(np.float64))
    hints, library = folder / "hints.json", folder / "ranker.so"
    start = time.perf_counter()
    model = treelite.frontend.from_lightgbm(booster)
    tl2cgen.annotate_branch(model, tl2cgen.DMatrix(rows[:20_000].astype(np.float64)), hints, nthread=THREADS)
    settings = {"quantize": 1, "annotate_in": str(hints), "parallel_comp": 30}
    tl2cgen.export_lib(model, "gcc", library, settings, nthread=THREADS, options=["-march=native"])
    compile_seconds = time.perf_counter() - start
    predictor = tl2cgen.Predictor(library, nthread=THREADS)
    return lambda: predictor.predict(matrix).ravel(), compile_seconds
