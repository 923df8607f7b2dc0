"""From a pool to a system's finished lists."""

from pathlib import Path

import numpy as np

from altcg_core.config.project import Project
from altcg_core.config.systems import MAX_LIST, System
from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.features import FAMILIES
from altcg_core.ranking.hosts import cap_hosts
from altcg_core.ranking.scoring import Ranker
from altcg_core.ranking.tail import in_tail, reserve
from altcg_core.ranking.training import MODEL_FILE
from altcg_core.rules.hard import Rules
from altcg_core.runtime.workers import LazyFunction
from altcg_core.stages.candidates import is_fully_stored, store_lists
from altcg_core.stages.features import features_of
from altcg_core.stages.pools import all_references, batch_reader
from altcg_core.stages.steps import Artifacts
from altcg_core.stages.views import load_view
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.lists import ListMaker


def finish(project: Project, system: System, pool: Artifact, model: Artifact | None, steps: Artifacts) -> Artifact:
    """Store a system's finished lists: its pool, ranked, adjusted and cut.

    `pool` is the source's own lists where a system has just one source and no ranker.
    """
    per_host, graph = project.settings.of(Rules).max_per_host, pool.input("graph")
    longest = pool.settings["size" if system.has_pool else "depth"]
    if is_fully_stored(pool) and not (model or per_host or system.tail_share or longest > system.k):
        return pool

    def write(folder: Path) -> BuildResult:
        make = LazyFunction(_finisher, project, system, pool, model, steps)
        return store_lists(project, folder, graph, all_references(pool), make, system.sources)

    inputs = {"graph": graph, "pool": pool, **steps} | ({"ranker": model} if model else {})
    used = {"k": system.k, "max_per_host": per_host, "tail_share": system.tail_share}
    families = [FAMILIES[name] for name in model.settings["recipe"]["features"]] if model else []
    return project.home.store.build("lists", used, inputs, write, families)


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
    """A stored ranker, ready to score the fold of `graph`. None where there was too little history to train one."""
    if not model.result.summary["trees"]:
        return None
    features = features_of(project, model.settings["recipe"]["features"], graph, steps)
    return Ranker(model.path / MODEL_FILE, features, project.settings.device)
