"""Every setting, gathered from the components, and read from `altcg.toml` and `--set`."""

import json
import tomllib
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import Field, ValidationError

from altcg_core.components import Component, SectionT
from altcg_core.config.likes import ancestry
from altcg_core.config.operations import OPERATIONS
from altcg_core.config.registry import BUILT_IN, Registry
from altcg_core.config.serving import ServingSettings
from altcg_core.config.sinks import SinkSettings
from altcg_core.config.systems import PRESETS, System
from altcg_core.data.reading import InputSettings, without_secrets
from altcg_core.data.reading.connections.urls import storable_url
from altcg_core.data.reading.named_tables import named_tables
from altcg_core.data.references import References
from altcg_core.data.windows import WindowSettings
from altcg_core.errors import AltcgError
from altcg_core.evaluation.settings import EvaluationSettings
from altcg_core.ranking.boosts import Boosts
from altcg_core.ranking.features.base import Family
from altcg_core.ranking.recipes import RECIPES, Recipe
from altcg_core.ranking.slate import Slate
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.rules.hard import Rules
from altcg_core.runtime.parallel import available_threads
from altcg_core.runtime.workers import ClusterSettings, Workers
from altcg_core.sections import Section, known_name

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
    plugins: tuple[str, ...] = ()
    """Modules with your own sources, features, fusions or metrics. Those with an entry point need no mention."""
    plugin_folder: str | None = None
    """Where to look for such a module if it is not installed. By default, beside the file that names it."""


_KINDS: list[type[Section]] = [WindowSettings, References, Rules, Boosts, Slate, EvaluationSettings]
_KINDS += [
    *BUILT_IN.sections,
    RerankerSettings,
    ServingSettings,
    *OPERATIONS,
]
SECTIONS: dict[str, type[Section]] = {"input": InputSettings} | {kind.section: kind for kind in _KINDS}
PLUGIN_SETTINGS = "plugin_settings"
_NAMED = ("systems", "rankers", "sinks", PLUGIN_SETTINGS)
_SHARED_BY_ALL_SYSTEMS = (
    "plugins",
    "plugin_folder",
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
    """Checked settings. `given` holds just what the user chose, so that it can be stored and layered.

    What may name a plugin's parts or the team's tables is checked when `registry`, `systems` or `rankers` is first
    read. So published lists are served and exported without either.
    """

    def __init__(self, given: SettingsDict | None = None) -> None:
        self.given = given = given or {}
        for name in given:
            _require_setting("", name, [*General.model_fields, *SECTIONS, *_NAMED])
            if name in _NAMED and not isinstance(given[name], dict):
                raise AltcgError(f"`{name}` is a table of settings, not a single value.")
        general = _parse(General, {name: given[name] for name in General.model_fields if name in given}, "")
        self.data, self.seed, self.threads = general.data, general.seed, general.threads or available_threads()
        self.device, self._general = general.device, general
        self._sections = {kind: _parse(kind, given.get(name, {}), f"{name}.") for name, kind in SECTIONS.items()}
        self._of_systems: dict[str, Settings] = {}
        self.workers = Workers(self.threads, self.of(ClusterSettings))
        self.sinks = _parse_named(SinkSettings, {}, given, "sinks")
        for number, rule in enumerate(self.of(Rules).require, 1):
            self._check_expression(f"`rules.require`, rule {number}", rule, is_rule=True)

    def __reduce__(self) -> tuple[Any, ...]:
        """The plugins' parts go along, so that a Dask worker which has other code refuses the work."""
        return Settings, (self.given,), {"_plugin_parts": self.registry.plugin_parts}

    @cached_property
    def registry(self) -> Registry:
        """The sources, feature families, fusions and metrics that these settings can name."""
        tables = named_tables(Path(self.data) if self.data else None, self.of(InputSettings))
        return Registry.of(self._general.plugins, self._general.plugin_folder, tables)

    @cached_property
    def _plugin_settings(self) -> dict[type[Section], Section]:
        own = self.registry.plugin_sections
        for name in own.keys() & {*SECTIONS, "seed", "depth"}:
            raise AltcgError(f"A plugin's settings have the name `{name}`, which is taken. Rename their `section`.")
        chosen = self.given.get(PLUGIN_SETTINGS, {})
        for name in chosen:
            known_name(name, own, f"table of `{PLUGIN_SETTINGS}` called")
        return {kind: _parse(kind, chosen.get(name, {}), f"{PLUGIN_SETTINGS}.{name}.") for name, kind in own.items()}

    @cached_property
    def rankers(self) -> dict[str, Recipe]:
        rankers = _parse_named(Recipe, RECIPES, self.given, "rankers", adding="features")
        for name in (name for recipe in rankers.values() for name in recipe.features):
            known_name(name, self.registry.families, "feature family")
        return rankers

    @cached_property
    def systems(self) -> dict[str, System]:
        """Each source is a system too."""
        _ = self._plugin_settings  # A mistake in them is refused with the others, before any work.
        alone = {name: {"sources": [name]} for name in self.registry.sources if name not in BUILT_IN.sources}
        for name in alone.keys() & PRESETS:
            raise AltcgError(f"Your source `{name}` has the name of one of altcg's systems. Rename it.")
        systems = _parse_named(System, PRESETS | alone, self.given, "systems", adding="sources")
        for name in self.of(RerankerSettings).systems:
            known_name(name, systems, "system")
        for title, system in systems.items():
            for name in (*system.sources, *system.weights):
                known_name(name, self.registry.sources, "source")
            known_name(system.fusion, self.registry.fusions, "fusion")
            if system.ranker:
                known_name(system.ranker, self.rankers, "ranker")
            if system.boost is not None:
                self._check_expression(f"`systems.{title}.boost`", system.boost, is_rule=False)
            for name in set(system.set) & set(_SHARED_BY_ALL_SYSTEMS):
                raise AltcgError(f"`{name}` is shared by all systems, so a system cannot set it.")
        return systems

    def of(self, section: type[SectionT]) -> SectionT:
        return cast(SectionT, (self._sections if section in self._sections else self._plugin_settings)[section])

    def identity(self, sections: Iterable[type[Section]]) -> SettingsDict:
        """What work that reads these sections depends on."""
        return {"seed": self.seed} | {section.section: self.of(section).identity() for section in sections}

    def components(self, system: str) -> list[type[Component]]:
        """A system's sources and feature families."""
        sources, ranker = self.systems[system].sources, self.systems[system].ranker
        families = self.rankers[ranker].features if ranker else ()
        return [*(self.registry.sources[name] for name in sources), *self.families(families)]

    def families(self, names: Iterable[str]) -> list[type[Family]]:
        return [self.registry.families[known_name(name, self.registry.families, "feature family")] for name in names]

    def as_in(self, identity: SettingsDict) -> "Settings":
        """These settings, with the values that some stored work was made with."""
        plugins = self.registry.plugin_sections.keys()
        own = {name: values for name, values in identity.items() if name in (*SECTIONS, "seed")}
        return self.changed(own | {PLUGIN_SETTINGS: {name: identity[name] for name in plugins & identity.keys()}})

    def changed(self, changes: SettingsDict) -> "Settings":
        return Settings(merged(self.given, changes))

    def for_system(self, name: str) -> "Settings":
        """The settings in force for one system: its preset's, then the user's, then the user's for this system."""
        if name not in self._of_systems:
            entries = self.given.get("systems", {})
            line = ancestry(entries, known_name(name, self.systems, "system"), "systems")
            preset, chosen = ([tables.get(other, {}).get("set", {}) for other in line] for tables in (PRESETS, entries))
            given = reduce(merged, [*preset, self.given, *chosen])
            self._of_systems[name] = self if given == self.given else Settings(given)
        return self._of_systems[name]

    def _check_expression(self, setting: str, text: str, is_rule: bool) -> None:
        from altcg_core.rules.expressions import checked

        checked(setting, text, self.of(InputSettings).listings.extra, is_rule)


def read_config(file: Path) -> SettingsDict:
    """The settings of a TOML file. Its `data` and `plugin_folder` are relative to the file."""
    try:
        table = tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise AltcgError(f"Cannot read the config file {file}: {error}") from error
    if isinstance(table.get("data"), str):
        table["data"] = str((file.parent / table["data"]).resolve())
    return as_stored(table, file.parent)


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


def as_stored(table: Mapping[str, Any], folder: Path = Path()) -> SettingsDict:
    """Settings as they are stored and logged: dates as text, and a variable in place of each URL's password."""
    if table.get("plugins") or "plugin_folder" in table:
        table = {**table, "plugin_folder": (folder / str(table.get("plugin_folder", ""))).resolve()}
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
        _require_setting(prefix, name, kind.model_fields)
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        fault = error.errors()[0]
        name = (prefix + ".".join(map(str, fault["loc"]))).rstrip(".")
        value = "" if isinstance(fault["input"], dict) else f" It is {fault['input']!r}."
        raise AltcgError(f"Setting `{name}`: {fault['msg'].removeprefix('Value error, ')}.{value}") from error


def _require_setting(prefix: str, name: str, names: Collection[str]) -> None:
    """A line that is added at the end of a file lands in its last table, so the error says where it belongs."""
    if name in names:
        return
    places = [f"under `[{table}]`" for table, kind in SECTIONS.items() if name in kind.model_fields]
    places += ["above the first table"] * (name in General.model_fields)
    places += [f"in brackets, as a table of its own: `[{name}]`"] * (name in SECTIONS or name in _NAMED)
    if places:
        raise AltcgError(f"There is no setting `{prefix}{name}`. `{name}` goes {', or '.join(places)}.")
    known_name(prefix + name, [prefix + other for other in names], "setting")


def _parse_named(
    kind: type[Parsed], presets: SettingsDict, given: SettingsDict, table: str, adding: str | None = None
) -> dict[str, Parsed]:
    """Tables by name. With `adding`, one may be `like` another, and lengthen that list by `more_…`."""
    entries, parsed = merged(presets, given.get(table, {})), {}
    for name, entry in entries.items():
        if not (name.isascii() and name.replace("-", "").replace("_", "").isalnum()):
            raise AltcgError(f"`{table}.{name}`: a name may hold only letters, digits, `-` and `_`.")
        if not (adding and isinstance(entry, dict)):
            parsed[name] = _parse(kind, entry, f"{table}.{name}.")
            continue
        entry = {}
        for other in ancestry(entries, name, table, entries):
            whole = _parse(kind, merged(entry, entries[other]), f"{table}.{other}.")
            names = list(dict.fromkeys([*getattr(whole, adding), *getattr(whole, f"more_{adding}")]))
            entry = whole.model_dump(exclude_unset=True) | {adding: names}
        parsed[name] = _parse(kind, entry, f"{table}.{name}.")
    return parsed
