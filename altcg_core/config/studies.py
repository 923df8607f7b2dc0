"""Studies: variants of systems that differ in a few settings."""

from typing import Any

from altcg_core.config.settings import Settings, merged
from altcg_core.evaluation.settings import EvaluationSettings, Study
from altcg_core.sections import known_name

_ENSEMBLE, _LONG_TAIL = ["hotel2vec", "gnn", "baseline", "hybrid"], ["queries", "union", "rrf", "union-ranked"]
BUILT_IN: dict[str, dict[str, Any]] = {
    "papers": {"systems": ["ibknn", *_ENSEMBLE, *_LONG_TAIL, "text", "nearest"], "reranked": ["baseline", "hybrid"]},
    "gnn": {
        "systems": ["gnn"],
        "variants": {
            "32-dimensions": {"gnn": {"dimensions": 32}},
            "64-dimensions": {"gnn": {"dimensions": 64}},
            "24-labels": {"gnn": {"label_neighbours": 24}},
            "structural": {"gnn": {"features": ["structure", "location", "policies"]}},
            "two-tower": {"gnn": {"message_passing": False}},
        },
        "beside": ["lightgcn", "graphsage"],
    },
}


def with_study(settings: Settings, name: str) -> tuple[Settings, list[str]]:
    """Settings in which each variant is a system named `SYSTEM-VARIANT`, and the systems to compare."""
    studies = {n: Study(**given) for n, given in BUILT_IN.items()} | settings.of(EvaluationSettings).studies
    study, variants = studies[known_name(name, studies, "study")], {}
    for system in study.systems:
        base = settings.systems[known_name(system, settings.systems, "system")].model_dump(exclude_none=True)
        own = {key: value for key, value in settings.for_system(system).given.items() if key in base["set"]}
        for variant, changes in study.variants.items():
            sampled = {"references": {"sample": study.sample}} if study.sample else {}
            variants[f"{system}-{variant}"] = base | {"set": merged(merged(own, sampled), changes)}
    reranker = {"systems": study.reranked} | ({"models": ["network"]} if name == "papers" else {})
    changed = settings.changed({"systems": variants, "reranker": reranker})
    return changed, list(dict.fromkeys([*study.systems, *variants, *study.beside]))
