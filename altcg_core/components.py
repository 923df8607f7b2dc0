"""What sources and feature families share: they declare what they depend on, and are handed only that."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

from altcg_core.data.view import AsOfView
from altcg_core.runtime.workers import ClusterSettings, Workers
from altcg_core.sections import Section
from altcg_core.store.artifacts import BuildResult

SectionT = TypeVar("SectionT", bound=Section)


@dataclass(frozen=True)
class FoldContext:
    """One fold, the declared settings, and the folders of the declared steps."""

    view: AsOfView
    sections: Mapping[type[Section], Section] = field(default_factory=dict)
    folders: Mapping[str, Path] = field(default_factory=dict)
    seed: int = 0
    threads: int = 1
    cache: Path | None = None
    """For work that outlives one fold, such as embeddings of text and training checkpoints."""
    device: str = "cpu"
    """As the user set it: `altcg_core.runtime.devices.torch_device` resolves `auto`."""
    resources: Mapping[str, Any] = field(default_factory=dict)
    """The Dagster resources that a step names. A library call may leave them out."""
    cluster: ClusterSettings = field(default_factory=ClusterSettings)

    @property
    def workers(self) -> Workers:
        return Workers(self.threads, self.cluster)

    def settings(self, section: type[SectionT]) -> SectionT:
        return cast(SectionT, self.sections[section])

    def folder(self, step: "Step") -> Path:
        return self.folders[step.name]


@dataclass(frozen=True)
class Step:
    """Something that is prepared once for a fold, such as a model or an index. Each becomes a Dagster asset."""

    name: str
    description: str
    build: Callable[[FoldContext, Path], BuildResult]
    uses: tuple[type[Section], ...] = ()
    needs: tuple["Step", ...] = ()
    resources: tuple[str, ...] = ()
    tool: str = "python"
    """The icon of its asset."""
    code: tuple[Callable[..., Any], ...] = ()
    """Functions that `build` is handed rather than imports. Its work is done again when their code changes."""


class Component:
    name: ClassVar[str]
    uses: ClassVar[tuple[type[Section], ...]] = ()
    """The settings that it reads. Its work is done again when one changes."""
    needs: ClassVar[tuple[Step, ...]] = ()

    def __init__(self, context: FoldContext) -> None:
        self.view = context.view


def steps_behind(needs: tuple[Step, ...]) -> list[Step]:
    """These steps and all that they need, each after its own needs."""
    return list(dict.fromkeys(found for step in needs for found in (*steps_behind(step.needs), step)))


def sections_behind(parts: Iterable[type[Component] | Step]) -> list[type[Section]]:
    """The settings that these components or steps read, directly or through their steps."""
    users = [user for part in parts for user in (*steps_behind(part.needs), part)]
    return list(dict.fromkeys(section for user in users for section in user.uses))
