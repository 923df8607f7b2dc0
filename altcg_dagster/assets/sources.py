"""The assets of candidate sources, and of what they and feature families prepare: models, embeddings and indexes."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import dagster as dg

from altcg_core.components import Component, Step, sections_behind
from altcg_core.config.settings import Settings
from altcg_core.data.references import References
from altcg_core.rules.hard import Rules
from altcg_core.stages.candidates import retrieve
from altcg_core.stages.cutoff import CutoffStages
from altcg_core.store.artifacts import Artifact
from altcg_dagster.assets.factory import AssetFactory
from altcg_dagster.assets.keys import GRAPH, system_key

_USUAL_NAMES = {"search_queries": "llm_queries"}


@dataclass
class SourceAssets:
    """Adds one system's sources and steps. It shares each with other systems unless its own settings change it."""

    factory: AssetFactory
    settings: Settings
    system: str

    def source(self, name: str) -> dg.AssetKey:
        source, systems = self.settings.registry.sources[name], self.settings.systems
        is_shared = self._is_shared(source) and systems[self.system].source_depth == systems[name].source_depth
        return self._add(
            f"{name}_scores",
            is_shared,
            name,
            description=str(inspect.getdoc(source)).splitlines()[0],
            deps=[GRAPH, *self.steps([source], name)],
            stage=lambda stages: stages.source(self.system, name, 0),
            code=[retrieve, source],
            kinds={"numba"},
        )

    def steps(self, parts: Iterable[type[Component] | Step], group: str) -> list[dg.AssetKey]:
        return [self._step(step, group) for part in parts for step in part.needs]

    def _step(self, step: Step, group: str) -> dg.AssetKey:
        name = step.name.replace("_index", "_faiss_index") if step.tool == "faiss" else step.name
        return self._add(
            _USUAL_NAMES.get(name, name),
            self._is_shared(step),
            group,
            description=step.description,
            deps=[GRAPH, *self.steps([step], group)],
            stage=lambda stages: stages.step(self.system, step, 0),
            code=[step.build, *step.code],
            kinds={step.tool},
        )

    def _add(
        self, name: str, is_shared: bool, group: str, stage: Callable[[CutoffStages], Artifact], **options: Any
    ) -> dg.AssetKey:
        name, group = name.replace("-", "_"), group.replace("-", "_")
        key = dg.AssetKey(["sources", name]) if is_shared else system_key(self.system, name)
        group = group if is_shared else key.path[1]
        return self.factory.add(key, build=lambda run, _: stage(run.stages), group_name=group, **options)

    def _is_shared(self, part: type[Component] | Step) -> bool:
        sections = sections_behind([part]) + ([] if isinstance(part, Step) else [Rules, References])
        return self.settings.for_system(self.system).identity(sections) == self.settings.identity(sections)
