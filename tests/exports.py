"""A marketplace's export, as it changes from day to day."""

import pandas as pd

from altcg_core.config.project import Project

CONFIG = """
[systems.ranked]
sources = ["ibknn", "nearest"]
ranker = "ensemble"
k = 50

[rankers]
ensemble = { trees = 5, folds = 1 }
"""


class Export:
    """The folder `data`, which holds the marketplace's events before a day, with a home beside it."""

    def __init__(self, marketplace, folder):
        self.data, self.home, self.config = folder / "data", folder / "home", folder / "altcg.toml"
        self.events = pd.read_parquet(next(marketplace.glob("events*")))
        self.listings = pd.read_parquet(next(marketplace.glob("listings*")))
        self.data.mkdir(exist_ok=True)
        self.config.write_text(CONFIG)

    def write(self, until, events=None, listings=None):
        events = self.events if events is None else events
        events[events.timestamp.astype(str) < until].to_parquet(self.data / "events.parquet", index=False)
        (self.listings if listings is None else listings).to_parquet(self.data / "listings.parquet", index=False)
        return self

    def on(self, day):
        """Which of the events fall on this day."""
        return self.events.timestamp.astype(str).str.startswith(day)

    def project(self, *assignments):
        return Project.open(self.home, self.config, assignments, self.data)

    def live(self, system="ibknn"):
        return self.project().home.live(system)

    def artifacts(self):
        return {folder.name for folder in self.project().home.store.folders()}
