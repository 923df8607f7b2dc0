"""Judging and checking stored lists."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from altcg_core.config.project import Project
from altcg_core.evaluation.audit import faults
from altcg_core.evaluation.exposure import EXPOSURE_K
from altcg_core.evaluation.metrics import PerListing, averages, per_listing
from altcg_core.rules.hard import Rules
from altcg_core.runtime.workers import LazyFunction
from altcg_core.stages.truth import WEIGHTS
from altcg_core.stages.views import catalog_of
from altcg_core.store.arrays import load_arrays, save_arrays
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.lists import StoredLists

PER_LISTING, EXPOSURE = "per_listing.parquet", "exposure.parquet"
FINISHED = "lists"


def stages_of(lists: Artifact) -> dict[str, Artifact]:
    """A system's sources, its pool if it has one, and its finished lists."""
    pool = lists.input("pool") if "pool" in lists.inputs else lists
    if pool.kind != "pool":
        return {f"sources/{pool.kind}": pool, FINISHED: lists}
    return {f"sources/{n}": pool.input(n) for n in pool.result.summary["sources"]} | {"pool": pool, FINISHED: lists}


def judge(project: Project, lists: Artifact, truth: Artifact) -> Artifact:
    """Store each listing's metrics against a truth. The artifact's summary holds their averages."""

    def write(folder: Path) -> BuildResult:
        work, shards = LazyFunction(_judge, lists, truth), StoredLists(lists.path).shards
        parts = list(project.settings.workers.map(work, shards, "metrics"))
        values = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        listings = truth.input("catalog").result.summary["rows"]
        save_arrays(folder / EXPOSURE, {"shown": np.bincount(values.pop("top"), minlength=listings)})
        save_arrays(folder / PER_LISTING, values)
        return BuildResult(averages(values))

    return project.home.store.build("metrics", {}, {"lists": lists, "truth": truth}, write)


def audit(project: Project, lists: Artifact) -> Artifact:
    """Check stored lists for faults, which needs no truth. The summary counts the pairs that have each."""
    rules = project.settings.of(Rules)

    def write(_folder: Path) -> BuildResult:
        work, shards = LazyFunction(_auditor, lists, rules), StoredLists(lists.path).shards
        totals: Counter[str] = Counter()
        for found in project.settings.workers.map(work, shards, "checks"):
            totals.update(found)
        return BuildResult(dict(totals))

    return project.home.store.build("audit", {"rules": rules.identity()}, {"lists": lists}, write)


def _judge(lists: Artifact, truth: Artifact) -> Callable[[np.ndarray], PerListing]:
    stored, later, catalog = StoredLists(lists.path), StoredLists(truth.path), catalog_of(truth)
    weights = load_arrays(truth.path / WEIGHTS)["weight"] if (truth.path / WEIGHTS).exists() else None

    def judged(shard: np.ndarray) -> PerListing:
        own = stored.read(shard)
        return per_listing(own, later.read(shard), catalog, weights) | {"top": own.head(EXPOSURE_K).rows}

    return judged


def _auditor(lists: Artifact, rules: Rules) -> Callable[[np.ndarray], dict[str, int]]:
    stored, rule_filter = StoredLists(lists.path), rules.filter_for(catalog_of(lists.input("graph")))
    return lambda shard: faults(stored.read(shard), rule_filter)
