"""The deployment: the one record of what is in production, and of what was before."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from altcg_core.config.edits import edits_between, is_block_list, leaves, nested, with_blocks, with_sections_of
from altcg_core.config.settings import SettingsDict
from altcg_core.errors import AltcgError
from altcg_core.publishing.records import Declaration, ListsRecord
from altcg_core.sections import known_name
from altcg_core.store.atomic import write_json
from altcg_core.store.home import Home
from altcg_core.store.locks import locked

FILE = "deployment.json"
_MOST_PREVIOUS, _MOST_WITHDRAWN = 3, 30
_FOLLOWERS = ("sinks", "tracking")
"""A rollback leaves these settings as they are, since what they name must learn of it."""


class Deployment(BaseModel):
    """Data, settings and systems, with the lists that were published from them."""

    declaration: Declaration
    lists: dict[str, ListsRecord]
    """By system."""
    is_demo: bool = False
    at: float = Field(default_factory=time.time)

    @property
    def publications(self) -> dict[str, str]:
        return {system: str(record.publication) for system, record in self.lists.items()}

    def with_lists(self, lists: dict[str, ListsRecord]) -> "Deployment":
        declaration = self.declaration.model_copy(update={"systems": list(lists)})
        return Deployment(declaration=declaration, lists=lists, is_demo=self.is_demo)


class DeploymentHistory(BaseModel):
    """The live deployment and its history. They share a file, so that each change is a single rename."""

    live: Deployment | None = None
    previous: list[Deployment] = []
    """The latest first."""
    withdrawn: list[ListsRecord] = []
    """Lists that were rolled back."""
    declared_at: float = 0
    """When the settings or systems last changed. An experiment from before then is published only by name."""

    @classmethod
    def of(cls, home: Home) -> "DeploymentHistory":
        try:
            return cls.model_validate_json((home.folder / FILE).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise AltcgError(
                f"{home.folder / FILE} is damaged, so there is no telling what is live. Restore it from a backup, or "
                "delete it and publish again with `altcg run DATA_DIR`."
            ) from None

    @classmethod
    @contextmanager
    def changing(cls, home: Home) -> Iterator["DeploymentHistory"]:
        """The only way to change what is live. One process at a time, and nothing is saved if the block fails."""
        with home.store.in_use(), locked(home.folder / "publish.lock"):
            yield (history := cls.of(home))
            write_json(home.folder / FILE, history.model_dump(mode="json"))

    def require_live(self, home: Home) -> Deployment:
        if not self.live:
            raise AltcgError(f"{home.folder} has no published lists. Publish some with `altcg run DATA_DIR`.")
        return self.live

    def deploy(self, new: Deployment) -> None:
        """Makes a deployment live. What a demo left behind is not kept for a rollback."""
        if self.live and self.live.publications != new.publications:
            self.previous = [self.live, *self.previous][:_MOST_PREVIOUS]
        self.previous = [old for old in self.previous if new.is_demo or not old.is_demo]
        self.withdrawn = [gone for gone in self.withdrawn if gone.publication not in new.publications.values()]
        if not self.live or _without_data(self.live.declaration) != _without_data(new.declaration):
            self.declared_at = time.time()
        self.live = new

    def retire(self, home: Home, system: str) -> None:
        """Takes a system out of the deployment. A rollback brings it back."""
        live = self.require_live(home)
        if list(live.lists) == [known_name(system, live.lists, "published system")]:
            raise AltcgError(f"{system} is the only published system. Publish another in its place.")
        if system in live.declaration.settings.get("refresh", {}).get("systems", ()):
            raise AltcgError(f"`refresh.systems` names {system}. Take it out of that list, and refresh, first.")
        self.deploy(live.with_lists({name: record for name, record in live.lists.items() if name != system}))

    def roll_back(self, home: Home, systems: Sequence[str] = ()) -> Deployment:
        """Restores the latest earlier deployment that is whole, or just some systems' lists. Blocks stay."""
        live = self.require_live(home)
        chosen = {known_name(name, live.lists, "published system") for name in systems}
        unusable = {gone.publication for gone in self.withdrawn} - set(live.publications.values())
        for age, old in enumerate(self.previous):
            changed = {n for n in live.lists | old.lists if live.publications.get(n) != old.publications.get(n)}
            names = changed & chosen if chosen else changed
            wanted = [old.publications[name] for name in names if name in old.lists]
            if not names or unusable.intersection(wanted) or not all(map(home.store.find, wanted)):
                continue
            if names == changed:
                self.previous = self.previous[age + 1 :]
                return self._restore(live, old)
            if names <= old.lists.keys() and all(_same_settings(old.lists[n], live.lists[n]) for n in names):
                return self._restore(live, live.with_lists(live.lists | {name: old.lists[name] for name in names}))
            raise AltcgError("The deployment's settings changed with these lists, so roll back without --system.")
        raise AltcgError("No earlier publication is in the store. The live lists stay.")

    def _restore(self, live: Deployment, old: Deployment) -> Deployment:
        now, then = live.declaration, old.declaration
        settings, config = (
            with_sections_of(ours, with_blocks(theirs, ours), _FOLLOWERS)
            for ours, theirs in ((now.settings, then.settings), (now.config, then.config))
        )
        undone = {key: value for key, value in edits_between(config, now.config).items() if not is_block_list(key)}
        kept = {"settings": settings, "config": config, "undone": nested(leaves(now.undone) | undone)}
        declaration = then.model_copy(update=kept | {"config_paths": then.config_paths or now.config_paths})
        gone = [record for record in live.lists.values() if record.publication not in old.publications.values()]
        self.withdrawn = [*gone, *self.withdrawn][:_MOST_WITHDRAWN]
        self.declared_at = time.time()
        self.live = old.model_copy(update={"declaration": declaration})
        return self.live


def demo_folder(home: Home) -> Path:
    """Where the demo's simulated data lies. Lists from there give way to any others."""
    return home.folder / "simulated"


def reads_demo_data(declaration: Declaration, home: Home) -> bool:
    return Path(declaration.data or "").is_relative_to(demo_folder(home))


def _without_data(declaration: Declaration) -> tuple[SettingsDict, list[str]]:
    return declaration.settings | {"data": None}, declaration.systems


def _same_settings(one: ListsRecord, other: ListsRecord) -> bool:
    return bool(one.facts["settings"] == other.facts["settings"])
