"""Making a system's lists live."""

from typing import Any

import dagster as dg

from altcg_core.settings import Settings
from altcg_dagster.assets.factory import AssetFactory, Call, system_key


def add_publication(factory: AssetFactory, _settings: Settings, name: str) -> dg.AssetKey:
    def publish(call: Call) -> dict[str, Any]:
        live = call.project.home.publish(name, call.cutoff, call.inputs["lists"])
        if live.cutoff != call.cutoff:
            call.tell(
                f"The live lists of {name} are from {live.cutoff}, so those of {call.cutoff} do not replace them."
            )
        rows = call.project.home.store.get(live.artifact).result.summary["rows"]
        return {"dagster/row_count": rows, "live_cutoff": str(live.cutoff), "publication": live.artifact}

    return factory.add(
        system_key(name, "published"),
        "Makes the lists live, unless those of a later cutoff are.",
        {"lists": system_key(name, "lists")},
        publish,
        deps=[system_key(name, "mlflow_run")],
    )
