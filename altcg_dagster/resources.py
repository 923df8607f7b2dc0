"""What every asset is handed: the project, and a place to report to."""

from collections.abc import Callable
from dataclasses import dataclass

import dagster as dg
from pydantic import Field

from altcg_core.errors import AltcgError
from altcg_core.project import Project
from altcg_core.settings import flattened, read_assignments
from altcg_core.store.artifacts import Artifact

_SHAPES_THE_GRAPH = (".folds", ".features", "reranker.systems")


@dataclass(frozen=True)
class Context:
    project: Project
    data: Artifact | None = None
    """Input that the command line has read already, so that all cutoffs of one command see the same files."""
    tell: Callable[[str], None] = lambda _message: None
    """Shows a notice to whoever started the run, besides Dagster's own log."""
    asset_done: Callable[[], object] = lambda: None


class Altcg(dg.ConfigurableResource[Context]):
    """The home and settings of the code location, with any changes from the Launchpad."""

    base: dg.ResourceDependency[Context]
    set: list[str] = Field(default=[], description="Settings for this run, each KEY=VALUE as in `altcg run --set`.")

    def create_resource(self, context: dg.InitResourceContext) -> Context:
        if not self.set:
            return self.base
        changes = read_assignments(self.set)
        for name in flattened(changes):
            if name.startswith("systems.") or name.endswith(_SHAPES_THE_GRAPH):
                raise AltcgError(f"`{name}` changes the asset graph. Set it in altcg.toml and reload the definitions.")
        return Context(self.base.project.changed(changes), tell=self.base.tell)
