"""The simulated marketplace that stands in until the user names a data folder."""

from collections.abc import Callable
from datetime import UTC, datetime

from altcg_core.config.project import Project

LISTINGS, EVENTS = 1_000, 50_000


def with_demo_data(project: Project, tell: Callable[[str], None]) -> Project:
    """It ends today, so that the newest partitions have events before them."""
    from altcg_core.data.simulator import simulate

    today, seed = datetime.now(UTC).date(), project.settings.seed
    folder = project.home.folder / "simulated" / f"{today}-seed-{seed}"
    if not (folder / "simulated.json").exists():
        simulate(folder, LISTINGS, EVENTS, seed, end=today)
    tell(f"Using a simulated marketplace of {LISTINGS:,} listings and {EVENTS:,} events. Its figures prove nothing.")
    return project.changed({"data": str(folder)})
