"""A fold's catalog and as-of view, loaded from their artifacts."""

from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

from altcg_core.data.catalog import Catalog
from altcg_core.data.events import Events
from altcg_core.data.impressions import Impressions
from altcg_core.data.own_tables import OwnTables
from altcg_core.data.view import AsOfView
from altcg_core.data.windows import Window
from altcg_core.runtime.memory import cache_last
from altcg_core.store.artifacts import Artifact, open_artifact

_OF_EVENTS = ("events", "impressions", "users", "sessions", "days_ago")


@cache_last
def load_catalog(folder: Path) -> Catalog:
    return Catalog.load(folder)


def catalog_of(artifact: Artifact) -> Catalog:
    """The catalog that a graph or a truth was built on."""
    return load_catalog(artifact.input("catalog").path)


@cache_last
def load_view(graph_folder: Path) -> AsOfView:
    """The as-of view of a stored graph. Artifacts never change, so the steps of a fold share one."""
    stored = open_artifact(graph_folder)
    history = stored.input("events")
    start, cutoff = (datetime.fromisoformat(history.settings[name]) for name in ("start", "cutoff"))
    listings = load_catalog(stored.input("catalog").path)
    until = date.fromisoformat(history.result.summary.get("tables_until", str(cutoff.date())))
    own_tables = OwnTables(history.path, history.folder.with_name(history.inputs["input"]), until)
    log, shown = Events.load(history.path), Impressions.load(history.path)
    reviews = history.result.summary.get("events_are_reviews", False)
    return _StoredView(Window(start, cutoff, cutoff), listings, log, shown, graph_folder, own_tables, reviews)


@dataclass(frozen=True, eq=False)
class _StoredView(AsOfView):
    """A view that is pickled without its events, which a Dask worker seldom needs. It then reads them for itself."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _OF_EVENTS}

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_EVENTS or not self.stored_graph:
            raise AttributeError(name)
        return getattr(load_view(self.stored_graph), name)
