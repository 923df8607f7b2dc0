"""The public sets that have a split, and the independent referee that scores lists on them.

`ALTCG_TEST_DATA` names their folder, and `referee.py` lies beside it.
"""

import json
import os
import runpy
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from platformdirs import user_cache_path

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.store.home import Home
from altcg_dagster.cli import main

COLUMNS = ["R@10", "R@100", "R@300", "tail R@100"]
DEPTH = 300
HOMES = user_cache_path("altcg") / "benchmarks" / "text-homes"


def public_folder() -> Path:
    if "ALTCG_TEST_DATA" not in os.environ:
        raise SystemExit("Set ALTCG_TEST_DATA to the folder of public data sets.")
    return Path(os.environ["ALTCG_TEST_DATA"]).resolve()


def splits(validation: int) -> list[Path]:
    return sorted(public_folder().glob("*/validation.json" if validation else "*/split.json"))


def kept_project(split: Path, **settings: object) -> tuple[Project, date]:
    """In a home that is kept between runs, so that text is encoded only once. Also returns the cutoff."""
    windows = json.loads(split.read_text())
    cutoff = date.fromisoformat(windows.pop("cutoff"))
    home = Home(HOMES / split.parent.name)
    return Project(home, Settings({"data": str(split.parent), "windows": windows, **settings})), cutoff


def public_sets(validation: int) -> Iterator["PublicSet"]:
    return map(PublicSet, splits(validation))


class PublicSet:
    def __init__(self, split: Path) -> None:
        self.name, self._split = split.parent.name, split
        self.referee = runpy.run_path(str(public_folder().parent / "referee.py"))
        self.listings, events, days = self.referee["load"](split.parent, split.name)
        self.train = self.referee["between"](events, -days["train_days"], 0)
        self.km = self.referee["distances"](self.listings)

    def exported(self, home: Path, systems: Sequence[str], *options: str) -> dict[Path, str]:
        """Run and export these systems through the command line."""

        def altcg(*arguments: object) -> None:
            with redirect_stdout(sys.stderr):
                main([*map(str, arguments), "--home", str(home)], standalone_mode=False)

        window = [f"--{name.replace('_', '-')}={value}" for name, value in json.loads(self._split.read_text()).items()]
        altcg("run", self._split.parent, *window, *(f"--system={name}" for name in systems), *options)
        files = {home / f"{name}.parquet": name for name in systems}
        for file, name in files.items():
            altcg("export", file, "--system", name, "--k", DEPTH)
        return files

    def lists(self, scores: np.ndarray) -> pd.DataFrame:
        """A peer's lists, from its positive scores for every pair, under the distance rule."""
        best, ids = self.referee["top"](scores, self.km, DEPTH), self.listings.index.to_numpy()
        references, places = np.nonzero(best >= 0)
        return pd.DataFrame({"reference_id": ids[references], "candidate_id": ids[best[best >= 0]], "rank": places + 1})

    def scored(self, files: dict[Path, str]) -> pd.DataFrame:
        """Files of one name, and the referee's own rows, are reduced to the best in each column."""
        table = self.referee["score"](self._split.parent, list(files), [10, 100, DEPTH], self._split.name)
        return table.groupby(lambda row: files.get(Path(row), "referee")).max()


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))
