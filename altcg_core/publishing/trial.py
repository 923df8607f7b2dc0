"""New lists against the live ones, on the same listings and the same sessions.

Nothing has happened yet after a refresh's cutoff. So both are judged on the last days that the live lists were built
from, which both have seen. That flatters them alike, and a faulty new export cannot spoil the yardstick.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from altcg_core.config.project import Project
from altcg_core.data.catalog import Catalog
from altcg_core.data.events import Events, microseconds
from altcg_core.data.truth import Truth
from altcg_core.evaluation.intervals import compare
from altcg_core.evaluation.metrics import per_listing
from altcg_core.lists.sparse import run_numbers
from altcg_core.stages.views import load_catalog
from altcg_core.store.artifacts import Artifact, BuildResult
from altcg_core.store.lists import StoredLists

TRIAL_DAYS, K = 14, 10
_SHARDS = 12


def trial(project: Project, lists: Artifact, live: Artifact) -> Artifact:
    """The summary holds `judged`, and where that is not 0, `live`, `new` and the upper bound `difference_high`."""

    def write(_folder: Path) -> BuildResult:
        found = compare(_recalls(lists, live), "live")
        if found.empty:
            return BuildResult({"judged": 0})
        old, new = found.to_dict("records")
        return BuildResult(
            {"live": old["value"], "new": new["value"]} | {n: new[n] for n in ("judged", "difference_high")}
        )

    return project.home.store.build("trial", {}, {"lists": lists, "live": live}, write)


def _recalls(lists: Artifact, live: Artifact) -> pd.DataFrame:
    """For the listings of a few evenly spread shards that both have lists for. Rows are the live catalog's."""
    new_graph, old_graph = lists.input("graph"), live.input("graph")
    catalog, new_catalog = Catalog.load(old_graph.input("catalog").path), load_catalog(new_graph.input("catalog").path)
    old, new = StoredLists(live.path), StoredLists(lists.path)
    new_rows = new_catalog.rows_of(catalog.ids)
    old_rows = np.full(len(new_catalog), -1, np.int32)
    old_rows[new_rows[new_rows >= 0]] = np.flatnonzero(new_rows >= 0)

    shards = old.shards
    sample = np.concatenate(shards[:: -(-len(shards) // _SHARDS)])
    sample = sample[np.isin(new_rows[sample], new.references)]
    if not len(sample):
        return pd.DataFrame()
    truth = Truth(catalog, _shared_events(old_graph.input("events"), new_graph.input("events"))).of(sample)
    truth = truth.where(new_rows[truth.rows] >= 0)

    order = np.argsort(new_rows[sample])
    fresh = new.read(new_rows[sample][order]).head(K).take(np.argsort(order))
    # A listing that the live catalog lacks keeps its place, as the reference itself, which no truth holds.
    rows = np.where(old_rows[fresh.rows] >= 0, old_rows[fresh.rows], fresh.each(sample))
    both = {"live": old.read(sample).head(K), "new": replace(fresh, references=sample, rows=rows)}
    return pd.DataFrame({n: per_listing(own, truth, catalog)[f"co_session/recall@{K}"] for n, own in both.items()})


def _shared_events(old: Artifact, new: Artifact) -> Events:
    last_days = datetime.fromisoformat(old.settings["cutoff"]) - timedelta(days=TRIAL_DAYS)
    start = max(last_days, datetime.fromisoformat(new.settings["start"]))
    events = Events.load(old.path)
    events = events.take(np.flatnonzero(events.times >= microseconds(start)))
    return replace(events, users=run_numbers(events.users), sessions=run_numbers(events.sessions))
