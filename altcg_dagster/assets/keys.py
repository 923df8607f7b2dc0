"""The keys of the assets, and the namespace that sets them apart inside another Dagster project."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import dagster as dg

TABLES, INPUT_SUMMARY = (dg.AssetKey(["input", name]) for name in ("tables", "summary"))
CATALOG, EVENTS, GRAPH = (dg.AssetKey(["as_of", name]) for name in ("catalog", "events", "interaction_graph"))
TRUTH, FINDINGS, REPORT = (dg.AssetKey(["study", name]) for name in ("truth", "findings", "report"))
LIVE_LISTS = dg.AssetKey(["publishing", "live_lists"])

_TAG = "altcg"


@dataclass(frozen=True)
class Namespace:
    """Where one marketplace's definitions stand in a Dagster project. In altcg's own project it is empty.

    The code names assets without the prefix, which is added only where Dagster is told of them.
    """

    prefix: tuple[str, ...] = ()
    upstream: tuple[dg.AssetDep, ...] = ()
    """The project's assets that make the input."""

    def key(self, key: dg.AssetKey) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, *key.path])

    def name(self, name: str) -> str:
        """The name of a job, schedule, sensor or resource."""
        return "_".join([*self.prefix, name])

    def group(self, name: str) -> str:
        return "/".join([*self.prefix, name])

    @property
    def tags(self) -> dict[str, str]:
        """What marks its assets and runs. The prefix cannot, since the project's own assets may share it."""
        return {_TAG: "_".join(self.prefix)} if self.prefix else {}

    def select(self, *keys: dg.AssetKey) -> dg.AssetSelection:
        return dg.AssetSelection.assets(*map(self.key, keys))

    def own_part(self, selection: dg.AssetSelection) -> dg.AssetSelection:
        """The selection, without the assets of the project and of other marketplaces."""
        return selection & dg.AssetSelection.tag(_TAG, self.tags[_TAG]) if self.prefix else selection

    def without_prefix(self, keys: Iterable[dg.AssetKey]) -> set[dg.AssetKey]:
        """Those of the keys that have the prefix, as the code names them."""
        prefix, length = list(self.prefix), len(self.prefix)
        return {dg.AssetKey(key.path[length:]) for key in keys if key.has_prefix(prefix) and key.path[length:]}


STANDALONE = Namespace()


def system_key(system: str, name: str) -> dg.AssetKey:
    return dg.AssetKey(["systems", system.replace("-", "_"), name])


def sink_key(name: str) -> dg.AssetKey:
    return dg.AssetKey(["sinks", name.replace("-", "_")])


def system_of(key: dg.AssetKey, systems: Sequence[str]) -> str | None:
    """The system that an asset belongs to, if it is not shared."""
    return next((system for system in systems if key == system_key(system, key.path[-1])), None)


def is_of_backtest(key: dg.AssetKey) -> bool:
    """Whether the asset needs the days after its cutoff."""
    is_of_system = len(key.path) == 3 and key.path[0] == "systems"
    return key in (TRUTH, FINDINGS, REPORT) or (is_of_system and key.path[-1] in ("evaluation", "mlflow_run"))
