"""Simulated input for the benchmarks, kept between runs because it is slow to make and never changes."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.data import simulator
from altcg_core.data.view import AsOfView
from altcg_core.stages import folds
from altcg_core.stages.input import read_tables, timeline
from altcg_core.stages.views import load_view
from altcg_core.store.atomic import digest
from altcg_core.store.home import Home

WHOLE_LOG = {"windows": {"train_days": 365}}


def simulated_folder(listings: int, events: int, seed: int = 0) -> Path:
    version = digest([file.read_text() for file in sorted(Path(simulator.__file__).parent.glob("*.py"))])
    folder = user_cache_path("altcg") / "benchmarks" / f"{listings}-{events}-{seed}-{version}"
    if not (folder / "simulated.json").exists():
        simulator.simulate(folder, listings, events, seed)
    return folder


@contextmanager
def view_of(folder: Path) -> Iterator[AsOfView]:
    """The view at the end of the data, with every event in its training window."""
    with tempfile.TemporaryDirectory() as home:
        project = Project(Home(Path(home)), Settings({"data": str(folder), **WHOLE_LOG}))
        tables = read_tables(project)
        cutoff = timeline(project, tables).end.date()
        catalog = folds.catalog(project, tables, cutoff, 0)
        yield load_view(folds.graph(project, folds.events(project, tables, catalog, cutoff, 0)).path)
