"""Preparing what a source or a feature family needs for a fold, such as a model or an index."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from altcg_core.components import Component, FoldContext, Step
from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.runtime.devices import device_kind
from altcg_core.runtime.extras import Extra, require
from altcg_core.runtime.processes import with_torch_apart
from altcg_core.stages.views import load_view
from altcg_core.store.artifacts import Artifact, BuildResult, Store, UnreadableError
from altcg_core.text.settings import EncoderSettings

Artifacts = Mapping[str, Artifact]
"""Artifacts by the name of their step or source."""

_DEPEND_ON_THE_DEVICE = ("pytorch", "openai")


def context_for(
    project: Project, parts: Iterable[type[Component] | Step], graph: Artifact, steps: Artifacts
) -> FoldContext:
    """The context to hand to these components or steps, on the fold whose as-of view `graph` stores."""
    settings = project.settings
    sections = {section: settings.of(section) for part in parts for section in part.uses}
    folders = {name: artifact.path for name, artifact in steps.items()}
    context = FoldContext(load_view(graph.path), sections, folders, settings.seed, settings.threads, project.home.cache)
    return replace(context, device=settings.device, cluster=settings.workers.cluster)


def extra_for(settings: Settings, step: Step) -> Extra | None:
    """The optional extra that a step needs under these settings. With text turned off, its steps load nothing."""
    return None if step.extra == "text" and not settings.of(EncoderSettings).enabled else step.extra


def prepare(project: Project, step: Step, graph: Artifact, steps: Artifacts, resources: Mapping[str, Any]) -> Artifact:
    """Build a step's artifact for one fold, unless the store has it. `steps` holds the artifacts that it needs."""

    def write(folder: Path) -> BuildResult:
        if not graph.input("catalog").result.summary["rows"]:  # A history fold from before the first listing.
            return BuildResult({"rows": 0})
        if extra := extra_for(project.settings, step):
            require(extra, f"The asset {step.name}")
        context, earlier = context_for(project, [step], graph, steps), partial(_reusable, project.home.store, step.name)
        if step.tool == "pytorch" and extra:
            return with_torch_apart(step.build, context, folder)
        return step.build(replace(context, resources=resources, earlier=earlier), folder)

    used = project.settings.identity(step.uses)
    if step.tool in _DEPEND_ON_THE_DEVICE:
        used["device"] = device_kind(project.settings.device)
    return project.home.store.build(step.name, used, {"graph": graph, **steps}, write, [step.build, *step.code])


def _reusable(store: Store, kind: str, key: str) -> Path | None:
    for folder in store.folder.glob(f"{kind}-*"):
        with suppress(UnreadableError):
            if (found := store.get(folder.name)).result.summary.get("reusable") == key:
                return found.path
    return None
