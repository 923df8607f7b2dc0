"""What the commands that judge lists print."""

import json
from typing import TYPE_CHECKING

from altcg_dagster.cli.common import printable, table

if TYPE_CHECKING:
    from altcg_core.publishing.plans import RunPlan
    from altcg_dagster.runs import RunResult

_HEADLINE = {"recall@10": "R@10", "recall@100": "R@100", "recall@300": "R@300", "ndcg@10": "NDCG@10"}


def as_json(plan: "RunPlan", result: "RunResult") -> str:
    """The finished lists' metrics for each system and truth, and each system's measures that need no truth."""
    by_system = {name: result.findings.input(f"of {name}").result.summary for name in plan.systems}
    judged = {name: {t: v for t, v in truths.items() if t != "lists"} for name, truths in by_system.items()}
    metrics = {name: truths for name, truths in judged.items() if any(truths.values())}
    lists = {name: truths["lists"] for name, truths in by_system.items()}
    return json.dumps({"cutoff": str(result.judged), "metrics": metrics, "lists": lists})


def summary(plan: "RunPlan", result: "RunResult") -> str:
    """A table for each truth, and then what became of the lists."""
    from altcg_core.data.truth import TRUTHS

    findings, parts = result.findings, []
    results = {name: findings.input(f"of {name}").result.summary for name in findings.settings["systems"]}
    label = " (simulated data)" if findings.input("truth").input("input").result.summary["simulated"] else ""
    metrics = plan.project.settings.registry.metrics  # A plugin's is reported under its name.
    for truth in TRUTHS:
        rows = [
            {"system": name}
            | {short: f"{own[truth][metric]:.4f}" for metric, short in _HEADLINE.items()}
            | {"km@10": f"{km:.1f}" if (km := own["lists"].get("distance_km@10")) is not None else ""}
            | {"misfits": f"{share:.1%}" if (share := own["lists"].get("misfit_share")) else ""}
            | {"shown": f"{share:.1%}" if (share := own["lists"].get("share_shown")) is not None else ""}
            | {name: f"{own['lists'][name]:.4g}" if name in own["lists"] else "" for name in metrics}
            | {"coverage": f"{own['lists']['coverage']:.1%}", "judged": f"{own[truth]['judged']:,}"}
            for name, own in results.items()
            if own[truth]
        ]
        if rows:
            parts.append(f"Judged on `{truth}` from {result.judged}{label}:\n\n{table(rows)}")
    if not parts:
        covered = ", ".join(f"{name} {own['lists']['coverage']:.1%}" for name, own in results.items())
        parts.append(f"No later events judge the lists of {result.judged}. Listings with a list: {covered}.")
    return "\n\n".join([*parts, ending(plan, result)])


def ending(plan: "RunPlan", result: "RunResult") -> str:
    """What became of the lists, and where the report is."""
    lines = [f"The lists of {result.built} are live, for `altcg similar`, `altcg export` and `altcg serve`."]
    lines = lines if result.published else [] if result.refusal else [about_experiment(plan)]
    return "\n".join([*lines, f"Report: {plan.project.home.folder / 'report.html'}"])


def about_experiment(plan: "RunPlan") -> str:
    """An experiment's name and changes, and what to do with it."""
    name, changes = plan.experiment, ", ".join(plan.changes if plan.base else ())
    return printable(
        f"Nothing is published: this is the experiment {name}{f' ({changes[:300]})' if changes else ''}.\n"
        f"`altcg export FILE --experiment {name}` writes its lists, and `altcg publish {name}` makes it the deployment."
    )
