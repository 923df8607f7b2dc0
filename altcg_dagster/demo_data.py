"""The simulated marketplace that stands in until the user names a data folder."""

from datetime import UTC, datetime

from altcg_core.publishing.deployment import demo_folder
from altcg_core.publishing.invocation import Invocation

LISTINGS, EVENTS = 1_000, 50_000
NOTICE = f"Using a simulated marketplace of {LISTINGS:,} listings and {EVENTS:,} events. Its figures prove nothing."


def with_demo_data(invocation: Invocation) -> Invocation:
    """The same command on simulated data, whose log ends today."""
    from altcg_core.data.simulator import simulate

    today, seed = datetime.now(UTC).date(), invocation.project().settings.seed
    folder = demo_folder(invocation.home) / f"{today}-seed-{seed}"
    if not (folder / "simulated.json").exists():
        simulate(folder, LISTINGS, EVENTS, seed, end=today)
    return invocation.changed({"data": str(folder)})
