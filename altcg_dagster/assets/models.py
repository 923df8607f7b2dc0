"""The models of a system that later cutoffs may carry over."""

from typing import Any

import dagster as dg

from altcg_core.publishing.carrying import record_models
from altcg_core.store.home import HAS_USER_VECTORS, is_model
from altcg_dagster.assets.factory import AssetFactory, Call, system_key
from altcg_dagster.assets.input import INPUT
from altcg_dagster.assets.reranking import RERANKER

MODELS = "models"


def add_models(factory: AssetFactory, name: str) -> None:
    """A system that learns nothing gets no such asset."""
    keys = sorted(_models_behind(factory, {system_key(name, "lists"), system_key(name, RERANKER)}))
    roles = {f"model_{number}": key for number, key in enumerate(keys)}

    def record(call: Call) -> dict[str, Any]:
        models = {key.to_user_string(): call.inputs[role] for role, key in roles.items()}
        record_models(call.project, call.inputs["tables"], name, call.cutoff, models)
        return {asset: model.name for asset, model in models.items()}

    if keys:
        description = "Offers the models that were trained at this cutoff to the refreshes of the next days."
        factory.add(system_key(name, MODELS), description, {"tables": INPUT, **roles}, record)


def _models_behind(factory: AssetFactory, keys: set[dg.AssetKey]) -> set[dg.AssetKey]:
    keys = keys & factory.assets.keys()
    models = {key for key in keys if is_model(key.path[-1]) and key.path[-1] != HAS_USER_VECTORS}
    parents = {parent for key in keys - models for parent in factory.assets[key].dependency_keys} - keys
    return models | (_models_behind(factory, parents) if parents else set())
