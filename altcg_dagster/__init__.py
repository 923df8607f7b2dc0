"""The Dagster assets, MLflow tracking, the command line, and two functions for Python programs.

`run` builds lists, and `build_definitions` puts the pipeline inside another Dagster project.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from altcg_dagster.marketplace import build_definitions
    from altcg_dagster.notebook import run

__all__ = ["build_definitions", "run"]
_MODULES = {"build_definitions": "marketplace", "run": "notebook"}

# Set before any of these libraries loads, and inherited by every process that altcg starts.
for _name, _value in {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_NO_USAGE_STATS": "1",
}.items():
    os.environ.setdefault(_name, _value)


def __getattr__(name: str) -> Any:
    # Loaded on first use, since every command imports this package and most need no Dagster.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
