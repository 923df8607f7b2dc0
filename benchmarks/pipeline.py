"""From Parquet files to ranked lists in a Parquet file: the real commands, beside a script of the usual libraries.

altcg is timed on `altcg refresh` and `altcg export`, with Dagster, MLflow, the publish gate and both start-ups, on
files that it has never read. Both sides get the same embeddings, as a table, and the same trees of `best`'s size, which
a first `altcg run` trains and tl2cgen compiles beforehand. They pool the same number of candidates.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from altcg_core.config.settings import Settings
from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.ranking.training import MODEL_FILE
from altcg_core.store.home import Home
from benchmarks import reshaping, script
from benchmarks.compiled_trees import compile_trees
from benchmarks.marketplace import simulated_folder, view_of
from benchmarks.search import stand_ins
from benchmarks.timing import THREADS, best_time, processor_time, ratio_of

_TRAIN_DAYS, _DIMENSIONS = 90, 64


def run(listings: int = 200_000, pool: int = 200, k: int = 100) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        today = _with_embeddings(reshaping.plain(simulated_folder(listings, 15 * listings), folder / "today"))
        (folder / "altcg.toml").write_text(_config(pool, k))

        def altcg(*arguments: object) -> None:
            _python(folder, "altcg_dagster.cli", *arguments, "--home", "home")

        altcg("refresh", _a_day_earlier(today, folder / "yesterday"), "--system", "timed")
        booster = _live_trees(Home(folder / "home"))
        job = script.Job(today, booster.feature_name(), _TRAIN_DAYS, pool, k, THREADS)
        sample = next(script.features_by_market(job))[1]
        compile_trees(booster, sample[:: max(1, len(sample) // 20_000)], folder)

        def ours() -> None:
            altcg("refresh", today)
            altcg("export", "altcg.parquet")

        def peer() -> None:
            _python(folder, "benchmarks.script", json.dumps(job, default=str), "ranker.so", "script.parquet")

        seconds, processor = {}, {}
        for name, work in (("altcg", ours), ("script", peer)):
            before, seconds[name] = processor_time(), best_time(work, 1)
            processor[name] = processor_time() - before
            print(name, seconds[name], processor[name], file=sys.stderr)
        assert _live_trees(Home(folder / "home")).model_to_string() == booster.model_to_string()
        shared = _shared_top_10(folder / "altcg.parquet", folder / "script.parquet")
    assert shared > 0.9, shared
    sizes = {"listings": listings, "pool": pool, "k": k, "trees": booster.num_trees(), "threads": THREADS}
    ratios = {"ratio": ratio_of(seconds), "ratio_by_processor": ratio_of(processor)}
    return {**ratios, "seconds": seconds, "processor_seconds": processor, "share_of_top_10_in_both": shared, **sizes}


def _python(folder: Path, module: str, *arguments: object) -> None:
    path = f"import sys, runpy; sys.path.insert(0, {str(Path(__file__).parents[1])!r})"
    command = [sys.executable, "-c", f"{path}; runpy.run_module({module!r}, run_name='__main__')"]
    subprocess.run([*command, *map(str, arguments)], cwd=folder, stdout=sys.stderr, check=True)


def _config(pool: int, k: int) -> str:
    best = Settings().rankers["best"]
    return f"""
        windows.train_days = {_TRAIN_DAYS}
        ibknn.amenity_boost = 0
        reranker.systems = []
        systems.timed = {{ sources = {list(script.SOURCES)}, depth = {pool}, pool = {pool}, k = {k}, ranker = "timed" }}
        [rankers.timed]
        features = ["retrieval", "pairwise"]
        trees = {best.trees}
        leaves = {best.leaves}
        max_pairs = {best.max_pairs}
        labels = "graded"
        objective = "softmax"
        negatives = "by_rank"
        validation_share = 0
    """


def _with_embeddings(folder: Path) -> Path:
    with view_of(folder) as view:
        vectors = pa.FixedSizeListArray.from_arrays(stand_ins(view.catalog, _DIMENSIONS).ravel(), _DIMENSIONS)
        (folder / "embeddings").mkdir()
        pq.write_table(pa.table({"listing_id": view.catalog.ids, "vector": vectors}), folder / script.EMBEDDINGS)
    return folder


def _a_day_earlier(today: Path, folder: Path) -> Path:
    """Every file is written anew, so that the timed refresh can take nothing over from this one."""
    (folder / "embeddings").mkdir(parents=True)
    earlier = f"WHERE timestamp < (SELECT max(timestamp)::DATE FROM '{today}/events.parquet')"
    for name, condition in (("listings.parquet", ""), ("events.parquet", earlier), (script.EMBEDDINGS, "")):
        duckdb.sql(f"FROM '{today / name}' {condition}").to_parquet(str(folder / name), compression="zstd")
    (folder / "simulated.json").write_bytes((today / "simulated.json").read_bytes())
    return folder


def _live_trees(home: Home) -> lightgbm.Booster:
    lists = home.store.get(DeploymentHistory.of(home).live.lists["timed"].lists)
    return lightgbm.Booster(model_file=lists.input("ranker").path / MODEL_FILE)


def _shared_top_10(ours: Path, theirs: Path) -> float:
    query = f"""SELECT count(theirs.rank) / count(*) FROM (FROM '{ours}' WHERE rank <= 10)
        LEFT JOIN (FROM '{theirs}' WHERE rank <= 10) AS theirs USING (reference_id, candidate_id)"""
    return float(np.ravel(duckdb.sql(query).fetchall())[0])
