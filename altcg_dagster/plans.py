"""Which assets a run materializes. The command line, the schedule and the sensor all follow these plans."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import dagster as dg

from altcg_core.config.project import Project
from altcg_core.publishing.carrying import Carried, carry_over
from altcg_core.stages.input import timeline
from altcg_core.store.artifacts import Artifact
from altcg_dagster.assets.factory import system_key
from altcg_dagster.assets.input import INPUT_SUMMARY
from altcg_dagster.assets.models import MODELS
from altcg_dagster.assets.publishing import PUBLISHED
from altcg_dagster.assets.reranking import RECALL_CONVERSION, RERANKER_MODEL
from altcg_dagster.assets.study import FINDINGS, REPORT
from altcg_dagster.tags import CARRIED, PRIORITY, REFRESH


@dataclass(frozen=True)
class Plan:
    cutoff: date
    judged: Sequence[str] = ()
    """The systems to evaluate and compare."""
    published: Sequence[str] = ()
    carried: Carried = field(default_factory=Carried)
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def run_tags(self) -> dict[str, str]:
        return self.tags | ({CARRIED: json.dumps(self.carried.models)} if self.carried.models else {})

    def assets(self, graph: Any) -> list[dg.AssetKey]:
        """A carried model cuts off all that it learned from."""
        everyone, left_out = (
            [*self.judged, *self.published],
            set(map(dg.AssetKey.from_user_string, self.carried.models)),
        )
        wanted = [INPUT_SUMMARY, *(system_key(name, PUBLISHED) for name in self.published)]
        wanted += [system_key(name, role) for name in self.judged for role in ("mlflow_run", RERANKER_MODEL)]
        wanted += [] if self.carried.models else [system_key(name, MODELS) for name in everyone]
        left_out |= {system_key(name, "mlflow_run") for name in everyone if name not in self.judged}
        keys = _upstream(graph, filter(graph.has, wanted), left_out)
        if self.judged:  # These compare whichever systems the run builds.
            keys |= {FINDINGS, REPORT}
            if graph.has(RECALL_CONVERSION) and graph.get(RECALL_CONVERSION).parent_keys <= keys:
                keys.add(RECALL_CONVERSION)
        return sorted(keys)


def carried_to(
    project: Project, tables: Artifact, graph: Any, systems: Sequence[str], cutoff: date, judged: bool = False
) -> Carried:
    learning = [name for name in systems if graph.has(system_key(name, MODELS))]
    return carry_over(project, tables, learning, cutoff, judged)


def refresh_plan(project: Project, tables: Artifact, graph: Any, systems: Sequence[str], retrain: bool = False) -> Plan:
    cutoff = timeline(project, tables).end.date()
    carried = Carried() if retrain else carried_to(project, tables, graph, systems, cutoff)
    return Plan(cutoff, published=systems, carried=carried, tags={REFRESH: "true", PRIORITY: "1"})


def _upstream(graph: Any, keys: Iterable[dg.AssetKey], left_out: Collection[dg.AssetKey]) -> set[dg.AssetKey]:
    found, new = set[dg.AssetKey](), set(keys)
    while new := new.difference(found, left_out):
        found |= new
        new = {parent for key in new for parent in graph.get(key).parent_keys}
    return found
