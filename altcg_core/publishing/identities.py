"""Short names for the settings behind a system's lists, to tell whether two runs had the same ones."""

from altcg_core.components import sections_behind
from altcg_core.config.project import Project
from altcg_core.config.serving import ServingSettings
from altcg_core.config.settings import Settings
from altcg_core.data.references import References
from altcg_core.data.windows import WindowSettings
from altcg_core.ranking.boosts import Boosts
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.rules.hard import Rules
from altcg_core.runtime.code import installed_version
from altcg_core.store.atomic import digest


def scope_identity(settings: Settings, name: str) -> str:
    """What the lists may hold and how far back they see. Lists of two scopes are not like for like."""
    own, system = settings.for_system(name), settings.systems[name]
    limits = [system.k, system.tail_share, own.of(Rules).max_per_host, own.of(References).sample]
    return digest([own.of(WindowSettings).identity(), own.of(Rules).identity() | {"blocked": ()}, limits])


def settings_identity(settings: Settings, name: str) -> str:
    own, system = settings.for_system(name), settings.systems[name]
    used = own.identity([Rules, Boosts, *sections_behind(own.components(name))])
    used["ranker"] = system.ranker and own.rankers[system.ranker].identity()
    if name in own.of(RerankerSettings).systems:
        used["reranker"] = [own.of(RerankerSettings).identity(), own.of(ServingSettings).depth]
    return digest([scope_identity(settings, name), system.identity(), used])


def work_identity(project: Project, name: str) -> str:
    """All that a system's work depends on, besides the cutoff and what is read from the files."""
    return digest([settings_identity(project.settings, name), project.settings.data, installed_version()])
