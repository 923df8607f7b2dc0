"""Judging and checking stored lists."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from altcg_core.config.project import Project
from altcg_core.evaluation.audit import faults
from altcg_core.evaluation.metrics import Judged, PerListing, averages
from altcg_core.evaluation.shopper import OF_ALL_LISTS, TopTenTally, shopper_measures, top_tens
from altcg_core.ranking.pins import pins_of, without_pins
from altcg_core.ranking.tail import in_tail
from altcg_core.rules.hard import Rules
from altcg_core.runtime.workers import LazyFunction
from altcg_core.stages.candidates import is_fully_stored
from altcg_core.stages.truth import WEIGHTS, load_steps
from altcg_core.stages.views import catalog_of, load_view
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
    metrics = project.settings.registry.metrics.values()

    def write(folder: Path) -> BuildResult:
        tail, shards = in_tail(load_view(lists.input("graph").path)), StoredLists(lists.path).shards
        work = LazyFunction(_judge, project, lists, truth, tail)
        parts, tops = zip(*project.settings.workers.map(work, shards, "metrics", folder), strict=True)
        values = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        (measures, shown), means = shopper_measures(tops, len(tail)), averages(values)
        if not is_fully_stored(lists):
            measures = {name: value for name, value in measures.items() if name not in OF_ALL_LISTS}
        save_arrays(folder / EXPOSURE, {"shown": shown})
        save_arrays(folder / PER_LISTING, values)
        return BuildResult(means | {"lists": means["lists"] | measures})

    return project.home.store.build("metrics", {}, {"lists": lists, "truth": truth}, write, metrics)


def audit(project: Project, lists: Artifact) -> Artifact:
    """Check stored lists without a truth. The summary counts the pairs with each fault, and has `shopper_measures`."""
    rules = project.settings.of(Rules)

    def write(folder: Path) -> BuildResult:
        work, shards = LazyFunction(_auditor, lists, rules), StoredLists(lists.path).shards
        totals, tops = Counter[str](), []
        for found, top in project.settings.workers.map(work, shards, "checks", folder):
            totals.update(found)
            tops.append(top)
        listings = lists.input("graph").input("catalog").result.summary["rows"]
        return BuildResult(dict(totals) | shopper_measures(tops, listings)[0])

    return project.home.store.build("audit", {"rules": rules.identity()}, {"lists": lists}, write)


def _judge(
    project: Project, lists: Artifact, truth: Artifact, tail: np.ndarray
) -> Callable[[np.ndarray], tuple[PerListing, TopTenTally]]:
    stored, later, catalog = StoredLists(lists.path), StoredLists(truth.path), catalog_of(truth)
    weights = load_arrays(truth.path / WEIGHTS)["weight"] if (truth.path / WEIGHTS).exists() else None
    steps, metrics = (
        load_steps(truth, len(catalog)),
        [kind(catalog) for kind in project.settings.registry.metrics.values()],
    )

    def judged(shard: np.ndarray) -> tuple[PerListing, TopTenTally]:
        own = Judged(stored.read(shard), later.read(shard), steps.take(shard), tail, weights)
        values = {name: column for metric in metrics for name, column in metric.per_listing(own).items()}
        return values, top_tens(own.lists, catalog)

    return judged


def _auditor(lists: Artifact, rules: Rules) -> Callable[[np.ndarray], tuple[dict[str, int], TopTenTally]]:
    stored, catalog = StoredLists(lists.path), catalog_of(lists.input("graph"))
    rule_filter, pins = rules.filter_for(catalog), pins_of(catalog, rules)

    def audited(shard: np.ndarray) -> tuple[dict[str, int], TopTenTally]:
        own = stored.read(shard)
        return faults(without_pins(own, pins), rule_filter), top_tens(own, catalog)

    return audited
