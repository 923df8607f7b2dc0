"""Every setting, gathered from the components, and read from `altcg.toml` and `--set`."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import Field, ValidationError

from altcg_core.components import Component, SectionT, sections_behind
from altcg_core.config.operations import OPERATIONS
from altcg_core.config.serving import ServingSettings
from altcg_core.config.sinks import SinkSettings
from altcg_core.config.systems import PRESETS, System
from altcg_core.data.reading import InputSettings, without_secrets
from altcg_core.data.reading.connections.urls import storable_url
from altcg_core.data.references import References
from altcg_core.data.windows import WindowSettings
from altcg_core.errors import AltcgError
from altcg_core.evaluation.settings import EvaluationSettings
from altcg_core.ranking.boosts import Boosts
from altcg_core.ranking.features import FAMILIES
from altcg_core.ranking.recipes import RECIPES, Recipe
from altcg_core.ranking.slate import Slate
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.rules.hard import Rules
from altcg_core.runtime.parallel import available_threads
from altcg_core.runtime.workers import ClusterSettings, Workers
from altcg_core.sections import Section, known_name
from altcg_core.sources import SOURCES

SettingsDict = dict[str, Any]
Parsed = TypeVar("Parsed", bound=Section)


class General(Section):
    """The settings at the top of the file, outside any table."""

    data: str | None = None
    """The data folder, for Dagster and for commands that name none."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The same seed and input give the same lists."""
    threads: int | None = Field(None, ge=1)
    """Unset: every core that the process may use."""
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """Where torch works: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one."""


_KINDS: list[type[Section]] = [WindowSettings, References, Rules, Boosts, Slate, EvaluationSettings]
_KINDS += [
    *sections_behind([*SOURCES.values(), *FAMILIES.values()]),
    RerankerSettings,
    ServingSettings,
    *OPERATIONS,
]
SECTIONS: dict[str, type[Section]] = {"input": InputSettings} | {kind.section: kind for kind in _KINDS}
_SHARED_BY_ALL_SYSTEMS = (
    "input",
    "windows",
    "evaluation",
    "reranker",
    "serving",
    "systems",
    "sinks",
    "data",
    "threads",
    *(kind.section for kind in OPERATIONS),
)


class Settings:
    """Checked settings. `given` holds just what the user chose, so that it can be stored and layered."""

    def __init__(self, given: SettingsDict | None = None) -> None:
        self.given = given = given or {}
        for name in given:
            known_name(name, [*General.model_fields, *SECTIONS, "systems", "rankers", "sinks"], "setting")
        general = _parse(General, {name: given[name] for name in General.model_fields if name in given}, "")
        self.data, self.seed, self.threads = general.data, general.seed, general.threads or available_threads()
        self.device = general.device
        self._sections = {kind: _parse(kind, given.get(name, {}), f"{name}.") for name, kind in SECTIONS.items()}
        self.workers = Workers(self.threads, self.of(ClusterSettings))
        self.rankers = _parse_named(Recipe, RECIPES, given, "rankers")
        self.systems = _parse_named(System, PRESETS, given, "systems")
        self.sinks = _parse_named(SinkSettings, {}, given, "sinks")
        for name in self.of(RerankerSettings).systems:
            known_name(name, self.systems, "system")
        for system in self.systems.values():
            if system.ranker:
                known_name(system.ranker, self.rankers, "ranker")
            for name in set(system.set) & set(_SHARED_BY_ALL_SYSTEMS):
                raise AltcgError(f"`{name}` is shared by all systems, so a system cannot set it.")

    def of(self, section: type[SectionT]) -> SectionT:
        return cast(SectionT, self._sections[section])

    def identity(self, sections: Iterable[type[Section]]) -> SettingsDict:
        """What work that reads these sections depends on."""
        return {"seed": self.seed} | {section.section: self.of(section).identity() for section in sections}

    def components(self, system: str) -> list[type[Component]]:
        """A system's sources and feature families."""
        sources, ranker = self.systems[system].sources, self.systems[system].ranker
        families = self.rankers[ranker].features if ranker else ()
        return [*(SOURCES[name] for name in sources), *(FAMILIES[name] for name in families)]

    def changed(self, changes: SettingsDict) -> "Settings":
        return Settings(merged(self.given, changes))

    def for_system(self, name: str) -> "Settings":
        """The settings in force for one system: its preset's, then the user's, then the user's for this system."""
        known_name(name, self.systems, "system")
        chosen = self.given.get("systems", {}).get(name, {}).get("set", {})
        return Settings(merged(merged(PRESETS.get(name, {}).get("set", {}), self.given), chosen))


def read_config(file: Path) -> SettingsDict:
    """The settings of a TOML file. Its `data` is relative to the file."""
    try:
        table = tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise AltcgError(f"Cannot read the config file {file}: {error}") from error
    if isinstance(table.get("data"), str):
        table["data"] = str((file.parent / table["data"]).resolve())
    return as_stored(table)


def read_assignments(assignments: Iterable[str]) -> SettingsDict:
    """The settings of `KEY=VALUE` pairs. A value is TOML, or else plain text."""
    table: SettingsDict = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise AltcgError(f"`{assignment}` is not KEY=VALUE. An example is `rules.radius_km=30`.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        table = merged(table, reduce(lambda inner, name: {name: inner}, reversed(key.strip().split(".")), value))
    return as_stored(table)


def as_stored(table: Mapping[str, Any]) -> SettingsDict:
    """Settings as they are stored and logged: dates as text, and a variable in place of each URL's password."""
    stored = without_secrets(json.loads(json.dumps(table, default=str)))
    if isinstance(tracking := stored.get("tracking"), dict) and isinstance(tracking.get("uri"), str):
        tracking["uri"] = storable_url(tracking["uri"])
    return stored


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> SettingsDict:
    """`base` with `changes` laid over it, table by table."""
    both = {n: merged(base[n], v) for n, v in changes.items() if isinstance(base.get(n), dict) and isinstance(v, dict)}
    return {**base, **changes, **both}


def flattened(table: Mapping[str, Any], prefix: str = "") -> SettingsDict:
    """The same settings with dotted keys, as `--set` takes them."""
    flat: SettingsDict = {}
    for name, value in table.items():
        flat |= flattened(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat


def _parse(kind: type[Parsed], table: Any, prefix: str) -> Parsed:
    if not isinstance(table, dict):
        raise AltcgError(f"`{prefix[:-1]}` is a table of settings, not a single value.")
    for name in table:
        known_name(prefix + name, [prefix + field for field in kind.model_fields], "setting")
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        fault = error.errors()[0]
        name = (prefix + ".".join(map(str, fault["loc"]))).rstrip(".")
        value = "" if isinstance(fault["input"], dict) else f" It is {fault['input']!r}."
        raise AltcgError(f"Setting `{name}`: {fault['msg'].removeprefix('Value error, ')}.{value}") from error


def _parse_named(kind: type[Parsed], presets: SettingsDict, given: SettingsDict, table: str) -> dict[str, Parsed]:
    if not isinstance(given.get(table, {}), dict):
        raise AltcgError(f"`{table}` is a table of settings, not a single value.")
    entries = merged(presets, given.get(table, {}))
    for name in entries:
        if not (name.isascii() and name.replace("-", "").replace("_", "").isalnum()):
            raise AltcgError(f"`{table}.{name}`: a name may hold only letters, digits, `-` and `_`.")
    return {name: _parse(kind, entry, f"{table}.{name}.") for name, entry in entries.items()}
