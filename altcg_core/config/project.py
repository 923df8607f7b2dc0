"""A home and the settings to use in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from altcg_core.config.operations import RefreshSettings
from altcg_core.config.settings import Settings, SettingsDict, merged, read_assignments, read_config
from altcg_core.data.snapshots import SnapshotHistory
from altcg_core.errors import AltcgError
from altcg_core.sections import known_name
from altcg_core.store.home import DEFAULT_SYSTEM, Home

DEFAULT_HOME, DEFAULT_CONFIG = Path(".altcg"), Path("altcg.toml")


@dataclass(frozen=True)
class Project:
    home: Home
    settings: Settings
    config: SettingsDict = field(default_factory=dict)
    """What the config file held."""
    lasting: SettingsDict | None = None
    """The settings to remember, where those in force hold for this command alone."""

    @classmethod
    def open(
        cls, home: Path, config: Path | None = None, assignments: tuple[str, ...] = (), data: Path | None = None
    ) -> "Project":
        """With no data folder named, the last run's settings hold, unless the config file has changed since."""
        opened = Home(home)
        last_run = {} if data else opened.last_run()
        config = config or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None)
        given = from_file = read_config(config) if config else last_run.get("config", {})
        if last_run:
            remembered = last_run["settings"]
            given = remembered if from_file == last_run["config"] else {"data": remembered["data"]} | from_file
        given = merged(given, read_assignments(assignments))
        return cls(opened, Settings(given | ({"data": str(data.resolve())} if data else {})), from_file)

    def remember(self, systems: Sequence[str], first_cutoff: date, publishes: bool = True) -> None:
        """The refresh goes by what is remembered, so a backtest leaves the data and settings of live lists alone."""
        settings, last = (self.lasting or self.settings.given) | {"data": str(self.data)}, self.home.last_run()
        run = {"settings": settings, "config": self.config, "systems": list(systems)}
        if last and not publishes and any(not live.simulated for live in self.home.live_systems()):
            run = last | {"systems": list(dict.fromkeys([*last["systems"], *systems]))}
        self.home.remember(run | {"first_cutoff": min(str(first_cutoff), last.get("first_cutoff", str(first_cutoff)))})

    @property
    def snapshots(self) -> SnapshotHistory:
        return SnapshotHistory(self.home.folder / "snapshots")

    @property
    def data(self) -> Path:
        if self.settings.data is None:
            raise AltcgError(
                "No data folder is known. Name one, as in `altcg run DATA_DIR`, or set `data` in altcg.toml."
            )
        return Path(self.settings.data).resolve()

    def kept_fresh(self) -> list[str]:
        """The systems that a refresh builds."""
        live = [built.system for built in self.home.live_systems() if built.system in self.settings.systems]
        in_order = [name for name in (*self.home.last_run().get("systems", ()), *live) if name in live]
        named = self.settings.of(RefreshSettings).systems or in_order or [DEFAULT_SYSTEM]
        return [known_name(name, self.settings.systems, "system") for name in dict.fromkeys(named)]

    def changed(self, changes: SettingsDict) -> "Project":
        return replace(self, settings=self.settings.changed(changes))

    def for_now(self, settings: Settings) -> "Project":
        return replace(self, settings=settings, lasting=self.settings.given)

    def for_system(self, name: str) -> "Project":
        return replace(self, settings=self.settings.for_system(name))
