"""The home: the one folder that holds all that altcg writes for a marketplace."""

from pathlib import Path

from altcg_core.store.artifacts import Store

DEFAULT_HOME = Path(".altcg")


class Home:
    """A home's store of artifacts, and its caches."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.store = Store(self.folder / "artifacts")
        self.cache = self.folder / "cache"
