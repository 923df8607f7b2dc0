"""How assets hand their results to each other."""

from pathlib import Path
from typing import Any

import dagster as dg
import pandas as pd

from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import read_json, replacing, write_json
from altcg_core.store.home import Home


class HomeIOManager(dg.IOManager):
    """Artifacts are in the store already, so it keeps a pointer for each asset and partition. Summaries are Parquet.

    A run reads back its own results first, so that two runs with different settings never mix.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self._own: dict[tuple[str, Path], Any] = {}

    def handle_output(self, context: dg.OutputContext, obj: Artifact | pd.DataFrame | None) -> None:
        file = self._file(context)
        self._own[context.run_id, file] = obj
        if isinstance(obj, Artifact):
            write_json(file.with_suffix(".json"), {"artifact": obj.name})
        elif obj is not None:
            with replacing(file.with_suffix(".parquet")) as unfinished:
                obj.to_parquet(unfinished)

    def load_input(self, context: dg.InputContext) -> Artifact | pd.DataFrame:
        file = self._file(context)
        if (own := self._own.get((context.step_context.run_id, file))) is not None:
            return own
        if pointer := read_json(file.with_suffix(".json")):
            return self._home.store.get(pointer["artifact"])
        if file.with_suffix(".parquet").exists():
            return pd.read_parquet(file.with_suffix(".parquet"))
        name = context.asset_key.to_user_string()
        raise dg.Failure(f"{name} has not been built for {context.asset_partition_key}. Materialize it too.")

    def _file(self, context: dg.InputContext | dg.OutputContext) -> Path:
        return self._home.folder.joinpath("partitions", context.asset_partition_key, *context.asset_key.path)
