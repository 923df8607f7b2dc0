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
from altcg_core.ranking.training import MODEL_FILE, Examples, held_out, train
from altcg_core.rules import Rules, cap_hosts
from altcg_core.stages.candidates import Artifacts, store_lists, work_for
from altcg_core.stages.data import load_view
from altcg_core.store.artifacts import Artifact, Result
from altcg_core.store.lists import StoredLists
from altcg_core.systems import System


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
    model_file = model.path / MODEL_FILE if model and model.result.summary["trees"] else None
    if not (model or per_host or (system.has_pool and system.pool_size > system.k)):
        return pool

    def write(folder: Path) -> Result:
        stored, catalog = StoredLists(pool.path), load_view(graph.path).catalog
        order: Callable[[np.ndarray], Candidates] = stored.read
        if model and model_file:
            scorer = Ranker(model_file, features_of(project, model.settings["recipe"]["features"], graph, steps))
            batch_of = batch_reader(pool)
            order = lambda shard: scorer.rank(batch_of(shard), system.pool_size if per_host else system.k)  # noqa: E731

        def finished(shard: np.ndarray) -> Candidates:
            return (cap_hosts(order(shard), catalog, per_host) if per_host else order(shard)).head(system.k)

        return store_lists(project, folder, graph, stored.references, finished, system.sources)

    inputs = {"graph": graph, "pool": pool, **steps} | ({"ranker": model} if model else {})
    return project.home.store.build("lists", {"k": system.k, "max_per_host": per_host}, inputs, write)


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
        validation = held_out(catalog.ids.take(shard), recipe.validation_share, settings.seed)
        return Examples(pairs, features.columns(Batch(pairs, batch.sources)), validation)

    return list(in_parallel(describe, pools.shards, settings.threads, "training pairs"))
