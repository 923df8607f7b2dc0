"""Making a system's lists live."""

from typing import Any

import dagster as dg

from altcg_core.reranking.settings import RerankerSettings
from altcg_core.serving.publication import build_publication, input_of
from altcg_core.settings import Settings
from altcg_dagster.assets.factory import AssetFactory, Call, system_key
from altcg_dagster.assets.reranking import RERANKER, RERANKER_MODEL

PUBLISHES = ("altcg/publishes", "true")


def add_publication(factory: AssetFactory, settings: Settings, name: str) -> dg.AssetKey:
    def publish(call: Call) -> dict[str, Any]:
        home, lists = call.project.home, call.inputs["lists"]
        simulated = input_of(lists).result.summary["simulated"]
        live = home.outranking(name, call.cutoff, simulated) or home.publish(
            name, call.cutoff, build_publication(call.project, name, lists, call.inputs.get(RERANKER))
        )
        if live.simulated != simulated:
            call.tell(f"The live lists of {name} are from real data, so simulated ones do not replace them.")
        elif live.cutoff != call.cutoff:
            call.tell(
                f"The live lists of {name} are from {live.cutoff}, so those of {call.cutoff} do not replace them."
            )
        summary = home.store.get(live.artifact).result.summary
        about = {"live_cutoff": str(live.cutoff), "publication": live.artifact, "reranks": summary.get("reranks")}
        return {"dagster/row_count": summary["rows"], **about}

    reranked = name in settings.of(RerankerSettings).systems
    return factory.add(
        system_key(name, "published"),
        "Bundles the lists for the service and makes them live, unless those of a later cutoff are.",
        {role: system_key(name, role) for role in ["lists", *([RERANKER] if reranked else [])]},
        publish,
        tags=dict([PUBLISHES]),
        deps=[system_key(name, RERANKER_MODEL if reranked else "mlflow_run")],
    )
