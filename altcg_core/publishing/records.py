"""The record of every list that was built: a small file for each experiment, cutoff and system."""

from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from altcg_core.config.settings import SettingsDict
from altcg_core.publishing.versions import InputVersion
from altcg_core.store.atomic import warn_once, write_json
from altcg_core.store.home import Home

DEFAULT_SYSTEM = "best"


class Declaration(BaseModel):
    """Which data, settings and systems a run uses. Publishing makes one the deployment's."""

    settings: SettingsDict
    """What the user chose, the data folder included."""
    systems: list[str]
    config: SettingsDict = {}
    """The config file, as far as `settings` follows it. What differs from this later is an edit."""
    undone: SettingsDict = {}
    """The file's edits that a rollback undid. They stay unapplied until they are edited again, or published."""
    config_paths: list[str] = []
    """Where that file lies: relative to the home, and as an absolute path."""
    is_hosted: bool = False
    """Whether another Dagster project declares it. An `altcg.toml` that a command happens upon is then not its file."""

    @property
    def data(self) -> str | None:
        return self.settings.get("data")

    @property
    def default_system(self) -> str:
        return DEFAULT_SYSTEM if DEFAULT_SYSTEM in self.systems else self.systems[0]


class Models(BaseModel):
    """A system's trained models, and what decides whether a later cutoff may use them."""

    artifacts: dict[str, str]
    """By kind."""
    trained: date
    folds_of: date | None = None
    """The cutoff whose history folds they learned from. Unset: `trained`."""
    identity: str
    learned_from: InputVersion


class Backtest(BaseModel):
    """How a cutoff's systems were compared."""

    findings: str
    conversion: str | None = None
    identity: str = ""
    """Of the settings and code. Empty where a backfill must not count it as done: with carried models, or a sample."""
    read: InputVersion | None = None


class ListsRecord(BaseModel):
    """One system's lists at one cutoff. Artifacts are given by name."""

    experiment: str
    declaration: Declaration
    follows_deployment: bool = False
    """Whether its data folder was the deployment's, so that publishing it later means the deployment's data then."""
    is_change: bool = False
    """Whether its settings, systems or data were not the deployment's."""
    system: str
    cutoff: date
    at: float
    lists: str
    input: str
    log_start: date | None = None
    log_end: date
    """The day after the last event of the input."""
    models: Models | None = None
    metrics: dict[str, str] = {}
    """By stage."""
    backtest: Backtest | None = None
    publication: str | None = None
    facts: dict[str, Any] = {}
    """What the gate compares later lists with. It outlasts whatever is pruned or damaged."""

    def file(self, home: Home) -> Path:
        return _folder(home) / self.experiment / str(self.cutoff) / f"{self.system}.json"

    def save(self, home: Home) -> None:
        write_json(self.file(home), self.model_dump(mode="json"))


def records_of(home: Home, experiment: str = "*", cutoff: date | str = "????-??-??") -> list[ListsRecord]:
    """The home's records, the latest first."""
    found = []
    for file in _folder(home).glob(f"{experiment}/{cutoff}/[!.]*.json"):
        try:
            found.append(ListsRecord.model_validate_json(file.read_bytes()))
        except (ValidationError, FileNotFoundError):
            warn_once(f"{file} is damaged, so it is passed over. The run that wrote it writes it again.")
    return sorted(found, key=lambda record: -record.at)


def _folder(home: Home) -> Path:
    return home.folder / "experiments"
