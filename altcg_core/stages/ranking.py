"""From the history folds' pools to a ranker, and from the present pool to a system's finished lists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from altcg_core.candidates import Candidates
from altcg_core.components import sections_behind
from altcg_core.parallel import in_parallel
from altcg_core.project import Project
from altcg_core.ranking.examples import examples
from altcg_core.ranking.features import FAMILIES, Batch, Features
from altcg_core.ranking.recipes import Recipe
from altcg_core.ranking.scoring import Ranker
from altcg_core.ranking.training import MODEL_FILE, Examples, train
from altcg_core.references import draw_by_id
from altcg_core.rules import Rules, cap_hosts
from altcg_core.stages.candidates import Artifacts, store_lists, work_for
from altcg_core.stages.data import load_view
from altcg_core.store.artifacts import Artifact, Result
from altcg_core.store.lists import StoredLists
from altcg_core.systems import MAX_LIST, System
from altcg_core.tail import in_tail, reserve


@dataclass(frozen=True)
class HistoryFold:
    pool: Artifact
    labels: Artifact
    steps: Artifacts


def ranker(project: Project, recipe: Recipe, folds: Sequence[HistoryFold]) -> Artifact:
    settings = project.settings

    def write(folder: Path) -> Result:
        parts = [part for fold in folds for part in _examples(project, recipe, fold)]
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
    reorders = bool(per_host or system.tail_share)
    if not (model or reorders or (system.pool_size if system.has_pool else system.source_depth) > system.k):
        return pool

    def write(folder: Path) -> Result:
        stored, view, scorer = (
            StoredLists(pool.path),
            load_view(graph.path),
            model and ranker_of(project, model, graph, steps),
        )
        batch_of, tail = batch_reader(pool) if scorer else None, in_tail(view)

        def finished(shard: np.ndarray) -> Candidates:
            # Both adjustments draw on the whole pool, so it is cut only after them.
            lists = (
                scorer.rank(batch_of(shard), MAX_LIST if reorders else system.k)
                if scorer and batch_of
                else stored.read(shard)
            )
            lists = reserve(lists, tail, system.tail_share) if system.tail_share else lists
            return (cap_hosts(lists, view.catalog, per_host) if per_host else lists).head(system.k)

        return store_lists(project, folder, graph, stored.references, finished, system.sources)

    inputs = {"graph": graph, "pool": pool, **steps} | ({"ranker": model} if model else {})
    used = {"k": system.k, "max_per_host": per_host, "tail_share": system.tail_share}
    return project.home.store.build("lists", used, inputs, write)


def ranker_of(project: Project, model: Artifact, graph: Artifact, steps: Artifacts) -> Ranker | None:
    """None where there was too little history to train one."""
    if not model.result.summary["trees"]:
        return None
    return Ranker(model.path / MODEL_FILE, features_of(project, model.settings["recipe"]["features"], graph, steps))


def features_of(project: Project, families: Sequence[str], graph: Artifact, steps: Artifacts) -> Features:
    return Features(families, work_for(project, [FAMILIES[name] for name in families], graph, steps))


def batch_reader(pool: Artifact) -> Callable[[np.ndarray], Batch]:
    pairs = StoredLists(pool.path)
    sources = {name: StoredLists(pool.input(name).path) for name in pool.result.summary["sources"]}
    return lambda shard: Batch(pairs.read(shard), {name: lists.read(shard) for name, lists in sources.items()})


def _examples(project: Project, recipe: Recipe, fold: HistoryFold) -> list[Examples]:
    if not fold.pool.result.summary["rows"]:
        return []
    settings, graph = project.settings, fold.pool.input("graph")
    features, catalog = features_of(project, recipe.features, graph, fold.steps), load_view(graph.path).catalog
    batch_of, truth, radius_km = batch_reader(fold.pool), StoredLists(fold.labels.path), settings.of(Rules).radius_km
    pools = StoredLists(fold.pool.path)

    def describe(shard: np.ndarray) -> Examples:
        batch, rng = batch_of(shard), np.random.default_rng([settings.seed, shard[0]])
        pairs = examples(batch.pairs, truth.read(shard), catalog, recipe, radius_km, rng)
        # Each shard takes its share of the cap, in whole lists.
        allowance = recipe.max_pairs / recipe.folds * len(shard) / len(pools.references)
        shuffled = rng.permutation(len(shard))
        within = np.cumsum(pairs.lengths[shuffled])[np.argsort(shuffled)] <= allowance
        pairs = pairs.where(pairs.each(within))
        validation = draw_by_id(catalog.ids.take(shard), settings.seed + 1) < recipe.validation_share
        return Examples(pairs, features.columns(Batch(pairs, batch.sources)), validation)

    return list(in_parallel(describe, pools.shards, settings.threads, "training pairs"))
