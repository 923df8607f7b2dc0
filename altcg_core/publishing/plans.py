"""The plan of a run: what it builds, and whether it may go live."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from altcg_core.config.edits import (
    edits_between,
    in_words,
)
from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.errors import AltcgError
from altcg_core.publishing.deployment import Deployment, DeploymentHistory
from altcg_core.publishing.identities import settings_identity
from altcg_core.publishing.records import Declaration, ListsRecord
from altcg_core.stages.input import first_day_to_read, read_tables
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import digest


@dataclass(frozen=True)
class RunPlan:
    """What a run builds, and whether it may go live."""

    project: Project
    """With the settings in force, which may add some that hold for this command alone."""
    declaration: Declaration
    """The systems to build, and the settings that the deployment has if they are published."""
    base: Deployment | None
    """What was live when the plan was made."""
    may_publish: bool
    """Whether its settings may go live. Otherwise it is an experiment, as it is at an earlier cutoff too."""
    replaces_deployment: bool = False
    """Whether the user asked for this to become the deployment, in place of all that is live."""
    name: str | None = None
    force: bool = False
    retrain: bool = False
    is_trial: bool = False
    """Whether it only scores settings for a search. Its lists get no record, so nobody can publish or export them."""

    @property
    def systems(self) -> list[str]:
        return self.declaration.systems

    @cached_property
    def experiment(self) -> str:
        """The name that its lists are recorded under. The same data, settings and systems get the same one."""
        return self.name or experiment_name(self.project.settings, self.systems)

    @property
    def changes(self) -> list[str]:
        """How its settings differ from the deployment's."""
        return in_words(edits_between(self.base.declaration.settings if self.base else {}, self.declaration.settings))

    @property
    def retired(self) -> list[str]:
        """The live systems that publishing it takes out of the deployment."""
        is_whole = self.replaces_deployment and self.base and not self.base.is_demo
        return [name for name in self.base.lists if name not in self.systems] if self.base and is_whole else []

    @property
    def follows_deployment(self) -> bool:
        """Whether it reads the deployment's data."""
        return bool(self.base and self.base.declaration.data == self.declaration.data)

    @cached_property
    def is_change(self) -> bool:
        """Whether publishing it would change the deployment by more than fresh data."""
        if not self.base or not self.base.lists.keys() >= set(self.systems):
            return True
        live, own = Settings(self.base.declaration.settings), self.project.settings
        return lists_differ(own, live, self.systems) or (own.data != live.data and not self.may_publish)

    def has_data_of(self, record: ListsRecord) -> bool:
        """Whether those lists are from its data. The deployment's may lie in a new folder each day."""
        return record.declaration.data == self.declaration.data or (
            record.follows_deployment and self.follows_deployment
        )

    def read_recent(self, first_cutoff: date | None = None) -> Artifact:
        """The input, without the old events of a database or a lake that neither a refresh nor this cutoff needs."""
        live = self.base.lists.values() if self.base and self.follows_deployment else ()
        days = [(own.folds_of or own.trained) if (own := record.models) else record.cutoff for record in live]
        return read_tables(
            self.project, first_day_to_read(self.project, min(*days, first_cutoff or date.max)) if days else None
        )

    def publishes_at(self, cutoff: date, log_end: date) -> bool:
        """Whether it goes to the gate at this cutoff: not before the live one, unless the log ends there."""
        live = [record.cutoff for record in self.base.lists.values()] if self.base and not self.base.is_demo else []
        return self.may_publish and cutoff >= min([*live, log_end] if live else [cutoff])

    def as_experiment(self, settings: Settings | None = None, systems: Sequence[str] = ()) -> "RunPlan":
        project = replace(self.project, settings=settings or self.project.settings)
        own = {"settings": project.settings.given, "systems": list(systems or self.systems)}
        return replace(self, project=project, declaration=self.declaration.model_copy(update=own), may_publish=False)

    def as_trial(self, settings: Settings, system: str) -> "RunPlan":
        return replace(self.as_experiment(settings, [system]), name=None, is_trial=True)


def experiment_name(settings: Settings, systems: Sequence[str]) -> str:
    """One of the systems, and a hash of their settings and the data folder."""
    identities = {system: settings_identity(settings, system) for system in systems}
    return f"{min(systems)}-{digest([identities, settings.data])[:6]}"


def experiments(history: DeploymentHistory, records: Sequence[ListsRecord]) -> list[ListsRecord]:
    """The latest record of each experiment that would change the deployment, the latest first."""
    live = history.live.lists if history.live else {}

    def is_deployed(record: ListsRecord) -> bool:
        own = live.get(record.system)
        has_data = own and (record.follows_deployment or record.declaration.data == own.declaration.data)
        return bool(own and has_data and own.facts["settings"] == record.facts.get("settings"))

    latest = {record.experiment: record for record in reversed(records) if record.is_change and not is_deployed(record)}
    return sorted(latest.values(), key=lambda record: -record.at)


def lists_differ(one: Settings, other: Settings, systems: Sequence[str]) -> bool:
    """Whether two sets of settings give any of these systems other lists."""
    if gone := [name for name in systems if name not in one.systems]:
        raise AltcgError(f"{gone[0]} is live, but the settings no longer define it. Run `altcg retire {gone[0]}`.")
    own = [settings_identity(one, name) for name in systems]
    try:
        other = other.changed({"data": one.data})  # Its folder may be gone, and the team's tables with it.
        return own != [settings_identity(other, name) for name in systems]
    except AltcgError:  # They lack one of the systems, or name a plugin or a table that is gone.
        return True
