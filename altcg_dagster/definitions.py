"""The code location that `dagster dev` and `altcg ui` load."""

import json
import os
from datetime import date, timedelta
from pathlib import Path

import dagster as dg

from altcg_core.project import DEFAULT_HOME, Project
from altcg_core.settings import Settings
from altcg_core.store.home import Home
from altcg_core.systems import usual
from altcg_dagster.assets import build_definitions
from altcg_dagster.resources import Context


@dg.definitions
def defs() -> dg.Definitions:
    home, given = Path(os.environ.get("ALTCG_HOME", DEFAULT_HOME)), os.environ.get("ALTCG_SETTINGS")
    project = Project(Home(home), Settings(json.loads(given))) if given else Project.open(home)
    # Before any run the span of the user's data is unknown. The simulated data ends today.
    first = date(2000, 1, 1) if project.settings.data else date.today() - timedelta(days=180)
    if first_cutoff := project.home.last_run().get("first_cutoff"):
        first = date.fromisoformat(first_cutoff)
    return build_definitions(
        Context(project), usual(project.settings.systems, project.home.last_run().get("systems", ())), first
    )
