"""From the history folds' pools to a trained ranker."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from altcg_core.components import sections_behind
from altcg_core.config.project import Project
from altcg_core.data.references import draw_by_id
from altcg_core.data.view import REVIEW_WEIGHT
from altcg_core.ranking.examples import sample_examples
from altcg_core.ranking.features.base import PairBatch
from altcg_core.ranking.recipes import Recipe
from altcg_core.ranking.training import TrainingPairs, train
from altcg_core.rules.hard import Rules
from altcg_core.runtime.memory import unload_all
from altcg_core.runtime.parallel import in_parallel, shards
from altcg_core.stages.features import features_of
from altcg_core.stages.pools import all_references, batch_reader
from altcg_core.stages.steps import Artifacts
from altcg_core.stages.views import load_view
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.lists import StoredLists

_FIRST_LISTS = 256
"""These are sampled first, and tell how many more lists a fold's share of the pairs has room for."""


@dataclass(frozen=True)
class HistoryFold:
    """What a ranker learns from at one earlier cutoff: the pool, what happened next, and its features' steps."""

    pool: Artifact
    labels: Artifact
    steps: Artifacts

    @property
    def labelled(self) -> int:
        """How many of its references have a label."""
        return int(self.pool.result.summary["wanted"])


def ranker(project: Project, recipe: Recipe, folds: Sequence[HistoryFold]) -> Artifact:
    """Train and store a ranker on the history folds."""
    settings = project.settings

    def write(folder: Path) -> BuildResult:
        filled = [fold for fold in folds if fold.labelled]
        parts = [part for fold in filled for part in _examples(project, recipe, fold, recipe.max_pairs / len(filled))]
        unload_all()
        history = folds[0].pool.input("graph").input("events")
        weight = REVIEW_WEIGHT if history.result.summary["events_are_reviews"] else 1.0
        return train(parts, recipe, settings.seed, settings.threads, folder, weight)

    inputs = {
        f"{role}_{number}": artifact
        for number, fold in enumerate(folds, 1)
        for role, artifact in {"pool": fold.pool, "labels": fold.labels, **fold.steps}.items()
    }
    families = settings.families(recipe.features)
    used = settings.identity(sections_behind(families))
    return project.home.store.build("ranker", used | {"recipe": recipe.identity()}, inputs, write, families)


def _examples(project: Project, recipe: Recipe, fold: HistoryFold, most_pairs: float) -> list[TrainingPairs]:
    """Pools are made for no more of the fold's references than `most_pairs` has room for."""
    settings, graph = project.settings, fold.pool.input("graph")
    features, catalog = features_of(project, recipe.features, graph, fold.steps), load_view(graph.path).catalog
    batch_of, radius_km = batch_reader(project, fold.pool), settings.of(Rules).radius_km
    truth = StoredLists(fold.labels.path)

    def describe(shard: np.ndarray, pairs_a_list: float) -> TrainingPairs:
        batch, rng = batch_of(shard), np.random.default_rng([settings.seed, shard[0]])
        pairs = sample_examples(batch.pairs, truth.read(shard), catalog, recipe, radius_km, rng)
        # Each shard takes its share of the cap, in whole lists.
        shuffled = rng.permutation(len(shard))
        within = np.cumsum(pairs.lengths[shuffled])[np.argsort(shuffled)] <= pairs_a_list * len(shard)
        pairs = pairs.where(pairs.each(within))
        validation = draw_by_id(catalog.ids.take(shard), settings.seed + 1) < recipe.validation_share
        return TrainingPairs(pairs, features.columns(PairBatch(pairs, batch.sources)), validation)

    def examples(references: np.ndarray, room: float) -> list[TrainingPairs]:
        work = partial(describe, pairs_a_list=room / max(len(references), 1))
        return list(in_parallel(work, shards(np.sort(references)), settings.threads, "training pairs"))

    waiting = np.random.default_rng(settings.seed).permutation(all_references(fold.pool))
    first = examples(waiting[:_FIRST_LISTS], most_pairs)
    taken = sum(len(part.pairs.rows) for part in first)
    fitting = round(_FIRST_LISTS * most_pairs / max(taken, 1))
    return first + examples(waiting[_FIRST_LISTS:fitting], most_pairs - taken)
