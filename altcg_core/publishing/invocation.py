"""From what a command names, the config file and the deployment, to the settings in force and a run's plan."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from altcg_core.config.edits import (
    Edits,
    blocked_ids,
    edits_between,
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
from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.publishing.plans import RunPlan, experiments, lists_differ
from altcg_core.publishing.records import DEFAULT_SYSTEM, Declaration, ListsRecord, records_of
from altcg_core.publishing.upgrade import upgrade
from altcg_core.sections import known_name
from altcg_core.store.home import DEFAULT_HOME, Home

DEFAULT_CONFIG = Path("altcg.toml")
_OPERATIONAL = ("threads", "device", "cluster", "home", "publishing", "tracking")
"""Publishing takes these from the deployment, so that a gate which one command relaxes is not relaxed for good."""


@dataclass(frozen=True)
class Invocation:
    """What a command names: a home, perhaps a config file, and settings of its own.

    The deployment's own config file holds edits of its settings. Any other file holds overrides, like `--set`.
    """

    home: Home
    config: Path | None = None
    overrides: SettingsDict = field(default_factory=dict)
    is_hosted: bool = False
    """Whether another Dagster project holds the marketplace. The folder's `altcg.toml` then means nothing."""
    own_config: Path | SettingsDict | None = None
    """What that project declares in place of the deployment's config file: a file, or its settings."""

    @classmethod
    def of(
        cls, home: Path = DEFAULT_HOME, config: Path | None = None, overrides: SettingsDict | None = None
    ) -> "Invocation":
        """Opens the home, and brings it up to date if an earlier release made it."""
        upgrade(opened := Home(home))
        return cls(opened, config, overrides or {})

    @classmethod
    def hosted(cls, home: Path, config: Path | SettingsDict | None, overrides: SettingsDict) -> "Invocation":
        """What another Dagster project names. A change to its config is an edit, however the config is given."""
        return replace(cls.of(home, overrides=overrides), is_hosted=True, own_config=config)

    def changed(self, overrides: SettingsDict) -> "Invocation":
        return replace(self, overrides=merged(self.overrides, overrides))

    def project(self, undone_too: bool = False) -> Project:
        """The deployment's settings, with the config file's edits and then the command's own."""
        return Project(self.home, Settings(self._in_force(self.declared(DeploymentHistory.of(self.home), undone_too))))

    def blocked(self, history: DeploymentHistory, system: str) -> frozenset[str]:
        """The listings that must not be shown now. A block needs no run, and no override lifts one."""
        declared = self.declared(history)
        return blocked_ids(declared.settings, system) | blocked_ids(self._in_force(declared), system)

    def declared(self, history: DeploymentHistory, undone_too: bool = False) -> Declaration:
        """The deployment's declaration, as the edits of its config file since would change it."""
        live = history.live.declaration if history.live else None
        if history.live and history.live.is_demo:
            file = self._config_of(None)
            live = None if {"data", "input"} & {*self.overrides, *(read_config(file) if file else ())} else live
        file, in_code = self._config_of(live), self.own_config if isinstance(self.own_config, dict) else None
        config = read_config(file) if file else in_code if in_code is not None else live.config if live else {}
        paths = [os.path.relpath(file.resolve(), self.home.folder), str(file.resolve())] if file else []
        if not live:
            first = {"settings": with_blocks(config, {}), "systems": [DEFAULT_SYSTEM], "config": config}
            return Declaration(**first, config_paths=paths, is_hosted=self.is_hosted)
        edits = edits_between(live.config, config)
        undone = {} if undone_too else dict(edit for edit in leaves(live.undone).items() if edit in edits.items())
        edits = {key: value for key, value in edits.items() if key not in undone}
        return Declaration(
            settings=with_blocks(_edited(live.settings, edits), config, lifted=live.config),
            systems=live.systems,
            config=with_edits(live.config, edits),
            undone=nested(undone),
            config_paths=paths or (live.config_paths if in_code is None else []),
            is_hosted=self.is_hosted or live.is_hosted,
        )

    def plan(self, systems: Sequence[str] = (), publish: bool = False, name: str | None = None) -> RunPlan:
        """The plan of a run. It is an experiment if it overrides the settings of real live lists without `publish`."""
        history = DeploymentHistory.of(self.home)
        base, declared = history.live, self.declared(history, undone_too=publish)
        in_force = Settings(self._in_force(declared))
        kept_fresh = in_force.of(RefreshSettings).systems or declared.systems
        names = [known_name(system, in_force.systems, "system") for system in dict.fromkeys(systems or kept_fresh)]

        def storing(settings: SettingsDict, may_publish: bool = True) -> RunPlan:
            declaration = declared.model_copy(update={"settings": settings, "systems": names})
            return RunPlan(
                Project(self.home, in_force), declaration, base, may_publish, publish, name and _checked(name)
            )

        if not base or base.is_demo:
            return storing(in_force.given)
        if publish:
            return storing(with_sections_of(declared.settings, in_force.given, _OPERATIONAL))
        deployed = Settings(declared.settings | {key: value for key, value in self.overrides.items() if key == "data"})
        allowed = {*base.lists, *deployed.of(RefreshSettings).systems}
        if in_force.data != deployed.data or not allowed.issuperset(names) or lists_differ(in_force, deployed, names):
            return storing(in_force.given, may_publish=False)
        # An edit goes through the gate for every live system that it touches.
        unedited = Settings(base.declaration.settings)
        names += [system for system in base.lists if system not in names and lists_differ(deployed, unedited, [system])]
        return storing(deployed.given)

    def plan_to_publish(self, experiment: str | None, systems: Sequence[str] = ()) -> RunPlan:
        """The plan that makes an experiment the deployment: the named one, the latest, or else the file's edits."""
        history = DeploymentHistory.of(self.home)
        if not (record := self._experiment(history, experiment)):
            return self.plan(systems, publish=True)
        if not record.declaration.settings:
            raise AltcgError(f"The settings of {record.experiment} are not known. Run it again with --publish.")
        now, tried, kept = self.declared(history), record.declaration, (*_OPERATIONAL, "sinks")
        settings, config = (
            with_blocks(with_sections_of(ours, theirs, kept), ours)
            for ours, theirs in ((now.settings, tried.settings), (now.config, tried.config))
        )
        settings |= {"data": now.data} if record.follows_deployment and now.data else {}
        own = now.model_copy(update={"settings": settings, "config": config})
        project = Project(self.home, Settings(with_blocks(merged(settings, self.overrides), settings)))
        own.settings = with_sections_of(now.settings, project.settings.given, _OPERATIONAL)
        own.systems = [known_name(name, project.settings.systems, "system") for name in systems or tried.systems]
        return RunPlan(project, own, history.live, may_publish=True, replaces_deployment=True, name=record.experiment)

    def _experiment(self, history: DeploymentHistory, name: str | None) -> ListsRecord | None:
        records = records_of(self.home)
        if name:
            known_name(name, {record.experiment for record in records}, "experiment")
            return next(record for record in records if record.experiment == name)
        return next((record for record in experiments(history, records) if record.at > history.declared_at), None)

    def _in_force(self, declared: Declaration) -> SettingsDict:
        settings = declared.settings
        if self.config and str(self.config.resolve()) not in declared.config_paths:
            other = read_config(self.config)
            settings = with_blocks(_edited(settings, edits_between(declared.config, other)), other)
        return with_blocks(merged(settings, self.overrides), declared.config)

    def _config_of(self, live: Declaration | None) -> Path | None:
        """The deployment's config file. If it has moved, or there was none, the one at hand takes its place."""
        if self.own_config is not None:
            return self.own_config if isinstance(self.own_config, Path) else None
        at_hand = self.config or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() and not self.is_hosted else None)
        if not live:
            return at_hand
        if known := [file for path in live.config_paths if (file := self.home.folder / path).is_file()]:
            return known[0]
        is_usual = at_hand and not live.is_hosted and (live.config_paths or at_hand.name == DEFAULT_CONFIG.name)
        return at_hand if at_hand and (is_usual or read_config(at_hand) == live.config) else None


def _edited(settings: SettingsDict, edits: Edits) -> SettingsDict:
    """Block lists are left alone, since they change id by id."""
    return with_edits(settings, {key: value for key, value in edits.items() if not is_block_list(key)})


def _checked(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise AltcgError("An experiment's name has up to 64 letters, digits, `-` and `_`, and starts with no sign.")
    return name
