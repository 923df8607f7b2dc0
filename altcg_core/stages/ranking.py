"""From the history folds' pools to a ranker, and from the present pool to a system's finished lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from altcg_core.components import sections_behind
from altcg_core.config.project import Project
from altcg_core.config.systems import MAX_LIST, System
from altcg_core.data.references import draw_by_id
from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.examples import examples
from altcg_core.ranking.features import FAMILIES, Features, PairBatch
from altcg_core.ranking.hosts import cap_hosts
from altcg_core.ranking.recipes import Recipe
from altcg_core.ranking.scoring import Ranker
from altcg_core.ranking.tail import in_tail, reserve
from altcg_core.ranking.training import MODEL_FILE, TrainingPairs, train
from altcg_core.rules.hard import Rules
from altcg_core.runtime.memory import unload_all
from altcg_core.runtime.parallel import in_parallel
from altcg_core.runtime.workers import LazyFunction
from altcg_core.stages.candidates import Artifacts, batch_reader, context_for, is_whole, store_lists, wanted_of
from altcg_core.stages.data import load_view
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.lists import ListMaker, StoredLists


@dataclass(frozen=True)
class HistoryFold:
    pool: Artifact
    labels: Artifact
    steps: Artifacts


def ranker(project: Project, recipe: Recipe, folds: Sequence[HistoryFold]) -> Artifact:
    settings = project.settings

    def write(folder: Path) -> BuildResult:
        filled = [fold for fold in folds if fold.labels.input("catalog").settings["needed"]]
        parts = [part for fold in filled for part in _examples(project, recipe, fold, recipe.max_pairs / len(filled))]
        unload_all()
        return train(parts, recipe, settings.seed, settings.threads, folder)

    inputs = {
        f"{role}_{number}": artifact
        for number, fold in enumerate(folds, 1)
        for role, artifact in {"pool": fold.pool, "labels": fold.labels, **fold.steps}.items()
    }
    used = settings.identity(sections_behind(FAMILIES[name] for name in recipe.features))
    return project.home.store.build("ranker", used | {"recipe": recipe.identity()}, inputs, write)


def finish(project: Project, system: System, pool: Artifact, model: Artifact | None, steps: Artifacts) -> Artifact:
    """`pool` is the source's own lists where a system has just one source and no ranker."""
    per_host, graph = project.settings.of(Rules).max_per_host, pool.input("graph")
    longest = pool.settings["size" if system.has_pool else "depth"]
    if is_whole(pool) and not (model or per_host or system.tail_share or longest > system.k):
        return pool

    def write(folder: Path) -> BuildResult:
        make = LazyFunction(_finisher, project, system, pool, model, steps)
        return store_lists(project, folder, graph, wanted_of(pool), make, system.sources)

    inputs = {"graph": graph, "pool": pool, **steps} | ({"ranker": model} if model else {})
    used = {"k": system.k, "max_per_host": per_host, "tail_share": system.tail_share}
    return project.home.store.build("lists", used, inputs, write)


def _finisher(project: Project, system: System, pool: Artifact, model: Artifact | None, steps: Artifacts) -> ListMaker:
    per_host, graph = project.settings.of(Rules).max_per_host, pool.input("graph")
    view, batch_of = load_view(graph.path), batch_reader(project, pool)
    scorer, tail = model and ranker_of(project, model, graph, steps), in_tail(view) if system.tail_share else None
    # Both adjustments draw on the whole pool, so it is cut only after them.
    depth = MAX_LIST if per_host or system.tail_share else system.k

    def finished(shard: np.ndarray) -> Candidates:
        lists = scorer.rank(batch_of(shard), depth) if scorer else batch_of(shard).pairs
        lists = lists if tail is None else reserve(lists, tail, system.tail_share)
        return (cap_hosts(lists, view.catalog, per_host) if per_host else lists).head(system.k)

    return finished


def ranker_of(project: Project, model: Artifact, graph: Artifact, steps: Artifacts) -> Ranker | None:
    """None where there was too little history to train one."""
    if not model.result.summary["trees"]:
        return None
    features = features_of(project, model.settings["recipe"]["features"], graph, steps)
    return Ranker(model.path / MODEL_FILE, features, project.settings.device)


def features_of(project: Project, families: Sequence[str], graph: Artifact, steps: Artifacts) -> Features:
    return Features(families, context_for(project, [FAMILIES[name] for name in families], graph, steps))


def _examples(project: Project, recipe: Recipe, fold: HistoryFold, most_pairs: float) -> list[TrainingPairs]:
    if not fold.pool.result.summary["rows"]:
        return []
    settings, graph = project.settings, fold.pool.input("graph")
    features, catalog = features_of(project, recipe.features, graph, fold.steps), load_view(graph.path).catalog
    batch_of, radius_km = batch_reader(project, fold.pool), settings.of(Rules).radius_km
    pools, truth = StoredLists(fold.pool.path), StoredLists(fold.labels.path)

    def describe(shard: np.ndarray) -> TrainingPairs:
        batch, rng = batch_of(shard), np.random.default_rng([settings.seed, shard[0]])
        pairs = examples(batch.pairs, truth.read(shard), catalog, recipe, radius_km, rng)
        # Each shard takes its share of the cap, in whole lists.
        allowance = most_pairs * len(shard) / len(pools.references)
        shuffled = rng.permutation(len(shard))
        within = np.cumsum(pairs.lengths[shuffled])[np.argsort(shuffled)] <= allowance
        pairs = pairs.where(pairs.each(within))
        validation = draw_by_id(catalog.ids.take(shard), settings.seed + 1) < recipe.validation_share
        return TrainingPairs(pairs, features.columns(PairBatch(pairs, batch.sources)), validation)

    return list(in_parallel(describe, pools.shards, settings.threads, "training pairs"))
