"""The publish gate, and making a system's lists live."""

from typing import Any

import dagster as dg

from altcg_core.config.settings import Settings
from altcg_core.errors import AltcgError
from altcg_core.publishing.gate import CHECKS, Proposal
from altcg_core.publishing.publication import build_publication, input_of
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.stages.folds import keep_snapshot
from altcg_dagster.assets.checks import failures, list_checks
from altcg_dagster.assets.factory import AssetFactory, Call, system_key
from altcg_dagster.assets.reranking import RERANKER, RERANKER_MODEL
from altcg_dagster.registry import follow_live, register
from altcg_dagster.tags import BACKFILL, REFRESH
from altcg_dagster.tracking import Tracker

GATE, PUBLISHED = "gate", "published"
_AFTER_ALL_ELSE = -2  # A check that fails ends the run.


def add_publication(factory: AssetFactory, settings: Settings, name: str) -> None:
    lists, gate, reranked = (
        system_key(name, "lists"),
        system_key(name, GATE),
        name in settings.of(RerankerSettings).systems,
    )

    def proposal(call: Call) -> Proposal:
        return Proposal(call.project, name, call.cutoff, call.inputs["lists"], REFRESH in call.tags, call.altcg.force)

    def describe(call: Call) -> dict[str, Any]:
        live = call.project.home.live(name)
        return {"new": proposal(call).origin, "live": live.origin if live else None}

    def publish(call: Call) -> dict[str, Any]:
        if BACKFILL in call.tags:
            call.tell("A backfill publishes nothing. Materialize one partition, or run the refresh.")
            return {"published": False}
        new = proposal(call)
        # Dagster enforces checks only within a run, and this asset may be materialized alone.
        if reasons := failures([*list_checks(call.project.for_system(name), new.lists), *_gate_checks(call, new)]):
            raise AltcgError(" ".join(reasons))
        tracker = Tracker(call.project, name, call.cutoff, call.dagster.run.run_id)
        run_id = tracker.record(new.lists, call.inputs["truth"])
        if not (live := new.outranked_by()):
            publication = build_publication(call.project, name, new.lists, call.inputs.get(RERANKER))
            register(call.project, name, publication, run_id)
            live = new.publish(publication)
            keep_snapshot(call.project, input_of(new.lists))
        follow_live(call.project, name)
        if live.simulated != new.simulated:
            call.tell(f"The live lists of {name} are from real data, so simulated ones do not replace them.")
        elif live.cutoff != call.cutoff:
            hint = " `--force` publishes them." if call.cutoff >= new.end else ""
            call.tell(
                f"The live lists of {name} are from {live.cutoff}, so those of {call.cutoff} do not replace them.{hint}"
            )
        return {"live_cutoff": str(live.cutoff), "publication": live.artifact, "mlflow_run_id": run_id}

    factory.add(
        gate,
        "The new lists beside the live ones. A failed check leaves the live ones alone.",
        {"lists": lists},
        describe,
        check=lambda call, _facts: _gate_checks(call, proposal(call)),
        check_specs=[dg.AssetCheckSpec(n, asset=gate, description=c.__doc__, blocking=True) for n, c in CHECKS.items()],
        priority=_AFTER_ALL_ELSE,
    )
    factory.add(
        system_key(name, PUBLISHED),
        "Bundles the lists for the service, registers their models, and makes them live unless later ones are.",
        {"lists": lists, "truth": dg.AssetKey(["present", "truth"])}
        | ({RERANKER: system_key(name, RERANKER)} if reranked else {}),
        publish,
        deps=[gate, system_key(name, RERANKER_MODEL if reranked else "mlflow_run")],
        priority=_AFTER_ALL_ELSE,
        kinds={"mlflow"},
    )


def _gate_checks(call: Call, new: Proposal) -> list[dg.AssetCheckResult]:
    faults = {} if BACKFILL in call.tags else new.faults()
    results = [dg.AssetCheckResult(check_name=name, passed=True) for name in CHECKS if name not in faults]
    for name, fault in faults.items():
        severity = dg.AssetCheckSeverity.ERROR if fault.blocks else dg.AssetCheckSeverity.WARN
        results.append(dg.AssetCheckResult(check_name=name, passed=False, severity=severity, description=fault.reason))
        if not fault.blocks:
            call.tell(f"The new lists of {new.system} go live as asked, despite `{name}`. {fault.reason}")
    return results
