"""A marketplace's site: its daily export, its config file and its home."""

from dataclasses import replace

import pandas as pd
from fastapi.testclient import TestClient

from altcg_core.config.settings import read_assignments
from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.runs import CutoffRun
from altcg_core.serving.app import create_app
from altcg_core.serving.queries import Query
from altcg_core.serving.service import Service
from altcg_core.stages.input import read_tables, timeline
from tests.builders import altcg
from tests.serving_world import copy_of

LIVE, NEXT = "2025-09-25", "2025-09-26"
CONFIG = """
systems.ranked = { sources = ["ibknn", "nearest"], ranker = "ensemble", k = 50, pool = 50, depth = 50 }
rankers.ensemble = { trees = 5, folds = 1 }
"""


class Site:
    """`data` holds the marketplace's events before a day, and its last catalog without a date."""

    def __init__(self, marketplace, folder):
        self.marketplace, self.folder = marketplace, folder
        self.data, self.home, self.config = folder / "data", folder / "home", folder / "altcg.toml"
        self.events = pd.read_parquet(next(marketplace.glob("events*")))
        self.snapshots = pd.read_parquet(next(marketplace.glob("listings*")))
        last = self.snapshots[self.snapshots.snapshot_date == self.snapshots.snapshot_date.max()]
        self.listings = last.drop(columns=["snapshot_date", "listed_at", "active"])
        self.data.mkdir(parents=True, exist_ok=True)
        if not self.config.exists():
            self.edit()

    def copy(self, folder):
        """A site of its own, whose deployment names its own data folder."""
        return Site(self.marketplace, copy_of(self.home, folder).parent)

    def write(self, until, events=None, listings=None, folder=None):
        events, folder = self.events if events is None else events, folder or self.data
        folder.mkdir(exist_ok=True)
        events[events.timestamp.astype(str) < until].to_parquet(folder / "events.parquet", index=False)
        (self.listings if listings is None else listings).to_parquet(folder / "listings.parquet", index=False)
        return self

    def edit(self, *lines):
        self.config.write_text("\n".join([CONFIG, *lines]))
        return self

    def on(self, day):
        """Which of the events fall on this day."""
        return self.events.timestamp.astype(str).str.startswith(day)

    def altcg(self, *arguments, ok=True):
        return altcg(*arguments, "--config", self.config, home=self.home, ok=ok)

    def invocation(self, *assignments):
        return Invocation.of(self.home, self.config, read_assignments(assignments))

    def project(self, *assignments):
        return self.invocation(f"data='{self.data}'", *assignments).project()

    def run(self, *assignments, systems=(), cutoff=None, force=False, **options):
        """A run's work without Dagster, for tests that only ask it something."""
        plan = self.invocation(f"data='{self.data}'", *assignments).plan(systems, publish=bool(assignments))
        tables = read_tables(plan.project)
        cutoff, self.notices = cutoff or timeline(plan.project, tables).end.date(), []
        return CutoffRun(replace(plan, force=force), tables, cutoff, self.notices.append, False, **options)

    def history(self):
        return DeploymentHistory.of(self.invocation().home)

    def live(self, system="ibknn"):
        return live.lists.get(system) if (live := self.history().live) else None

    def settings(self):
        return self.history().live.declaration.settings

    def artifacts(self):
        return {folder.name for folder in self.invocation().home.store.folders()}

    def exported(self, *arguments):
        self.altcg("export", self.folder / "lists.parquet", *arguments)
        return pd.read_parquet(self.folder / "lists.parquet")

    def serve(self):
        return Served(Service(self.invocation()))


class Served:
    """A running service, which has looked for changes before each question."""

    def __init__(self, service):
        self.service, self.client = service, TestClient(create_app(service), base_url="http://127.0.0.1")

    def health(self):
        self.service.watcher.refresh()
        return self.client.get("/health").json()["status"]

    def lists(self, k=10):
        """The unfiltered top k of every listing, in the columns of an export."""
        self.service.watcher.refresh()
        live, query = self.service.watcher.of(None), Query(k=k)
        rows = [
            (name, own["listing_id"], rank)
            for name in live.publication.catalog.ids.to_pylist()
            for rank, own in enumerate(self.service.finish(live, live.choose(name, query), query)["alternatives"], 1)
        ]
        return pd.DataFrame(rows, columns=["reference_id", "candidate_id", "rank"])


def pairs(lists):
    return list(lists[["reference_id", "candidate_id", "rank"]].itertuples(index=False, name=None))
