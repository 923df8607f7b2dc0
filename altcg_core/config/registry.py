"""The sources, feature families, fusions and metrics that settings can name: altcg's, plugins', and own tables'.

A *part* is a class of one of those four kinds, with a `name`. A *plugin* is a module that holds some, as altcg's do.
"""

import inspect
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module, metadata
from types import ModuleType
from typing import Any

from altcg_core.components import Component, Step, sections_behind, steps_behind
from altcg_core.errors import AltcgError
from altcg_core.evaluation.metrics import Metric
from altcg_core.lists.fusion import Fusion
from altcg_core.ranking.features.base import Family
from altcg_core.ranking.features.embeddings import with_cosines
from altcg_core.runtime.plugin_code import PLUGIN_VERSIONS, remember_version
from altcg_core.sections import Section
from altcg_core.sources.base import Source
from altcg_core.sources.own_lists import lists_source
from altcg_core.sources.own_vectors import vectors_source

ENTRY_POINT_GROUP = "altcg.plugins"
Part = type[Source] | type[Family] | type[Fusion] | type[Metric]
_NOT_FOR_SOURCES = (
    *("input", "catalog", "events", "graph", "truth", "labels", "pool", "ranker", "reranker", "lists", "metrics"),
    *("audit", "digests", "findings", "trial", "score", "report", "publication", "pin"),
)
"""A source's lists are stored and credited under its name, and these stand for other things."""


@dataclass
class Registry:
    """Parts by name."""

    sources: dict[str, type[Source]] = field(default_factory=dict)
    families: dict[str, type[Family]] = field(default_factory=dict)
    fusions: dict[str, type[Fusion]] = field(default_factory=dict)
    metrics: dict[str, type[Metric]] = field(default_factory=dict)

    @classmethod
    def of(cls, plugins: Sequence[str], folder: str | None, tables: Iterable[str]) -> "Registry":
        """altcg's parts, those of installed plugins and of these modules, and a source for each of these tables."""
        registry, names = cls(*map(dict, vars(BUILT_IN).values())), [table.partition(".") for table in tables]
        if plugins and folder and folder not in sys.path:
            sys.path.append(folder)  # Last, so that a file there hides no library.
        registry.load([*_installed(), *plugins])
        for kind, _, name in names:
            source = lists_source(name) if kind == "candidates" else vectors_source(name)
            registry._add(source, f"The table {kind}/{name}")
        if embeddings := tuple(name for kind, _, name in names if kind == "embeddings"):
            registry.families["own"] = with_cosines(embeddings)
        registry._check_steps()
        return registry

    def load(self, plugins: Iterable[str]) -> None:
        for plugin in plugins:
            for part in parts_of(plugin):
                self._add(part, f"The plugin {plugin}")

    @property
    def components(self) -> list[type[Component]]:
        return [*self.sources.values(), *self.families.values()]

    @property
    def steps(self) -> list[Step]:
        return steps_behind(tuple(step for part in self.components for step in part.needs))

    @property
    def sections(self) -> list[type[Section]]:
        """The tables of settings that its components read."""
        return sections_behind(self.components)

    @property
    def plugin_sections(self) -> dict[str, type[Section]]:
        """The tables of settings that plugins brought, by name."""
        return {kind.section: kind for kind in self.sections if not kind.__module__.startswith("altcg_core.")}

    @property
    def plugin_parts(self) -> list[type]:
        """The parts that are not altcg's."""
        parts: list[type] = [*self.components, *self.fusions.values(), *self.metrics.values()]
        return [part for part in parts if part in PLUGIN_VERSIONS]

    def _add(self, part: Part, origin: str) -> None:
        kinds: dict[type, dict[str, Any]] = {
            Source: self.sources, Family: self.families, Fusion: self.fusions, Metric: self.metrics
        }  # fmt: skip
        kind, known = next((kind, known) for kind, known in kinds.items() if issubclass(part, kind))
        if known.get(part.name) is part:
            return
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", part.name):
            raise AltcgError(f"{origin} has the name {part.name!r}. A name may hold only letters, digits, `-` and `_`.")
        if _folded(part.name) in map(_folded, [*known, *(_NOT_FOR_SOURCES if kind is Source else ())]):
            raise AltcgError(
                f"{origin} adds the {kind.__name__.lower()} `{part.name}`, whose name is taken. Rename it."
            )
        known[part.name] = part
        steps = steps_behind(part.needs) if issubclass(part, Component) else []
        for code in (part, *(function for step in steps for function in (step.build, *step.code))):
            remember_version(code)

    def _check_steps(self) -> None:
        names = [*map(_folded, self.sources), *(_folded(step.name) for step in self.steps)]
        for name in (name for name in names if names.count(name) > 1):
            raise AltcgError(f"Two sources or steps are called `{name}`. Rename your own.")


def parts_of(plugin: str) -> list[Part]:
    """The parts that a module defines or imports, or those in its `__all__`."""
    module = _imported(plugin)
    found = [getattr(module, name) for name in getattr(module, "__all__", vars(module))]
    is_own = plugin.startswith("altcg_core.")
    parts = [
        part
        for part in found
        if inspect.isclass(part)
        and issubclass(part, Source | Family | Fusion | Metric)
        and (is_own or not part.__module__.startswith("altcg_core."))
        and "name" in vars(part)
    ]
    for part in filter(inspect.isabstract, parts):
        raise AltcgError(f"{plugin}.{part.__name__} lacks the method `{min(part.__abstractmethods__)}`.")
    if not parts:
        raise AltcgError(f"The plugin {plugin} holds no source, feature family, fusion or metric that has a `name`.")
    return parts


def _imported(plugin: str) -> ModuleType:
    try:
        return import_module(plugin)
    except Exception as error:
        raise AltcgError(
            f"The plugin {plugin} cannot be imported: {type(error).__name__}: {error}. Install or mend it, or take it "
            "out of `plugins`. Published lists are served and exported without it."
        ) from error


@cache
def _installed() -> list[str]:
    return sorted({entry.module for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)})


def _folded(name: str) -> str:
    """Names that differ only so would share an asset or a file."""
    return name.lower().replace("-", "_")


BUILT_IN = Registry()
BUILT_IN.load(f"altcg_core.{name}" for name in ("sources", "ranking.features", "lists.fusion", "evaluation.metrics"))
