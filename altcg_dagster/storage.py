"""How assets hand their results to each other."""

import json
from pathlib import Path
from typing import Any

import dagster as dg
import pandas as pd

from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import read_json, replacing, write_json
from altcg_core.store.home import Home
from altcg_dagster.tags import CARRIED

OPTIONAL = "optional"
"""Marks an input that is None unless the same run builds it."""


class HomeIOManager(dg.IOManager):
    """Artifacts are in the store already, so it keeps a pointer for each asset and partition. Summaries are Parquet.

    A run reads back its own results first, so that two runs with different settings never mix.
    Its tags may name earlier models, which then stand in for those assets.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self._own: dict[tuple[str, Path], Any] = {}

    def handle_output(self, context: dg.OutputContext, obj: Artifact | pd.DataFrame | None) -> None:
        file = _file(self._home, context.asset_key, context.asset_partition_key)
        self._own[context.run_id, file] = obj
        if isinstance(obj, Artifact):
            point_at(self._home, context.asset_key, context.asset_partition_key, obj)
        elif obj is not None:
            with replacing(file.with_suffix(".parquet")) as unfinished:
                obj.to_parquet(unfinished)

    def load_input(self, context: dg.InputContext) -> Artifact | pd.DataFrame | None:
        step, key = context.step_context, context.asset_key
        file, name = _file(self._home, key, context.asset_partition_key), key.to_user_string()
        if (own := self._own.get((step.run_id, file))) is not None:
            return own
        if (context.definition_metadata or {}).get(
            OPTIONAL
        ) and key not in step.job_def.asset_layer.selected_asset_keys:
            return None
        if carried := json.loads(step.dagster_run.tags.get(CARRIED, "{}")).get(name):
            return self._home.store.get(carried)
        if pointer := read_json(file.with_suffix(".json")):
            return self._home.store.get(pointer["artifact"])
        if file.with_suffix(".parquet").exists():
            return pd.read_parquet(file.with_suffix(".parquet"))
        raise dg.Failure(f"{name} has not been built for {context.asset_partition_key}. Materialize it too.")


def point_at(home: Home, key: dg.AssetKey, partition: str, artifact: Artifact) -> None:
    write_json(_file(home, key, partition).with_suffix(".json"), {"artifact": artifact.name})


def _file(home: Home, key: dg.AssetKey, partition: str) -> Path:
    return home.folder.joinpath("partitions", partition, *key.path)
