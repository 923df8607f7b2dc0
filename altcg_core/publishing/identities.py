"""Short names for what decides a system's lists, to tell whether two runs would make the same ones."""

from collections.abc import Callable
from typing import Any

from altcg_core.components import sections_behind, steps_behind
from altcg_core.config.serving import ServingSettings
from altcg_core.config.settings import Settings, SettingsDict
from altcg_core.data.reading import InputSettings
from altcg_core.data.references import References
from altcg_core.data.windows import WindowSettings
from altcg_core.ranking.boosts import Boosts
from altcg_core.ranking.slate import Slate
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.rules.hard import Rules
from altcg_core.runtime.code import code_version
from altcg_core.sections import Section
from altcg_core.stages import candidates, folds, pools, ranking, reranking, training
from altcg_core.stages.cutoff import is_reranked
from altcg_core.stages.truth import build_truth
from altcg_core.store.atomic import digest


def list_settings(settings: Settings, system: str) -> SettingsDict:
    """Every setting that shapes a system's lists, defaults included."""
    own, definition = settings.for_system(system), settings.systems[system]
    sections: list[type[Section]] = [WindowSettings, References, Rules, Boosts, Slate, ServingSettings]
    sections += [RerankerSettings] if is_reranked(own, system) else []
    used = own.identity([*sections, *sections_behind(own.components(system))])
    used["rules"]["max_per_host"] = own.of(Rules).max_per_host
    used["input"] = own.of(InputSettings).identity()
    used["system"] = definition.model_dump(mode="json", exclude={"set"})
    return used | ({"ranker": own.rankers[definition.ranker].identity()} if definition.ranker else {})


def settings_identity(settings: Settings, system: str) -> str:
    """A hash of `list_settings`."""
    return digest(list_settings(settings, system))


def training_identity(settings: Settings, system: str) -> str:
    """All that a system's models depend on, besides the data. A changed block list is no reason to train again."""
    used, components = list_settings(settings, system), settings.for_system(system).components(system)
    steps = steps_behind(tuple(step for part in components for step in part.needs))
    code: list[Callable[..., Any]] = [folds.catalog, build_truth, candidates.retrieve, pools.pool, *components]
    code += [settings.registry.fusions[used["system"]["fusion"]]]
    code += [function for step in steps for function in (step.build, *step.code)]
    code += [training.ranker] if "ranker" in used else []
    code += [reranking.reranker, ranking.finish] if is_reranked(settings, system) else []
    return digest([used | {"rules": used["rules"] | {"blocked": ()}}, code_version(*code)])
