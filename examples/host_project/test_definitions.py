"""Runs the project beside it, as its daemon would."""

import runpy
from pathlib import Path

import dagster as dg
import pandas as pd

from altcg_core.api import open_home


def test_each_marketplace_gets_its_own_lists(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    defs = runpy.run_path(str(Path(__file__).with_name("definitions.py")))["defs"]
    dg.Definitions.validate_loadable(defs)
    for name, system in (("coast", "ibknn"), ("city", "nearest")):
        assert defs.resolve_job_def(f"{name}_site").execute_in_process().success
        live = open_home(f"host-project/homes/{name}").lists(4)
        carousel = pd.read_parquet(f"host-project/warehouse/{name}/carousel.parquet")
        assert set(live.source) == {system}
        assert carousel.shown.map(len).sum() == len(live) > 100
