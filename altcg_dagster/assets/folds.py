"""The assets of one fold. The same code makes the present fold and each history fold."""

import inspect
from collections.abc import Iterable
from typing import Any

import dagster as dg

from altcg_core.components import Component, Step, sections_behind
from altcg_core.config.settings import Settings
from altcg_core.data.references import References
from altcg_core.rules.hard import Rules
from altcg_core.sources import SOURCES
from altcg_core.stages import candidates, folds, pools
from altcg_core.stages.steps import prepare
from altcg_core.stages.truth import build_truth
from altcg_core.store.artifacts import Artifact
from altcg_dagster.assets.factory import AssetFactory, Call, system_key
from altcg_dagster.assets.input import INPUT


class Fold:
    """Fold 0 stands at the partition's cutoff. Fold `n` stands `n` label windows earlier."""

    def __init__(self, factory: AssetFactory, settings: Settings, number: int) -> None:
        self._factory, self._settings, self._number = factory, settings, number
        self.name = f"history_{number}" if number else "present"

        def add(name: str, description: str, stage: Any, **inputs: dg.AssetKey) -> dg.AssetKey:
            def build(call: Call) -> Artifact:
                return stage(call.project, *call.among(inputs).values(), call.cutoff, number)

            return factory.add(dg.AssetKey([self.name, name]), description, inputs, build, kinds={"parquet"})

        catalog = add(
            "catalog", "The listings as of the fold's cutoff, along a map curve.", folds.catalog, tables=INPUT
        )
        known = {"tables": INPUT, "catalog": catalog}
        events = add("events", "The training window's events, without crawlers.", folds.events, **known)
        self.truth = add("truth", "What travellers did with each pair after the fold's cutoff.", build_truth, **known)
        self.graph = factory.add(
            dg.AssetKey([self.name, "interaction_graph"]),
            "Listings linked to the users and sessions that touched them.",
            {"events": events},
            lambda call: folds.graph(call.project, call.inputs["events"]),
            kinds={"parquet"},
        )

    def steps(self, system: str, parts: Iterable[type[Component] | Step]) -> dict[str, dg.AssetKey]:
        return {step.name: self._step(system, step) for part in parts for step in part.needs}

    def sources(self, system: str) -> dict[str, dg.AssetKey]:
        return {name: self._source(system, name) for name in self._settings.systems[system].sources}

    def pool(self, system: str) -> dg.AssetKey:
        sources, definition = self.sources(system), self._settings.systems[system]
        return self._factory.add(
            system_key(system, self.name, "pool"),
            f"The lists of {', '.join(sources)}, merged by {definition.fusion}.",
            {"graph": self.graph, **sources},
            lambda call: pools.pool(
                call.project.for_system(system), definition, call.inputs["graph"], call.among(sources)
            ),
            kinds={"numba"},
        )

    def _step(self, system: str, step: Step) -> dg.AssetKey:
        needs, shared = self.steps(system, [step]), self._is_shared(system, step)

        def build(call: Call) -> Artifact:
            project = call.project if shared else call.project.for_system(system)
            resources = {name: getattr(call.dagster.resources, name) for name in step.resources}
            return prepare(project, step, call.inputs["graph"], call.among(needs), resources)

        key = dg.AssetKey([self.name, step.name]) if shared else system_key(system, self.name, step.name)
        inputs = {"graph": self.graph, **needs}
        return self._factory.add(key, step.description, inputs, build, resources=step.resources, kinds={step.tool})

    def _source(self, system: str, name: str) -> dg.AssetKey:
        source, depth = SOURCES[name], self._settings.systems[system].source_depth
        needs = self.steps(system, [source])
        shared = self._is_shared(system, source) and depth == self._settings.systems[name].source_depth

        def build(call: Call) -> Artifact:
            project = call.project if shared else call.project.for_system(system)
            graph, labels = call.inputs["graph"], call.inputs.get("labels")
            return candidates.retrieve(project, name, depth, graph, call.among(needs), labels)

        key = dg.AssetKey([self.name, name]) if shared else system_key(system, self.name, name)
        inputs = {"graph": self.graph, **needs} | ({"labels": self.truth} if self._number else {})
        return self._factory.add(key, str(inspect.getdoc(source)).splitlines()[0], inputs, build, kinds={"numba"})

    def _is_shared(self, system: str, part: type[Component] | Step) -> bool:
        """A system gets its own copy of an asset only where its settings would change the result."""
        sections = sections_behind([part]) + ([] if isinstance(part, Step) else [Rules, References])
        return self._settings.for_system(system).identity(sections) == self._settings.identity(sections)
