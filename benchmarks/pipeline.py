"""From Parquet files to ranked lists in a Parquet file, beside a script made of the usual libraries.

Both get the same embeddings and the same trees, trained beforehand, and pool the same number of candidates.
"""

import shutil
import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from altcg_core.components import steps_behind
from altcg_core.config.project import Project
from altcg_core.config.registry import BUILT_IN
from altcg_core.config.settings import Settings
from altcg_core.data.list_tables import as_table
from altcg_core.evaluation.metrics import averages, per_listing
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of
from altcg_core.publishing.export import write_tables
from altcg_core.ranking.training import MODEL_FILE
from altcg_core.runtime import memory
from altcg_core.runtime.parallel import in_parallel
from altcg_core.stages import candidates, folds, pools, ranking, training
from altcg_core.stages.input import read_tables
from altcg_core.stages.steps import prepare
from altcg_core.stages.truth import build_truth
from altcg_core.stages.views import catalog_of, load_view
from altcg_core.store.artifacts import Artifact
from altcg_core.store.home import Home
from altcg_core.store.lists import StoredLists
from benchmarks import reshaping, script
from benchmarks.marketplace import simulated_folder
from benchmarks.timing import THREADS, best_time

CUTOFF = date(2025, 9, 1)
_GIVEN = ("visit_graph", "hotel2vec_model", "hotel2vec_embeddings", "ranker")


def run(listings: int = 200_000, pool: int = 200, k: int = 100) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        folder = reshaping.plain(simulated_folder(listings, 15 * listings), Path(scratch) / "data")
        project, out = Project(Home(Path(scratch) / "home"), _settings(folder, pool, k)), Path(scratch) / "out.parquet"
        earlier, labels, _ = _pool(project, 1)
        model = training.ranker(project, project.settings.rankers["timed"], [training.HistoryFold(earlier, labels, {})])
        ranking.finish(project, project.settings.systems["timed"], earlier, model, {})  # Compiles the last kernels.
        present, truth, steps = _pool(project, 0)
        catalog, later = catalog_of(truth), StoredLists(truth.path)
        truths, ids = later.read(later.references), catalog.ids.to_numpy(zero_copy_only=False)
        window = load_view(present.input("graph").path).window
        vectors = [np.load(steps["hotel2vec_embeddings"].path / f"{side}.npy") for side in ("references", "candidates")]
        for stored in project.home.store.folders():
            if not stored.name.startswith(_GIVEN):
                shutil.rmtree(stored)
        shutil.rmtree(project.home.cache)
        memory.unload_all()
        lists = {}

        def own() -> None:
            finished = ranking.finish(
                project, project.settings.systems["timed"], _pool(project, 0, False)[0], model, {}
            )
            stored = lists["altcg"] = StoredLists(finished.path)
            tables = in_parallel(
                lambda s: as_table(stored.read(s), catalog, script.SOURCES), stored.shards, THREADS, ""
            )
            write_tables(out, tables)

        def peer() -> None:
            days = pd.Interval(pd.Timestamp(window.start), pd.Timestamp(window.cutoff))
            pairs = script.lists_from_files(folder, days, ids, vectors, model.path / MODEL_FILE, pool, k, THREADS)
            pd.DataFrame({"reference_id": ids[pairs.a], "candidate_id": ids[pairs.b], "score": pairs.score}).to_parquet(
                out
            )
            lists["script"] = pairs

        seconds = {"altcg": best_time(own, 1), "script": best_time(peer, 1)}
        lists = {
            "altcg": lists["altcg"].read(truths.references),
            "script": _as_lists(lists["script"], truths.references),
        }
    judged = {name: averages(per_listing(own, truths, catalog))["co_session"] for name, own in lists.items()}
    recalls = {name: {m: values[m] for m in ("recall@10", "recall@100")} for name, values in judged.items()}
    sizes = {"listings": listings, "pool": pool, "k": k, "trees": model.result.summary["trees"], "threads": THREADS}
    return {"ratio": seconds["script"] / seconds["altcg"], "seconds": seconds, "simulated": recalls, **sizes}


def _settings(folder: Path, pool: int, k: int) -> Settings:
    """The trees are as small as `best`'s, which suits `Booster.predict` better than the papers' deep ones."""
    recipe = {"features": ["retrieval", "pairwise"], "trees": 250, "leaves": 15, "max_pairs": 200_000}
    recipe |= {"labels": "graded", "objective": "softmax", "negatives": "by_rank", "validation_share": 0}
    system = {"sources": script.SOURCES, "depth": pool, "pool": pool, "k": k, "ranker": "timed"}
    return Settings(
        {"data": str(folder), "systems": {"timed": system}, "rankers": {"timed": recipe}}
        | {"hotel2vec": {"max_steps": 400}, "ibknn": {"amenity_boost": 0}}
    )


def _pool(project: Project, fold: int, judged: bool = True) -> tuple[Artifact, Artifact | None, dict[str, Artifact]]:
    tables, system = read_tables(project), project.settings.systems["timed"]
    catalog = folds.catalog(project, tables, CUTOFF, fold)
    graph = folds.graph(project, folds.events(project, tables, catalog, CUTOFF, fold))
    truth, steps, sources = build_truth(project, tables, catalog, CUTOFF, fold) if judged else None, {}, {}
    for name in system.sources:
        for step in steps_behind(BUILT_IN.sources[name].needs):
            steps[step.name] = prepare(project, step, graph, {n.name: steps[n.name] for n in step.needs}, {})
        needs = {step.name: steps[step.name] for step in BUILT_IN.sources[name].needs}
        sources[name] = candidates.retrieve(project, name, system.source_depth, graph, needs, truth if fold else None)
    return pools.pool(project, system, graph, sources), truth, steps


def _as_lists(pairs: pd.DataFrame, references: np.ndarray) -> Candidates:
    offsets = offsets_of(np.bincount(pairs.a, minlength=len(references)))
    return Candidates(
        references, offsets, pairs.b.to_numpy("i4"), pairs.score.to_numpy("f4"), np.zeros(len(pairs), "u1")
    )
