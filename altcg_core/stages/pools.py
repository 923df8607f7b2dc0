"""From the sources' lists to a system's pool, and from a pool to batches of pairs for a ranker."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from altcg_core.config.project import Project
from altcg_core.config.systems import System
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.fusion import Fusion, fuse
from altcg_core.ranking.boosts import Boosts
from altcg_core.ranking.features.base import PairBatch
from altcg_core.runtime.workers import LazyFunction, Workers
from altcg_core.sections import known_name
from altcg_core.stages.candidates import WANTED, is_fully_stored, source_reader
from altcg_core.stages.previews import describe_lists
from altcg_core.stages.steps import Artifacts
from altcg_core.stages.views import catalog_of, load_view
from altcg_core.store.arrays import load_arrays
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.lists import ListMaker, StoredLists, write_lists


def pool(project: Project, system: System, graph: Artifact, sources: Artifacts) -> Artifact:
    """Store a system's pool for a fold: its sources' lists, merged and cut."""
    catalog = graph.input("catalog").result.summary
    listings = catalog.get("before_cut", catalog["rows"])
    (size, depth), first = system.sizes_for(listings), sources[system.sources[0]]
    used: dict[str, Any] = {
        "boosts": Boosts(**system.pool_boosts | project.settings.of(Boosts).model_dump(exclude_unset=True)).identity(),
        "fusion": system.fusion,
        "size": size,
        "depth": depth,
    }
    used |= {"order": system.sources, "weights": [system.weights.get(name, 1) for name in system.sources]}

    def write(folder: Path) -> BuildResult:
        make = LazyFunction(_pooler, project, used, graph, sources)
        workers, references = Workers(project.settings.threads), StoredLists(first.path).references
        result = describe_lists(
            write_lists(folder, references, make, workers, "pool"), catalog_of(graph), system.sources
        )
        result.summary["wanted"] = first.result.summary["wanted"]
        if size < system.pool_size and "labels" not in first.inputs:
            result.notices.append(
                f"To keep within the system's `max_pairs`, each of {listings:,} listings gets a pool of {size:,} "
                f"rather than {system.pool_size:,}."
            )
        return result

    return project.home.store.build("pool", used, {"graph": graph, **sources}, write, [_fusion(project, used)])


def all_references(lists: Artifact) -> np.ndarray:
    """All the references of a source or a pool, stored or not."""
    source = lists.input(lists.settings["order"][0]) if lists.kind == "pool" else lists
    return load_arrays(source.path / WANTED)["reference"]


def batch_reader(project: Project, lists: Artifact) -> Callable[[np.ndarray], PairBatch]:
    """A function that gives the pairs of a pool or a source, with each source's own lists, for any references."""
    if lists.kind != "pool":
        read = source_reader(project, lists, lists.settings["depth"])
        return lambda rows: PairBatch(pairs := read(rows), {lists.kind: pairs})
    used = lists.settings
    sources = {name: source_reader(project, lists.input(name), used["depth"]) for name in used["order"]}
    stored, fused = (
        StoredLists(lists.path),
        None if is_fully_stored(lists) else _fuser(project, used, lists.input("graph")),
    )

    def batch(rows: np.ndarray) -> PairBatch:
        found = {name: read(rows) for name, read in sources.items()}
        return PairBatch(fused(list(found.values())) if fused else stored.read(rows), found)

    return batch


def _pooler(project: Project, used: Mapping[str, Any], graph: Artifact, sources: Artifacts) -> ListMaker:
    stored, fused = [StoredLists(sources[name].path) for name in used["order"]], _fuser(project, used, graph)
    return lambda rows: fused([lists.read(rows).head(used["depth"]) for lists in stored])


def _fuser(project: Project, used: Mapping[str, Any], graph: Artifact) -> Callable[[Sequence[Candidates]], Candidates]:
    boosts = Boosts(**used["boosts"])
    boost = None if boosts == Boosts() else boosts.factors(load_view(graph.path))
    fusion = _fusion(project, used)
    return lambda sources: fuse(sources, fusion, used["size"], boost, used["weights"])


def _fusion(project: Project, used: Mapping[str, Any]) -> type[Fusion]:
    fusions = project.settings.registry.fusions
    return fusions[known_name(used["fusion"], fusions, "fusion")]
