"""A home and the settings to use in it."""

from dataclasses import dataclass, replace
from pathlib import Path

from altcg_core.config.settings import Settings, SettingsDict
from altcg_core.data.reading import InputSettings
from altcg_core.data.snapshots import SnapshotHistory
from altcg_core.errors import AltcgError
from altcg_core.store.home import Home


@dataclass(frozen=True)
class Project:
    """What every stage is handed."""

    home: Home
    settings: Settings
    handed_tables: Path | None = None
    """Where tables from memory lie while one run lasts. It is no setting, since nothing can read them there later."""

    @property
    def snapshots(self) -> SnapshotHistory:
        return SnapshotHistory(self.home.folder / "snapshots")

    @property
    def has_data(self) -> bool:
        """Whether the settings say where the catalog is."""
        return self.settings.data is not None or self.settings.of(InputSettings).locates_catalog

    @property
    def data(self) -> Path:
        """The data folder."""
        if self.handed_tables:
            return self.handed_tables
        if self.settings.data is None:
            raise AltcgError(
                "No data folder is known. Name one, as in `altcg run DATA_DIR`, or set `data` in altcg.toml."
            )
        return Path(self.settings.data).resolve()

    def changed(self, changes: SettingsDict) -> "Project":
        return replace(self, settings=self.settings.changed(changes))

    def for_system(self, name: str) -> "Project":
        return replace(self, settings=self.settings.for_system(name))
