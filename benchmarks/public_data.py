"""The public sets that have a split, and the independent referee that scores lists on them.

`ALTCG_TEST_DATA` names their folder, and `referee.py` lies beside it.
"""

import json
import os
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from datetime import date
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

COLUMNS = ["R@10", "R@100", "R@300", "tail R@100"]
DEPTH = 300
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
    """One split of one set, as the referee loads it."""

    def __init__(self, split: Path) -> None:
        self.name, self._split = split.parent.name, split
        self.referee = runpy.run_path(str(public_folder().parent / "referee.py"))
        self.listings, events, days = self.referee["load"](split.parent, split.name)
        self.train = self.referee["between"](events, -days["train_days"], 0)
        self.test = self.referee["between"](events, 0, days["test_days"])

    def run(self, home: Path, systems: Sequence[str], *options: str) -> None:
        """Run these systems at the split's cutoff, through the command line."""
        window = [f"--{name.replace('_', '-')}={value}" for name, value in json.loads(self._split.read_text()).items()]
        _altcg(home, "run", self._split.parent, *window, *(f"--system={name}" for name in systems), *options)

    def exported(self, home: Path, systems: Sequence[str], *options: str) -> dict[Path, str]:
        """Run and export these systems through the command line."""
        self.run(home, systems, *options)
        files = {home / f"{name}.parquet": name for name in systems}
        for file, name in files.items():
            _altcg(home, "export", file, "--system", name, "--k", DEPTH)
        return files

    def lists(self, scores: np.ndarray) -> pd.DataFrame:
        """A peer's lists, from its positive scores for every pair, under the distance rule."""
        ids, everyone = self.listings.index.to_numpy(), np.arange(len(self.listings))
        km = self.referee["kilometres"](self.listings, everyone[:, None], everyone)
        best = self.referee["top"](scores, everyone, km, DEPTH)
        references, places = np.nonzero(best >= 0)
        return pd.DataFrame({"reference_id": ids[references], "candidate_id": ids[best[best >= 0]], "rank": places + 1})

    def scored(self, files: dict[Path, str], peers: Mapping[str, Callable] | None = None) -> pd.DataFrame:
        """A row for each file's name, each peer and the referee, with the best of its variants in each column.

        A peer gives the scores of some references for every listing, and its name starts with the row's and a space.
        """
        peers = peers or {}

        def methods(listings: pd.DataFrame, train: pd.DataFrame) -> dict[str, Callable]:
            return self.referee["simple_methods"](listings, train) | dict(peers)

        def owner(row: str) -> str:
            return row.split()[0] if row.split(",")[0] in peers else files.get(Path(row), "referee")

        table = self.referee["score"](self._split.parent, list(files), [10, 100, DEPTH], self._split.name, methods)
        return table.groupby(owner).max()


def _altcg(home: Path, *arguments: object) -> None:
    with redirect_stdout(sys.stderr):
        main([*map(str, arguments), "--home", str(home)], standalone_mode=False)


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))
