"""The public sets that have a split, in the folder that `ALTCG_TEST_DATA` names. docs/results.md gives its layout."""

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from datetime import date
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from platformdirs import user_cache_path

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.stages.cutoff import CutoffStages
from altcg_core.stages.input import read_tables
from altcg_core.store.home import Home
from altcg_dagster.cli import main
from benchmarks.scorer import Scorer
from benchmarks.simple_methods import Method, SimpleMethods, filled_up

COLUMNS = ["R@10", "R@100", "R@300", "tail R@100"]
DEPTH = 300
_IDS = ["reference_id", "candidate_id"]
SMALL = 10_000
"""Up to this many listings, a set suits peers that score every pair, and encoding its text on a CPU."""
HOMES = user_cache_path("altcg") / "benchmarks" / "text-homes"


def public_folder() -> Path:
    if "ALTCG_TEST_DATA" not in os.environ:
        raise SystemExit("Set ALTCG_TEST_DATA to the folder of public data sets.")
    return Path(os.environ["ALTCG_TEST_DATA"]).resolve()


def splits(validation: int, large_too: bool = False) -> list[Path]:
    """The file that holds each set's cutoff and windows."""
    found = sorted(public_folder().glob("*/validation.json" if validation else "*/split.json"))
    return [s for s in found if large_too or len(pd.read_csv(s.with_name("listings.csv.gz"), usecols=[0])) <= SMALL]


def kept_stages(split: Path, **settings: object) -> CutoffStages:
    """The stages of a split's cutoff, in a home that is kept between runs, so that text is encoded only once."""
    windows = json.loads(split.read_text())
    cutoff, home = date.fromisoformat(windows.pop("cutoff")), Home(HOMES / split.parent.name)
    project = Project(home, Settings({"data": str(split.parent), "windows": windows, **settings}))
    return CutoffStages(project, read_tables(project), cutoff)


def public_sets(validation: int, large_too: bool = False) -> Iterator["PublicSet"]:
    return map(PublicSet, splits(validation, large_too))


class PublicSet:
    """One split of one set, read with pandas. An event's `row` is its listing's, and `day` counts from the cutoff."""

    def __init__(self, split: Path) -> None:
        self.name, self._split, windows = split.parent.name, split, json.loads(split.read_text())
        self.listings = pd.read_csv(
            split.with_name("listings.csv.gz"), dtype={"listing_id": str}, index_col="listing_id"
        )
        log = pd.read_csv(split.with_name("events.csv.gz"), dtype=str).drop_duplicates()
        since = pd.to_datetime(log.timestamp, utc=True).dt.tz_localize(None) - pd.Timestamp(windows["cutoff"])
        log = log.assign(
            row=self.listings.index.get_indexer(log.listing_id),
            day=since.dt.total_seconds() / 86_400,
            session_id=log.groupby(["user_id", "session_id"]).ngroup(),
        ).query("row >= 0")
        self.train = log[log.day.between(-windows["train_days"], 0, "left")]
        self.test = log[log.day.between(0, windows["test_days"], "left")]
        self.simple = SimpleMethods(self.listings, self.train)

    def run(self, home: Path, systems: Sequence[str], *options: str) -> None:
        """Run these systems at the split's cutoff, through the command line."""
        window = [f"--{name.replace('_', '-')}={value}" for name, value in json.loads(self._split.read_text()).items()]
        altcg(home, "run", self._split.parent, *window, *(f"--system={name}" for name in systems), *options)

    def exported(self, home: Path, systems: Sequence[str], *options: str) -> dict[Path, str]:
        """Run and export these systems through the command line."""
        self.run(home, systems, *options)
        files = {home / f"{name}.parquet": name for name in systems}
        for file, name in files.items():
            altcg(home, "export", file, "--system", name, "--k", DEPTH)
        return files

    def scored(
        self, files: Mapping[Path, str], peers: Mapping[str, Method] = {}, unfilled: Mapping[str, Method] = {}
    ) -> pd.DataFrame:
        """A row for each export's name, each peer and `simple`, with the best of its variants in each column.

        A variant's name starts with its row's and a space. `peers` are tried alone and with each filler.
        """
        scorer = Scorer(self.listings, self.train, self.test)

        def lists(methods: Mapping[str, Method], prefix: str = "") -> dict[str, pd.DataFrame]:
            return {prefix + name: self.simple.lists(own, scorer.references, DEPTH) for name, own in methods.items()}

        fillers, firsts = (
            lists(self.simple.fillers, "simple "),
            lists(self.simple.behavioural, "simple ") | lists(peers),
        )
        variants = chain(
            (fillers | firsts | lists(unfilled)).items(),
            ((name, filled_up(own, filler, DEPTH)) for name, own in firsts.items() for filler in fillers.values()),
            ((name, self._read_export(file)) for file, name in files.items()),
        )
        rows = [scorer.figures(own) | {"name": name.split()[0]} for name, own in variants]
        return pd.DataFrame(rows).groupby("name").max()

    def _read_export(self, file: Path) -> pd.DataFrame:
        table = pd.read_parquet(file, columns=["reference_id", "candidate_id", "rank"], read_dictionary=_IDS)
        rows = (self.listings.index.get_indexer(table[name].cat.categories)[table[name].cat.codes] for name in _IDS)
        return pd.DataFrame(dict(zip(("reference", "candidate", "rank"), (*rows, table["rank"]), strict=True)))


def altcg(home: Path, *arguments: object) -> None:
    with redirect_stdout(sys.stderr):
        main([*map(str, arguments), "--home", str(home)], standalone_mode=False)


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))
