"""Judging and checking stored lists."""

from collections import Counter
from pathlib import Path

import numpy as np

from altcg_core.evaluation.audit import faults
from altcg_core.evaluation.metrics import PerListing, averages, per_listing
from altcg_core.parallel import in_parallel
from altcg_core.project import Project
from altcg_core.rules import Rules
from altcg_core.stages.data import load_catalog
from altcg_core.store.arrays import save_arrays
from altcg_core.store.artifacts import Artifact, Result
from altcg_core.store.lists import StoredLists

PER_LISTING = "per_listing.parquet"


def judge(project: Project, lists: Artifact, truth: Artifact) -> Artifact:
    """The summary holds the averages."""

    def write(folder: Path) -> Result:
        stored, later = StoredLists(lists.path), StoredLists(truth.path)
        catalog = load_catalog(truth.input("catalog").path)

        def judged(shard: np.ndarray) -> PerListing:
            return per_listing(stored.read(shard), later.read(shard), catalog)

        parts = list(in_parallel(judged, stored.shards, project.settings.threads, "metrics"))
        values = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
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
