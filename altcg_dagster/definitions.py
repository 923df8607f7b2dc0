"""The code location that `dagster dev` and `altcg ui` load."""

import json
import os
from datetime import date, timedelta
from pathlib import Path

import dagster as dg

from altcg_core.config.project import DEFAULT_HOME, Project
from altcg_core.config.systems import usual
from altcg_dagster.assets import build_definitions
from altcg_dagster.automation import automated
from altcg_dagster.resources import Context


def open_project() -> Project:
    """`altcg ui` passes its options on in the environment."""
    home, config = Path(os.environ.get("ALTCG_HOME", DEFAULT_HOME)), os.environ.get("ALTCG_CONFIG")
    return Project.open(home, Path(config) if config else None, tuple(json.loads(os.environ.get("ALTCG_SET", "[]"))))


@dg.definitions
def defs() -> dg.Definitions:
    project = open_project()
    # Before any run the span of the user's data is unknown. The simulated data ends today.
    first = date(2000, 1, 1) if project.settings.data else date.today() - timedelta(days=180)
    if first_cutoff := project.home.last_run().get("first_cutoff"):
        first = date.fromisoformat(first_cutoff)
    systems = usual(project.settings.systems, [*project.home.last_run().get("systems", ()), *project.kept_fresh()])
    return automated(build_definitions(Context(project), systems, first), open_project)
