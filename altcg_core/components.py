"""The base of candidate sources and feature families, which declare what they depend on and are handed only that.

A *fold* is the data as it was known at one cutoff. A `Step` is prepared once for a fold, a `Component` then reads it,
and a `FoldContext` is what both are handed. It may use `data`, `store`, `runtime` and `sections`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

from altcg_core.data.view import AsOfView
from altcg_core.runtime.extras import Extra
from altcg_core.runtime.workers import ClusterSettings, Workers
from altcg_core.sections import Section
from altcg_core.store.artifacts import BuildResult

SectionT = TypeVar("SectionT", bound=Section)


@dataclass(frozen=True)
class FoldContext:
    """What a component or step is handed: one fold's data, and the settings and steps that it declared."""

    view: AsOfView
    """The catalog and the events, as known before the fold's cutoff."""
    sections: Mapping[type[Section], Section] = field(default_factory=dict)
    folders: Mapping[str, Path] = field(default_factory=dict)
    seed: int = 0
    threads: int = 1
    cache: Path | None = None
    """A folder for what outlives one fold, such as embeddings of text and training checkpoints."""
    device: str = "cpu"
    """As the user set it: `altcg_core.runtime.devices.torch_device` resolves `auto`."""
    resources: Mapping[str, Any] = field(default_factory=dict)
    """The Dagster resources that a step names. A library call may leave them out."""
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    earlier: Callable[[str], Path | None] = lambda _key: None
    """In a step: the folder that it wrote for another fold, if that one's summary has this key under `reusable`."""

    @property
    def workers(self) -> Workers:
        """The threads or the Dask cluster on which to compute shards."""
        return Workers(self.threads, self.cluster)

    def settings(self, section: type[SectionT]) -> SectionT:
        """The values of one section of the settings. The caller must have declared it in `uses`."""
        return cast(SectionT, self.sections[section])

    def folder(self, step: "Step") -> Path:
        """The folder to which a step wrote its files. The caller must have declared it in `needs`."""
        return self.folders[step.name]


@dataclass(frozen=True)
class Step:
    """Something that is prepared once for a fold, such as a model or an index. Each becomes a Dagster asset."""

    name: str
    description: str
    """What the asset is, in its usual words. Dagster's UI shows and searches it."""
    build: Callable[[FoldContext, Path], BuildResult]
    """Writes the step's files to the empty folder that it is given."""
    uses: tuple[type[Section], ...] = ()
    """The sections of the settings that `build` reads. The step is built again when one changes."""
    needs: tuple["Step", ...] = ()
    """The steps whose folders `build` reads."""
    resources: tuple[str, ...] = ()
    """The names of the Dagster resources that `build` reads."""
    tool: str = "python"
    """Its asset's icon. A `pytorch` or `openai` step is also built again on another kind of device."""
    code: tuple[Callable[..., Any], ...] = ()
    """Functions that `build` is handed rather than imports. The step is built again when their code changes."""
    extra: Extra | None = None
    """The optional extra whose libraries `build` imports."""


class Component:
    """The base class of candidate sources and feature families. One instance serves one fold."""

    name: ClassVar[str]
    uses: ClassVar[tuple[type[Section], ...]] = ()
    """The sections of the settings that it reads. Its results are computed again when one changes."""
    needs: ClassVar[tuple[Step, ...]] = ()
    """The steps whose folders it reads."""

    def __init__(self, context: FoldContext) -> None:
        self.view = context.view


def steps_behind(needs: tuple[Step, ...]) -> list[Step]:
    """These steps and all that they depend on, each after its own dependencies."""
    return list(dict.fromkeys(found for step in needs for found in (*steps_behind(step.needs), step)))


def sections_behind(parts: Iterable[type[Component] | Step]) -> list[type[Section]]:
    """The settings that these components or steps read, directly or through their steps."""
    users = [user for part in parts for user in (*steps_behind(part.needs), part)]
    return list(dict.fromkeys(section for user in users for section in user.uses))
