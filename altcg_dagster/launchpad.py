"""The config of a run that is launched from Dagster's UI, typed after the settings so that the editor checks it."""

from collections.abc import Iterable
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import dagster as dg

from altcg_core.config.settings import PLUGIN_SETTINGS, SECTIONS, General, Settings
from altcg_core.config.systems import System
from altcg_core.ranking.recipes import Recipe
from altcg_core.sections import Section
from altcg_core.store.atomic import digest


def config_schema(settings: Settings, systems: Iterable[str], has_cutoff: bool) -> dict[str, dg.Field]:
    """The Launchpad's config: any setting, and the options of `altcg run`. `has_cutoff` is for lack of partitions."""
    sections = _fields(General) | {name: _table(kind) for name, kind in SECTIONS.items()}
    sections["systems"] = _optional({name: _table(System) for name in systems}, "Changes to one system.")
    sections["rankers"] = _optional(
        {name: _table(Recipe) for name in settings.rankers}, "Changes to a ranker's recipe."
    )
    if own := settings.registry.plugin_sections:
        sections[PLUGIN_SETTINGS] = _optional({name: _table(kind) for name, kind in own.items()}, "Plugins' settings.")
    return {
        "settings": _optional(sections, "Settings for this run, as in altcg.toml. With any, it is an experiment."),
        "systems": _optional([str], "The systems to compare or publish. By default, those that are selected or live."),
        "name": _optional(str, "A name for the experiment, for `altcg publish` and `altcg export --experiment`."),
        "publish": _optional(bool, "Make this run's settings and systems the deployment, if it includes `live_lists`."),
        "force": _optional(bool, "Publish even if the gate's comparisons with the live lists fail."),
        "retrain": _optional(bool, "Train the models, however young the live ones are."),
    } | ({"cutoff": _optional(str, "The cutoff, as YYYY-MM-DD. By default, the latest.")} if has_cutoff else {})


def _table(kind: type[Section]) -> dg.Field:
    return _optional(_fields(kind), kind.__doc__)


def _fields(kind: type[Section]) -> dict[str, dg.Field]:
    return {name: _optional(_type_of(field.annotation), field.description) for name, field in kind.model_fields.items()}


def _optional(kind: Any, description: str | None) -> dg.Field:
    return dg.Field(kind, is_required=False, description=description)


def _type_of(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), [part for part in get_args(annotation) if part is not NoneType]
    if origin is Annotated or (origin in (Union, UnionType) and len(arguments) == 1):
        return _type_of(arguments[0])
    if origin is Literal:
        return _choice(tuple(arguments)) if isinstance(arguments[0], str) else type(arguments[0])
    if origin in (tuple, list):
        return [_type_of(arguments[0])]
    if origin is dict:
        return dg.Map(str, _type_of(arguments[1]))
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return _fields(annotation)
    return annotation if annotation in (bool, int, float, str) else dg.Any


@cache
def _choice(values: tuple[str, ...]) -> dg.Enum:
    return dg.Enum(f"Choice_{digest(values)[:8]}", [dg.EnumValue(value) for value in values])
