"""Going back to earlier publications."""

from collections.abc import Sequence

from altcg_core.errors import AltcgError
from altcg_core.sections import known_name
from altcg_core.store.home import Built, Home, Publications


def roll_back(home: Home, systems: Sequence[str] = ()) -> list[Publications]:
    """By default, the systems that went live last, from the same files and cutoff."""
    if not (live := {built.system: built for built in home.live_systems()}):
        raise AltcgError(f"{home.folder} has no published lists, so there is nothing to roll back.")
    for name in systems:
        known_name(name, live, "published system")
    latest = max(live.values(), key=lambda built: built.at)
    systems = systems or [name for name, built in live.items() if _occasion(built) == _occasion(latest)]
    with home.store.in_use():
        restored = [published for name in systems if (published := home.roll_back(name))]
    if not restored:
        raise AltcgError(f"No earlier publication of {', '.join(systems)} is in the store. The live lists stay.")
    return restored


def _occasion(built: Built) -> tuple[object, ...]:
    return built.cutoff, built.origin.get("fingerprint")
