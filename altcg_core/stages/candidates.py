"""From a fold's view to each source's lists, and to a system's pool."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from altcg_core.boosts import Boosts
from altcg_core.candidates import Candidates
from altcg_core.components import Component, Step, Work
from altcg_core.data.windows import WindowSettings
from altcg_core.fusion import fuse
from altcg_core.project import Project
from altcg_core.references import References
from altcg_core.rules import Rules
from altcg_core.sources import SOURCES
from altcg_core.stages.data import load_view
from altcg_core.stages.previews import describe_lists
from altcg_core.store.artifacts import Artifact, Result
from altcg_core.store.lists import StoredLists, write_lists
from altcg_core.systems import System

Artifacts = Mapping[str, Artifact]


def work_for(project: Project, parts: Iterable[type[Component] | Step], graph: Artifact, steps: Artifacts) -> Work:
    settings = project.settings
    sections = {section: settings.of(section) for part in parts for section in part.uses}
    folders = {name: artifact.path for name, artifact in steps.items()}
    view = load_view(graph.path)
    return Work(view, sections, folders, settings.seed, settings.threads, project.home.cache, settings.device)


def prepare(project: Project, step: Step, graph: Artifact, steps: Artifacts, resources: Mapping[str, Any]) -> Artifact:
    def write(folder: Path) -> Result:
        if not graph.input("catalog").result.summary["rows"]:  # A history fold from before the first listing.
            return Result({"rows": 0})
        return step.build(replace(work_for(project, [step], graph, steps), resources=resources), folder)

    return project.home.store.build(step.name, project.settings.identity(step.uses), {"graph": graph, **steps}, write)


def retrieve(
    project: Project, name: str, depth: int, graph: Artifact, steps: Artifacts, labels: Artifact | None
) -> Artifact:
    """In a history fold, `labels` chooses the references: only listings with a label can teach a ranker."""
    kind, settings = SOURCES[name], project.settings
    used = settings.identity([Rules, References, *kind.uses]) | {"depth": depth}
    inputs = {"graph": graph, **steps}
    if labels:
        used["most"], inputs["labels"] = settings.of(WindowSettings).history_references, labels

    def write(folder: Path) -> Result:
        work = work_for(project, [kind], graph, steps)
        references = settings.of(References).rows(work.view.catalog, work.seed)
        if labels:
            labelled = references[StoredLists(labels.path).lengths[references] > 0]
            references = np.sort(np.random.default_rng(work.seed).permutation(labelled)[: used["most"]])
        if not len(references):
            return store_lists(project, folder, graph, references, Candidates.empty, [name])
        source, gate = kind(work), settings.of(Rules).gate(work.view.catalog)
        result = store_lists(
            project, folder, graph, references, lambda rows: source.retrieve(rows, gate, depth), [name]
        )
        if not (labels or result.summary["rows"]):
            result.notices.append(f"The source `{name}` finds no candidates in this data, so it is left out.")
        return result

    return project.home.store.build(name, used, inputs, write)


def pool(project: Project, system: System, graph: Artifact, sources: Artifacts) -> Artifact:
    boosts, weights = project.settings.of(Boosts), [system.weights.get(name, 1) for name in system.sources]

    def write(folder: Path) -> Result:
        stored = [StoredLists(sources[name].path) for name in system.sources]
        boost = boosts.factors(load_view(graph.path))

        def fused(shard: np.ndarray) -> Candidates:
            return fuse([lists.read(shard) for lists in stored], system.fusion, system.pool_size, boost, weights)

        return store_lists(project, folder, graph, stored[0].references, fused, system.sources)

    used = {"boosts": boosts.identity(), "fusion": system.fusion, "size": system.pool_size, "order": system.sources}
    return project.home.store.build("pool", used | {"weights": weights}, {"graph": graph, **sources}, write)


def store_lists(
    project: Project,
    folder: Path,
    graph: Artifact,
    references: np.ndarray,
    make: Callable[[np.ndarray], Candidates],
    sources: Sequence[str],
) -> Result:
    stored = write_lists(folder, references, make, project.settings.threads, folder.name)
    return describe_lists(stored, load_view(graph.path).catalog, sources)
