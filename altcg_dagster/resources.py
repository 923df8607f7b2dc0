"""What every asset is handed: the project, and a place to report to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import dagster as dg
from pydantic import Field

from altcg_core.config.project import Project
from altcg_core.config.settings import flattened, read_assignments
from altcg_core.errors import AltcgError
from altcg_core.store.artifacts import Artifact
from altcg_dagster.instance import process_tag
from altcg_dagster.tags import CARRIED

_SHAPES_THE_GRAPH = (".folds", ".features", "reranker.systems")


@dataclass(frozen=True)
class Context:
    project: Project
    data: Artifact | None = None
    """Input that the command line has read already, so that all cutoffs of one command see the same files."""
    tell: Callable[[str], None] = lambda _message: None
    """Shows a notice to whoever started the run, besides Dagster's own log."""
    asset_done: Callable[[dg.AssetKey, object, list[str]], None] = lambda _key, _value, _failed_checks: None
    force: bool = False


class Altcg(dg.ConfigurableResource[Context]):
    """The home and settings of the code location, with any changes from the Launchpad."""

    base: dg.ResourceDependency[Context]
    set: list[str] = Field(default=[], description="Settings for this run, each KEY=VALUE as in `altcg run --set`.")
    force: bool = Field(default=False, description="Publish even if the gate's comparisons with the live lists fail.")

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Context]:
        if context.instance and context.run:
            context.instance.add_run_tags(context.run.run_id, process_tag(context.run.run_id))
        project = self.base.project
        if changes := read_assignments(self.set):
            if context.run and CARRIED in context.run.tags:
                raise AltcgError(f"Other settings need their own models. Launch the run without the tag `{CARRIED}`.")
            for name in flattened(changes):
                if name.startswith("systems.") or name.endswith(_SHAPES_THE_GRAPH):
                    raise AltcgError(f"`{name}` changes the asset graph. Set it in altcg.toml, and reload.")
            project = project.changed(changes)
        with project.home.store.in_use():
            yield replace(self.base, project=project, force=self.force or self.base.force)
