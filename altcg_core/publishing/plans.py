"""From what a command names to what it runs: a production run, or an experiment."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from altcg_core.config.edits import (
    blocked_ids,
    edits_between,
    in_words,
    is_block_list,
    leaves,
    nested,
    with_blocks,
    with_edits,
    with_sections_of,
)
from altcg_core.config.operations import RefreshSettings
from altcg_core.config.project import Project
from altcg_core.config.settings import Settings, SettingsDict, merged, read_config
from altcg_core.errors import AltcgError
from altcg_core.publishing.deployment import Deployment, Production
from altcg_core.publishing.identities import settings_identity
from altcg_core.publishing.records import DEFAULT_SYSTEM, Declaration, ListsRecord, records_of
from altcg_core.publishing.upgrade import upgrade
from altcg_core.sections import known_name
from altcg_core.stages.input import read_tables, since_for
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import digest
from altcg_core.store.home import DEFAULT_HOME, Home

DEFAULT_CONFIG = Path("altcg.toml")
_GATE = ("publishing",)
_OF_THE_SITE = (*_GATE, "sinks", "tracking")
"""An experiment that is published takes these from the deployment."""


@dataclass(frozen=True)
class RunPlan:
    """What a run builds, and whether it may go live."""

    project: Project
    """With the settings in force, which may add some that hold for this command alone."""
    declaration: Declaration
    """The systems to build, and the settings that the deployment has if they are published."""
    base: Deployment | None
    """What was live when the plan was made."""
    is_production: bool
    """Otherwise it is an experiment, which changes nothing that is live."""
    declares: bool = False
    """Whether the user asked for this to become the deployment, in place of all that is live."""
    name: str | None = None
    force: bool = False
    retrain: bool = False

    @property
    def systems(self) -> list[str]:
        return self.declaration.systems

    @property
    def experiment(self) -> str:
        """The name that its lists are recorded under. The same data, settings and systems get the same one."""
        return self.name or experiment_name(self.project.settings, self.systems)

    @property
    def changes(self) -> list[str]:
        """How its settings differ from the deployment's."""
        return in_words(edits_between(self.base.declaration.settings if self.base else {}, self.declaration.settings))

    @property
    def follows_deployment(self) -> bool:
        """Whether it reads the deployment's data."""
        return bool(self.base and self.base.declaration.data == self.declaration.data)

    @property
    def is_change(self) -> bool:
        """Whether publishing it would change the deployment by more than fresh data."""
        if not self.base or not self.base.lists.keys() >= set(self.systems):
            return True
        live, own = Settings(self.base.declaration.settings), self.project.settings
        return _differ(own, live, self.systems) or (own.data != live.data and not self.is_production)

    def has_data_of(self, record: ListsRecord) -> bool:
        """Whether those lists are from its data. The deployment's may lie in a new folder each day."""
        return record.declaration.data == self.declaration.data or (
            record.follows_deployment and self.follows_deployment
        )

    def read_recent(self, first_cutoff: date | None = None) -> Artifact:
        """The input, without the old events of a database or a lake that neither a refresh nor this cutoff needs."""
        live = self.base.lists.values() if self.base and self.follows_deployment else ()
        days = [record.models.trained if record.models else record.cutoff for record in live]
        return read_tables(
            self.project, since_for(self.project, min(*days, first_cutoff or date.max)) if days else None
        )

    def publishes_at(self, cutoff: date, log_end: date) -> bool:
        """A cutoff before that of the live lists is an experiment. A log that ends before it is a case for the gate."""
        live = [record.cutoff for record in self.base.lists.values()] if self.base and not self.base.is_demo else []
        return self.is_production and cutoff >= min([*live, log_end] if live else [cutoff])

    def as_experiment(self, settings: Settings | None = None, systems: Sequence[str] = ()) -> "RunPlan":
        project = replace(self.project, settings=settings or self.project.settings)
        own = {"settings": project.settings.given, "systems": list(systems or self.systems)}
        return replace(self, project=project, declaration=self.declaration.model_copy(update=own), is_production=False)


@dataclass(frozen=True)
class Invocation:
    """What a command names: a home, perhaps a config file, and settings of its own."""

    home: Home
    config: Path | None = None
    changes: SettingsDict = field(default_factory=dict)

    @classmethod
    def of(
        cls, home: Path = DEFAULT_HOME, config: Path | None = None, changes: SettingsDict | None = None
    ) -> "Invocation":
        """Opens the home, and brings it up to date if an earlier release made it."""
        upgrade(opened := Home(home))
        return cls(opened, config or (DEFAULT_CONFIG.absolute() if DEFAULT_CONFIG.exists() else None), changes or {})

    def changed(self, changes: SettingsDict) -> "Invocation":
        return replace(self, changes=merged(self.changes, changes))

    def project(self) -> Project:
        """The deployment's settings, with the config file's edits and then the command's own."""
        declared = self.declared(Production.of(self.home))
        return Project(self.home, Settings(self._with_changes(declared)))

    def blocked(self, production: Production, system: str) -> frozenset[str]:
        """The listings that must not be shown now. A block needs no run, and no other config file lifts one."""
        own = replace(self, config=self._file_of(production.live.declaration) if production.live else None)
        tables = [own.declared(production).settings, read_config(self.config) if self.config else {}, self.changes]
        return frozenset().union(*(blocked_ids(table, system) for table in tables))

    def declared(self, production: Production, undone_too: bool = False) -> Declaration:
        """The deployment's declaration, as the config file's edits since would change it."""
        live = production.live and production.live.declaration
        file = self.config or (live and self._file_of(live))
        config = read_config(file) if file else live.config if live else {}
        paths = [os.path.relpath(file.resolve(), self.home.folder), str(file.resolve())] if file else []
        if production.live and production.live.is_demo and {"data", "input"} & (config | self.changes).keys():
            live = None
        if not live:
            return Declaration(
                settings=with_blocks(config, {}), systems=[DEFAULT_SYSTEM], config=config, config_paths=paths
            )
        edits = edits_between(live.config, config)
        undone = (
            {}
            if undone_too
            else {key: edits.pop(key) for key, value in leaves(live.undone).items() if (key, value) in edits.items()}
        )
        settings = with_edits(live.settings, {key: value for key, value in edits.items() if not is_block_list(key)})
        return Declaration(
            settings=with_blocks(settings, config, lifted=live.config),
            systems=live.systems,
            config=with_edits(live.config, edits),
            undone=nested(undone),
            config_paths=paths or live.config_paths,
        )

    def plan(self, systems: Sequence[str] = (), publish: bool = False, name: str | None = None) -> RunPlan:
        """The plan of a run. It is an experiment if it changes the settings of real live lists without `publish`."""
        production = Production.of(self.home)
        base, declared = production.live, self.declared(production, undone_too=publish)
        settings = Settings(self._with_changes(declared))
        kept_fresh = settings.of(RefreshSettings).systems or declared.systems
        names = [known_name(system, settings.systems, "system") for system in dict.fromkeys(systems or kept_fresh)]
        own = declared.model_copy(update={"settings": settings.given, "systems": names})
        plan = RunPlan(Project(self.home, settings), own, base, True, name=name and _checked(name))
        if not base or base.is_demo:
            return replace(plan, declares=publish)
        if publish:  # A gate that one command relaxes is not relaxed for good.
            own.settings = with_sections_of(declared.settings, settings.given, _GATE)
            return replace(plan, declares=True)
        if not self._is_config_of(base.declaration):
            declared = replace(self, config=None).declared(production)
        lasting = Settings(declared.settings | ({"data": self.changes["data"]} if "data" in self.changes else {}))
        allowed = {*base.lists, *lasting.of(RefreshSettings).systems}
        if settings.data != lasting.data or not allowed.issuperset(names) or _differ(settings, lasting, names):
            return replace(plan, is_production=False)
        # An edit goes through the gate for every live system that it touches.
        names += [
            n for n in base.lists if n not in names and _differ(lasting, Settings(base.declaration.settings), [n])
        ]
        return replace(plan, declaration=declared.model_copy(update={"settings": lasting.given, "systems": names}))

    def plan_to_publish(self, experiment: str | None, systems: Sequence[str] = ()) -> RunPlan:
        """The plan that makes an experiment the deployment: the named one, or the latest, or else the config file."""
        production = Production.of(self.home)
        if not (record := self._experiment(production, experiment)):
            return self.plan(systems, publish=True)
        if not record.declaration.settings:
            raise AltcgError(f"The settings of {record.experiment} are not known. Run it again with --publish.")
        now, tried = self.declared(production), record.declaration
        settings = with_blocks(with_sections_of(now.settings, tried.settings, _OF_THE_SITE), now.settings)
        settings |= {"data": now.data} if record.follows_deployment and now.data else {}
        own = tried.model_copy(
            update={
                "settings": settings,
                "config": with_blocks(with_sections_of(now.config, tried.config, _OF_THE_SITE), now.config),
                "undone": now.undone,
            }
        )
        project = Project(self.home, Settings(self._with_changes(own)))
        own.settings = with_sections_of(now.settings, project.settings.given, _GATE)
        own.systems = [known_name(name, project.settings.systems, "system") for name in systems or tried.systems]
        return RunPlan(project, own, production.live, is_production=True, declares=True, name=record.experiment)

    def _experiment(self, production: Production, name: str | None) -> ListsRecord | None:
        records = records_of(self.home)
        if name:
            known_name(name, {record.experiment for record in records}, "experiment")
            return next(record for record in records if record.experiment == name)
        waiting = [r for r in experiments(production, records) if r.at > production.declared_at]
        return next(iter(waiting), None)

    def _with_changes(self, declared: Declaration) -> SettingsDict:
        return with_blocks(merged(declared.settings, self.changes), declared.config)

    def _file_of(self, declaration: Declaration) -> Path | None:
        files = [self.home.folder / path for path in declaration.config_paths]
        return next((file for file in files if file.is_file()), None)

    def _is_config_of(self, live: Declaration) -> bool:
        """Another file than the deployment's holds other settings, and not edits. The file may have moved, though."""
        if not self.config or read_config(self.config) == live.config:
            return True
        if file := self._file_of(live):
            return file.samefile(self.config)
        return self.config.name == Path([DEFAULT_CONFIG.name, *live.config_paths][-1]).name


def experiment_name(settings: Settings, systems: Sequence[str]) -> str:
    identities = {system: settings_identity(settings, system) for system in systems}
    return f"{min(systems)}-{digest([identities, settings.data])[:6]}"


def experiments(production: Production, records: Sequence[ListsRecord]) -> list[ListsRecord]:
    """The latest record of each experiment that is not live, the latest first."""
    live = {record.experiment for record in production.live.lists.values()} if production.live else set()
    latest = {record.experiment: record for record in reversed(records) if record.experiment not in live}
    return sorted((record for record in latest.values() if record.is_change), key=lambda record: -record.at)


def _differ(one: Settings, other: Settings, systems: Sequence[str]) -> bool:
    if gone := [name for name in systems if name not in one.systems]:
        raise AltcgError(f"{gone[0]} is live, but the settings no longer define it. Run `altcg retire {gone[0]}`.")
    return any(n not in other.systems or settings_identity(one, n) != settings_identity(other, n) for n in systems)


def _checked(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise AltcgError("An experiment's name has up to 64 letters, digits, `-` and `_`, and starts with no sign.")
    return name
