"""The Dagster assets, MLflow tracking, the command line, and `run` for Python programs."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from altcg_dagster.notebook import run

__all__ = ["run"]

# Set before any of these libraries loads, and inherited by every process that altcg starts.
for _name, _value in {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # MLflow's own defaults wait four minutes for a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_NO_USAGE_STATS": "1",
}.items():
    os.environ.setdefault(_name, _value)


def __getattr__(name: str) -> Any:
    # Loaded on first use, since every command imports this package and most need no Dagster.
    if name != "run":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from altcg_dagster.notebook import run

    return run
