"""From a fold's view to each source's lists.

They are stored for a sample of the references, which is enough to judge them, and not at all in a history fold.
`source_reader` makes the others when they are needed.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from altcg_core.config.project import Project
from altcg_core.data.references import References, sampled, sampled_to_judge
from altcg_core.data.windows import WindowSettings
from altcg_core.rules.hard import Rules
from altcg_core.runtime.workers import LazyFunction, Workers
from altcg_core.sections import known_name
from altcg_core.stages.previews import describe_lists
from altcg_core.stages.steps import Artifacts, context_for
from altcg_core.stages.views import catalog_of, load_view
from altcg_core.store.arrays import save_arrays
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.lists import ListMaker, StoredLists, write_lists

WANTED = "wanted.parquet"
_UNJUDGED = 500
"""The most lists that are stored where nothing will judge them. They show what a source finds."""


def retrieve(
    project: Project,
    name: str,
    depth: int,
    graph: Artifact,
    steps: Artifacts,
    labels: Artifact | None,
    has_future: bool = True,
) -> Artifact:
    """Store one source's lists for a fold. Unless the log goes on after its cutoff, nothing will judge them.

    In a history fold, `labels` chooses the references: only listings with a label can teach a ranker.
    """
    settings, chosen = project.settings, project.settings.of(References)
    source = settings.registry.sources[name]
    used = settings.identity([Rules, References, *source.uses]) | {"depth": depth}
    inputs = {"graph": graph, **steps}
    if labels:
        used["most"], inputs["labels"] = settings.of(WindowSettings).history_references, labels
    else:
        used["staged"] = {"size": chosen.staged, "to_judge": has_future}

    def write(folder: Path) -> BuildResult:
        catalog = catalog_of(graph)
        wanted = chosen.rows(catalog, settings.seed)
        if labels:
            labelled = wanted[StoredLists(labels.path).lengths[wanted] > 0]
            wanted = np.sort(np.random.default_rng(settings.seed).permutation(labelled)[: used["most"]])
            stored = wanted[:0]
        elif has_future:
            stored = sampled_to_judge(load_view(graph.path), wanted, chosen.staged, settings.seed)
        else:
            stored = sampled(catalog, wanted, min(chosen.staged, _UNJUDGED), settings.seed)
        save_arrays(folder / WANTED, {"reference": wanted})
        make = LazyFunction(_retriever, project, name, depth, graph, steps)
        result = describe_lists(write_lists(folder, stored, make, Workers(settings.threads), name), catalog, [name])
        result.summary["wanted"] = len(wanted)
        if not (labels or result.summary["rows"]):
            result.notices.append(f"The source `{name}` finds no candidates in this data, so it is left out.")
        result.notices.extend([] if labels else settings.of(Rules).idle_rules(catalog))
        return result

    return project.home.store.build(name, used, inputs, write, [source])


def is_fully_stored(lists: Artifact) -> bool:
    """Whether lists are stored for all of their references, and not just for a sample."""
    wanted = (lists.input("pool") if "pool" in lists.inputs else lists).result.summary["wanted"]
    return bool(lists.result.summary["references"] == wanted)


def source_reader(project: Project, source: Artifact, depth: int) -> ListMaker:
    """A function that gives a source's lists for any references: read if they are stored, and made again if not.

    A short list is a prefix of a long one, so both ways give the same.
    """
    if is_fully_stored(source):
        stored = StoredLists(source.path)
        return lambda rows: stored.read(rows).head(depth)
    as_built = replace(project, settings=project.settings.as_in(source.settings))
    steps = {role: source.input(role) for role in source.inputs if role != "graph"}
    return _retriever(as_built, source.kind, depth, source.input("graph"), steps)


def _retriever(project: Project, name: str, depth: int, graph: Artifact, steps: Artifacts) -> ListMaker:
    kind = project.settings.registry.sources[known_name(name, project.settings.registry.sources, "source")]
    context = context_for(project, [kind], graph, steps)
    source, rule_filter = kind(context), project.settings.of(Rules).filter_for(context.view.catalog)
    return lambda rows: source.retrieve(rows, rule_filter, depth)
