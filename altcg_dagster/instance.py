"""Dagster's own state, under the home."""

from pathlib import Path

from altcg_core.store.atomic import replacing
from altcg_core.store.home import Home

INSTANCE_YAML = """\
telemetry:
  enabled: false

nux:
  enabled: false

# A run uses every core, so more runs at once only cost memory.
concurrency:
  runs:
    max_concurrent_runs: 2
"""


def dagster_home(home: Home) -> Path:
    """Its `dagster.yaml` is written once, and is the user's to edit from then on."""
    folder = home.folder / "dagster"
    if not (folder / "dagster.yaml").exists():
        with replacing(folder / "dagster.yaml") as file:
            file.write_text(INSTANCE_YAML, "utf-8")
    return folder
