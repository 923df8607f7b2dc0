"""Judging and checking stored lists."""

from collections import Counter
from pathlib import Path

import numpy as np

from altcg_core.evaluation.audit import faults
from altcg_core.evaluation.exposure import EXPOSURE_K
from altcg_core.evaluation.metrics import PerListing, averages, per_listing
from altcg_core.parallel import in_parallel
from altcg_core.project import Project
from altcg_core.rules import Rules
from altcg_core.stages.data import WEIGHTS, load_catalog
from altcg_core.store.arrays import load_arrays, save_arrays
from altcg_core.store.artifacts import Artifact, Result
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
    """The summary holds the averages."""

    def write(folder: Path) -> Result:
        stored, later = StoredLists(lists.path), StoredLists(truth.path)
        catalog = load_catalog(truth.input("catalog").path)

        weights = load_arrays(truth.path / WEIGHTS)["weight"] if (truth.path / WEIGHTS).exists() else None

        def judged(shard: np.ndarray) -> PerListing:
            own = stored.read(shard)
            return per_listing(own, later.read(shard), catalog, weights) | {"top": own.head(EXPOSURE_K).rows}

        parts = list(in_parallel(judged, stored.shards, project.settings.threads, "metrics"))
        values = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        save_arrays(folder / EXPOSURE, {"shown": np.bincount(values.pop("top"), minlength=len(catalog))})
        save_arrays(folder / PER_LISTING, values)
        return Result(averages(values))

    return project.home.store.build("metrics", {}, {"lists": lists, "truth": truth}, write)


def audit(project: Project, lists: Artifact) -> Artifact:
    """The summary counts the stored pairs that have each fault."""
    rules = project.settings.of(Rules)

    def write(_folder: Path) -> Result:
        stored, gate = StoredLists(lists.path), rules.gate(load_catalog(lists.input("graph").input("catalog").path))
        totals: Counter[str] = Counter()
        for found in in_parallel(
            lambda s: faults(stored.read(s), gate), stored.shards, project.settings.threads, "checks"
        ):
            totals.update(found)
        return Result(dict(totals))

    return project.home.store.build("audit", {"rules": rules.identity()}, {"lists": lists}, write)
