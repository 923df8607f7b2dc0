"""The publish gate, and making lists live."""

from collections.abc import Sequence
from functools import partial

import dagster as dg

from altcg_core.config.settings import Settings
from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.publishing.gate import CHECKS
from altcg_core.publishing.publication import build_publication
from altcg_core.publishing.runs import CutoffRun
from altcg_core.stages.cutoff import is_reranked
from altcg_core.store.atomic import digest
from altcg_dagster.assets.factory import AssetFactory, AssetReport, tracker
from altcg_dagster.assets.keys import LIVE_LISTS, system_key
from altcg_dagster.resources import RunContext
from altcg_dagster.tracking.registry import follow_live, register

_AFTER_ALL_ELSE = -3


def add_publication(factory: AssetFactory, settings: Settings, name: str) -> None:
    factory.add(
        system_key(name, "publication"),
        "The lists, bundled for the service. Its checks are the publish gate, which holds them against the live ones.",
        [system_key(name, "lists"), *[system_key(name, "reranker")] * is_reranked(settings, name)],
        partial(_publication, name),
        [build_publication],
        {name: check.__doc__ for name, check in CHECKS.items()},
        priority=_AFTER_ALL_ELSE,
    )


def add_live_lists(factory: AssetFactory, systems: Sequence[str]) -> None:
    about = "Makes the deployment's new lists live, if they pass the gate. An experiment or a backfill changes nothing."
    publications = [system_key(name, "publication") for name in systems]
    factory.add(
        LIVE_LISTS, about, publications, _publish, priority=_AFTER_ALL_ELSE - 1, output_required=False, kinds={"mlflow"}
    )


def _publication(system: str, run: CutoffRun, _altcg: RunContext) -> AssetReport:
    """For lists that are not to go live, the checks only say what the gate would."""
    failures = run.gate_failures(system, DeploymentHistory.of(run.project.home))
    for name, reason in failures.items() if run.publishes and run.plan.force else ():
        run.tell(f"The new lists of {system} go live as asked, despite `{name}`. {reason}")
    return AssetReport(run.publication(system), failures=failures, is_blocking=run.publishes and not run.plan.force)


def _publish(run: CutoffRun, altcg: RunContext) -> AssetReport | None:
    if failure := altcg.failure:
        raise dg.Failure(f"Nothing is published, because an earlier step failed: {failure}")
    if not run.publishes:
        run.tell(
            f"This run is the experiment {run.plan.experiment}, so the live lists stay. `altcg publish` promotes it."
        )
        return None

    def track() -> None:
        for system in run.plan.systems:
            register(run.project, system, run.publication(system), tracker(run, altcg, system).record()[0])

    publications = run.publish(before_swap=track).publications
    follow_live(run.project)
    return AssetReport(metadata=publications, version=digest(publications))
