"""Asset checks on a system's finished lists."""

import dagster as dg

from altcg_core.config.project import Project
from altcg_core.stages import evaluation
from altcg_core.store.artifacts import Artifact

_BLOCKING = {
    "well_formed": (
        "No list holds its own listing or a candidate twice, and scores fall down each list.",
        ("own_listing", "repeated", "out_of_order"),
    ),
    "rules_hold": ("Every stored candidate passes the hard rules.", ("breaks_a_rule",)),
}


def list_check_specs(lists: dg.AssetKey) -> list[dg.AssetCheckSpec]:
    specs = [dg.AssetCheckSpec(n, asset=lists, description=d, blocking=True) for n, (d, _) in _BLOCKING.items()]
    return [*specs, dg.AssetCheckSpec("has_lists", asset=lists, description="Some listing has an alternative.")]


def list_checks(project: Project, lists: Artifact) -> list[dg.AssetCheckResult]:
    found, summary = evaluation.audit(project, lists).result.summary, lists.result.summary
    results = [
        dg.AssetCheckResult(
            check_name=name,
            passed=not any(found[fault] for fault in faults),
            description=", ".join(f"{found[fault]:,} pairs: {fault.replace('_', ' ')}" for fault in faults) + ".",
            metadata={fault: found[fault] for fault in faults},
        )
        for name, (_, faults) in _BLOCKING.items()
    ]
    coverage = {"coverage": summary["with_a_list"] / summary["references"]}
    warn = dg.AssetCheckSeverity.WARN
    return [
        *results,
        dg.AssetCheckResult(check_name="has_lists", passed=summary["rows"] > 0, severity=warn, metadata=coverage),
    ]


def failures(results: list[dg.AssetCheckResult]) -> list[str]:
    """The reason of each that blocks."""
    failed = [r for r in results if not r.passed and r.severity == dg.AssetCheckSeverity.ERROR]
    return [f"`{result.check_name}`: {result.description}" for result in failed]
