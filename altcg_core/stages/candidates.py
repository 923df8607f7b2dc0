"""From a fold's view to each source's lists, and to a system's pool.

In a large catalog both are stored for a sample of the references, which is enough to judge them and to learn from.
`batch_reader` makes the others when they are needed.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from altcg_core.components import Component, FoldContext, Step
from altcg_core.config.project import Project
from altcg_core.config.settings import SECTIONS
from altcg_core.config.systems import System
from altcg_core.data.references import References, sampled
from altcg_core.data.windows import WindowSettings
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.fusion import fuse
from altcg_core.ranking.boosts import Boosts
from altcg_core.ranking.features import PairBatch
from altcg_core.rules.hard import Rules
from altcg_core.runtime.devices import device_kind
from altcg_core.runtime.workers import LazyFunction
from altcg_core.sources import SOURCES
from altcg_core.stages.data import catalog_of, load_view
from altcg_core.stages.previews import describe_lists
from altcg_core.store.arrays import load_arrays, save_arrays
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.lists import ListMaker, StoredLists, write_lists

Artifacts = Mapping[str, Artifact]

_WANTED = "wanted.parquet"
_DEPEND_ON_THE_DEVICE = ("pytorch", "openai")


def context_for(
    project: Project, parts: Iterable[type[Component] | Step], graph: Artifact, steps: Artifacts
) -> FoldContext:
    settings = project.settings
    sections = {section: settings.of(section) for part in parts for section in part.uses}
    folders = {name: artifact.path for name, artifact in steps.items()}
    context = FoldContext(load_view(graph.path), sections, folders, settings.seed, settings.threads, project.home.cache)
    return replace(context, device=settings.device, cluster=settings.workers.cluster)


def prepare(project: Project, step: Step, graph: Artifact, steps: Artifacts, resources: Mapping[str, Any]) -> Artifact:
    def write(folder: Path) -> BuildResult:
        if not graph.input("catalog").result.summary["rows"]:  # A history fold from before the first listing.
            return BuildResult({"rows": 0})
        return step.build(replace(context_for(project, [step], graph, steps), resources=resources), folder)

    used = project.settings.identity(step.uses)
    if step.tool in _DEPEND_ON_THE_DEVICE:
        used["device"] = device_kind(project.settings.device)
    return project.home.store.build(step.name, used, {"graph": graph, **steps}, write)


def retrieve(
    project: Project, name: str, depth: int, graph: Artifact, steps: Artifacts, labels: Artifact | None
) -> Artifact:
    """In a history fold, `labels` chooses the references: only listings with a label can teach a ranker."""
    settings, chosen = project.settings, project.settings.of(References)
    used = settings.identity([Rules, References, *SOURCES[name].uses]) | {"depth": depth}
    inputs = {"graph": graph, **steps}
    if labels:
        used["most"], inputs["labels"] = settings.of(WindowSettings).history_references, labels

    def write(folder: Path) -> BuildResult:
        catalog = catalog_of(graph)
        wanted = chosen.rows(catalog, settings.seed)
        if labels:
            labelled = wanted[StoredLists(labels.path).lengths[wanted] > 0]
            stored = wanted = np.sort(np.random.default_rng(settings.seed).permutation(labelled)[: used["most"]])
        else:
            stored = sampled(catalog, wanted, chosen.staged, settings.seed)
        save_arrays(folder / _WANTED, {"reference": wanted})
        make = LazyFunction(_retriever, project, name, depth, graph, steps)
        result = store_lists(project, folder, graph, stored, make, [name])
        result.summary["wanted"] = len(wanted)
        if not (labels or result.summary["rows"]):
            result.notices.append(f"The source `{name}` finds no candidates in this data, so it is left out.")
        return result

    return project.home.store.build(name, used, inputs, write)


def pool(project: Project, system: System, graph: Artifact, sources: Artifacts) -> Artifact:
    listings = graph.input("catalog").result.summary["rows"]
    (size, depth), first = system.sizes_for(listings), sources[system.sources[0]]
    used: dict[str, Any] = {
        "boosts": project.settings.of(Boosts).identity(),
        "fusion": system.fusion,
        "size": size,
        "depth": depth,
    }
    used |= {"order": system.sources, "weights": [system.weights.get(name, 1) for name in system.sources]}

    def write(folder: Path) -> BuildResult:
        make = LazyFunction(_pooler, used, graph, sources)
        result = store_lists(project, folder, graph, StoredLists(first.path).references, make, system.sources)
        result.summary["wanted"] = first.result.summary["wanted"]
        if size < system.pool_size and "labels" not in first.inputs:
            result.notices.append(
                f"To keep within the system's `max_pairs`, each of {listings:,} listings gets a pool of {size:,} "
                f"rather than {system.pool_size:,}."
            )
        return result

    return project.home.store.build("pool", used, {"graph": graph, **sources}, write)


def is_whole(lists: Artifact) -> bool:
    """Whether a source or a pool is stored for all of its references."""
    return bool(lists.result.summary["references"] == lists.result.summary["wanted"])


def wanted_of(lists: Artifact) -> np.ndarray:
    """All the references of a source or a pool, stored or not."""
    source = lists.input(lists.settings["order"][0]) if lists.kind == "pool" else lists
    return load_arrays(source.path / _WANTED)["reference"]


def batch_reader(project: Project, lists: Artifact) -> Callable[[np.ndarray], PairBatch]:
    """The pairs of a pool or a source, with the sources' own lists, for any of its references."""
    if lists.kind != "pool":
        read = _source_reader(project, lists, lists.settings["depth"])
        return lambda rows: PairBatch(pairs := read(rows), {lists.kind: pairs})
    used = lists.settings
    sources = {name: _source_reader(project, lists.input(name), used["depth"]) for name in used["order"]}
    stored, fused = StoredLists(lists.path), None if is_whole(lists) else _fuser(used, lists.input("graph"))

    def batch(rows: np.ndarray) -> PairBatch:
        found = {name: read(rows) for name, read in sources.items()}
        return PairBatch(fused(list(found.values())) if fused else stored.read(rows), found)

    return batch


def store_lists(
    project: Project, folder: Path, graph: Artifact, references: np.ndarray, make: ListMaker, sources: Sequence[str]
) -> BuildResult:
    stored = write_lists(folder, references, make, project.settings.workers, folder.name)
    return describe_lists(stored, catalog_of(graph), sources)


def _retriever(project: Project, name: str, depth: int, graph: Artifact, steps: Artifacts) -> ListMaker:
    context = context_for(project, [SOURCES[name]], graph, steps)
    source, rule_filter = SOURCES[name](context), project.settings.of(Rules).filter_for(context.view.catalog)
    return lambda rows: source.retrieve(rows, rule_filter, depth)


def _source_reader(project: Project, source: Artifact, depth: int) -> ListMaker:
    """A short list is a prefix of a long one, so both ways give the same."""
    if is_whole(source):
        stored = StoredLists(source.path)
        return lambda rows: stored.read(rows).head(depth)
    as_built = project.changed({name: v for name, v in source.settings.items() if name in (*SECTIONS, "seed")})
    steps = {role: source.input(role) for role in source.inputs if role != "graph"}
    return _retriever(as_built, source.kind, depth, source.input("graph"), steps)


def _pooler(used: Mapping[str, Any], graph: Artifact, sources: Artifacts) -> ListMaker:
    stored, fused = [StoredLists(sources[name].path) for name in used["order"]], _fuser(used, graph)
    return lambda rows: fused([lists.read(rows).head(used["depth"]) for lists in stored])


def _fuser(used: Mapping[str, Any], graph: Artifact) -> Callable[[Sequence[Candidates]], Candidates]:
    boosts = Boosts(**used["boosts"])
    boost = None if boosts == Boosts() else boosts.factors(load_view(graph.path))
    return lambda sources: fuse(sources, used["fusion"], used["size"], boost, used["weights"])
