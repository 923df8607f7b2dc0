"""Which optional extras a system needs, so that a command can say so before it does any work."""

from collections.abc import Iterable

from altcg_core.components import Step, steps_behind
from altcg_core.config.settings import Settings
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.runtime.devices import device_kind
from altcg_core.runtime.extras import Extra, is_installed, missing_extras
from altcg_core.stages.cutoff import feature_families, is_reranked
from altcg_core.stages.steps import extra_for


def lacking_extras(settings: Settings, system: str) -> set[Extra]:
    """The extras that a system needs and that are not installed."""
    own, sources = settings.for_system(system), settings.registry.sources
    parts = [*(sources[name] for name in settings.systems[system].sources), *feature_families(settings, system)]
    steps: list[Step] = steps_behind(tuple(step for part in parts for step in part.needs))
    needed = {extra for step in steps if (extra := extra_for(own, step))}
    if is_reranked(settings, system) and "network" in own.of(RerankerSettings).models:
        needed.add("deep")
    return {extra for extra in needed if not is_installed(extra)}


def require_extras(settings: Settings, systems: Iterable[str]) -> None:
    """Refuses these systems if one lacks an extra, or if their GPU cannot be used."""
    if lacking := {system: extras for system in systems if (extras := lacking_extras(settings, system))}:
        raise missing_extras(set().union(*lacking.values()), f"Building `{'`, `'.join(lacking)}`")
    device_kind(settings.device)
