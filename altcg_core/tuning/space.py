"""The settings that a search may change, and the values that it may give them."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from altcg_core.config.edits import Edits, Key, leaves, nested
from altcg_core.config.settings import PLUGIN_SETTINGS, Settings
from altcg_core.errors import AltcgError
from altcg_core.publishing.identities import list_settings, settings_identity

_NUMBER = r"[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER})\.\.({_NUMBER})(:log)?")
_OF_THE_TEST = ("data", "input", "seed", "references", "evaluation", "reranker", "serving", "windows.test_days")
"""These change what lists are judged on, or nothing that is judged, so a better score would mean nothing."""

_OF_NETWORKS = {"dimensions": "[32, 64, 128]", "table_learning_rate": "0.01..0.3:log", "history_dropout": "0..0.6"}
_OF_SOURCES = {
    "walk": {
        "popularity_penalty": "0..0.7",
        "halvings": "0..8",
        "neighbours": "30..300:log",
        "lookalikes": "5..80:log",
    },
    "ibknn": {"amenity_boost": "0..1", "confidence_rate": "0.02..1:log"},
    "queries": {"distance_weight": "0..0.8", "misfit_factor": "0.2..1"},
    **dict.fromkeys(("hotel2vec", "gnn", "lightgcn", "graphsage"), _OF_NETWORKS),
}
_OF_RANKERS = {
    "learning_rate": "0.02..0.2:log",
    "leaves": "4..128:log",
    "lightgbm.feature_fraction": "0.15..1",
    "lightgbm.lambda_l2": "0.3..100:log",
}
_WEIGHTED_FUSIONS = ("rank_max", "min_max", "rrf")


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`. They are whole if those are of the type `int`."""

    low: float
    high: float
    is_log: bool


Choices = tuple[Any, ...]
SearchSpace = dict[Key, Range | Choices]


def search_space(settings: Settings, systems: Sequence[str], written: Iterable[str] = ()) -> SearchSpace:
    """The space for the first of `systems`, from `KEY=LOW..HIGH`, `KEY=LOW..HIGH:log` or `KEY=[A, B]`.

    With nothing written it is `default_space`. Where the settings allow it, it leaves the other systems as they are.
    """
    space: SearchSpace = {}
    for line in written or default_space(settings, systems[0]):
        name, _, text = (part.strip() for part in line.partition("="))
        if any(f"{name}.".startswith(f"{fixed}.") or f".set.{fixed}." in f"{name}." for fixed in _OF_THE_TEST):
            raise AltcgError(f"`{name}` cannot be searched, since all trials must face the same test.")
        key, values = tuple(name.split(".")), _values(line, text)
        if isinstance(values, Range):
            values = _typed(settings, systems[0], key, values)
        space[_placed(settings, systems, key, _extremes(values))] = values
    if not space:
        raise AltcgError(f"{systems[0]} has no settings that are searched by default. Name some with --search.")
    return space


def default_space(settings: Settings, system: str) -> list[str]:
    """A system's main settings. Rules, boosts and the slate stay out, since they give up recall on purpose."""
    definition = settings.systems[system]
    recipe = settings.for_system(system).rankers[definition.ranker] if definition.ranker else None
    # A ranker learns what each source is worth, so the later ones are hardly worth building again for each trial.
    sources = definition.sources[:1] if recipe else definition.sources
    lines = [f"{source}.{name}={text}" for source in sources for name, text in _OF_SOURCES.get(source, {}).items()]
    if definition.fusion in _WEIGHTED_FUSIONS and not (recipe and recipe.prior):
        lines += [f"systems.{system}.weights.{source}=0.05..5:log" for source in definition.sources[1:]]
    return lines + [f"rankers.{definition.ranker}.{name}={text}" for name, text in _OF_RANKERS.items() if recipe]


def with_values(settings: Settings, system: str, values: Mapping[Key, Any]) -> Settings:
    """The settings with these values, checked as far as the system reads them."""
    changed = settings.changed(nested(dict(values)))
    settings_identity(changed, system)
    return changed


def present_values(settings: Settings, system: str, space: SearchSpace) -> Edits:
    """What the searched settings are now, for those that have a value."""
    in_force, found = leaves(list_settings(settings, system)), Edits()
    renamed: dict[tuple[Any, ...], Key] = {
        ("systems", system): ("system",),
        ("rankers", settings.systems[system].ranker): ("ranker",),
    }
    for key in space:
        own = key[3:] if key[:3] == ("systems", system, "set") else key
        own = own[1:] if own[0] == PLUGIN_SETTINGS else (*renamed.get(own[:2], own[:2]), *own[2:])
        found |= {key: in_force[own]} if in_force.get(own) is not None else {}
    return found


def _values(line: str, text: str) -> Range | Choices:
    if (found := _RANGE.fullmatch(text.replace(" ", ""))) and float(found[1]) < float(found[2]):
        if found[3] and float(found[1]) <= 0:
            raise AltcgError(f"`{line}`: a range with `:log` must start above 0.")
        return Range(float(found[1]), float(found[2]), bool(found[3]))
    with suppress(tomllib.TOMLDecodeError):
        if isinstance(choices := tomllib.loads(f"value = {text}")["value"], list) and choices:
            return tuple(choices)
    raise AltcgError(
        f"`{line}` gives no values to search. Write a rising range, as in `walk.halvings=0..8` or "
        '`walk.neighbours=30..300:log`, or choices, as in `systems.best.fusion=["rrf", "rank_max"]`.'
    )


def _typed(settings: Settings, system: str, key: Key, values: Range) -> Range:
    """The range, in whole numbers if the setting takes no fractions."""
    if values.low.is_integer() and values.high.is_integer():
        try:
            with_values(settings, system, {key: values.low + 0.5})
        except AltcgError:
            return Range(int(values.low), int(values.high), values.is_log)
    return values


def _extremes(values: Range | Choices) -> Choices:
    return (values.low, values.high) if isinstance(values, Range) else values


def _placed(settings: Settings, systems: Sequence[str], key: Key, values: Choices) -> Key:
    """The key, or the same under the system's own `set` where only that reaches it and none of the others."""
    now = {system: settings_identity(settings, system) for system in systems}

    def reached(place: Key) -> set[str]:
        variants = [with_values(settings, systems[0], {place: value}) for value in values]
        return {system for system in systems for own in variants if settings_identity(own, system) != now[system]}

    if (by_key := reached(key)) == {systems[0]}:
        return key
    with suppress(AltcgError):  # All systems share some settings.
        if key[0] != "systems" and reached(own := ("systems", systems[0], "set", *key)) == {systems[0]}:
            return own
    if systems[0] not in by_key:
        raise AltcgError(f"No such value of `{'.'.join(key)}` changes the lists of {systems[0]}.")
    return key
