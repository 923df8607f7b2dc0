"""A fold's catalog and as-of view, loaded from their artifacts."""

import threading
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

_LOGS = {"events": Events.load, "impressions": Impressions.load}
_OF_LOGS, _READING = (*_LOGS, "days_ago"), threading.Lock()
_UNREAD: Any = None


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
    reviews = history.result.summary.get("events_are_reviews", False)
    view = _StoredView(Window(start, cutoff, cutoff), listings, _UNREAD, _UNREAD, graph_folder, own_tables, reviews)
    view.release_logs()
    return view


@dataclass(frozen=True, eq=False)
class _StoredView(AsOfView):
    """A view that reads its events and impressions when they are asked for. A Dask worker seldom needs them."""

    def release_logs(self) -> None:
        with _READING:
            for name in _OF_LOGS:
                vars(self).pop(name, None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in (*_OF_LOGS, "users", "sessions")}

    def __getattr__(self, name: str) -> Any:
        if name not in _LOGS or not self.stored_graph:
            raise AttributeError(name)
        with _READING:
            if name not in vars(self):
                vars(self)[name] = _LOGS[name](open_artifact(self.stored_graph).input("events").path)
            return vars(self)[name]
