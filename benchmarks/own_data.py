"""What a team's own columns give, and what rules and a boost cost, on simulated data.

`listings` get a brand and five columns of noise. The brand is planted in the log: each traveller has a favourite, and
four in five of their visits to other brands are removed. `timed` listings are then run with and without two rules and
a boost.
"""

import tempfile
from datetime import date
from pathlib import Path

import duckdb
import pandas as pd

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.evaluation.intervals import compare
from altcg_core.stages.cutoff import CutoffStages
from altcg_core.stages.evaluation import FINISHED, PER_LISTING
from altcg_core.stages.input import read_tables
from altcg_core.store.home import Home
from benchmarks import reshaping
from benchmarks.commands import measured
from benchmarks.marketplace import simulated_folder

CUTOFF = date(2025, 9, 1)
NOISE = {"colour": "category", "code": "category", "stars": "number", "luck": "number", "odd": "flag"}
_OWN = """'brand ' || drawn(listing_id, 'brand', 4) AS brand, 'colour ' || drawn(listing_id, 'colour', 6) AS colour,
    'code ' || drawn(listing_id, 'code', 500) AS code, nullif(drawn(listing_id, 'stars', 6), 0) AS stars,
    drawn(listing_id, 'luck', 1000) AS luck, drawn(listing_id, 'odd', 2) = 0 AS odd"""
_IS_KEPT = "drawn(listing_id, 'brand', 4) = drawn(user_id, 'brand', 4) OR drawn(user_id, listing_id, 5) = 0"
_EXPRESSIONS = (
    'rules.require=["candidate.brand = reference.brand", "candidate.price <= 2 * reference.price"]',
    "systems.best.boost=1 + 0.2 * candidate.stars",
)


def run(listings: int = 3_000, timed: int = 200_000) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        return (_columns(Path(scratch), listings) if listings else {}) | (_cost(Path(scratch), timed) if timed else {})


def _columns(scratch: Path, listings: int) -> dict:
    data = _with_own_columns(simulated_folder(listings, 60 * listings), scratch / "planted")
    _rewrite(data / "events", f"* FROM own WHERE {_IS_KEPT}")
    recalls = {}
    for name, extra in {"none": {}, "planted": {"brand": "category"}, "noise": NOISE}.items():
        project = Project(
            Home(scratch / "home"), Settings({"data": str(data), "input": {"listings": {"extra": extra}}})
        )
        judged = CutoffStages(project, read_tables(project), CUTOFF).metrics("best")[FINISHED]
        recalls[name] = pd.read_parquet(judged.path / PER_LISTING)
    return {
        f"simulated_{metric}": compare(
            pd.DataFrame({name: table[f"co_session/{metric}"] for name, table in recalls.items()}), "none"
        ).to_dict("records")
        for metric in ("recall@10", "recall@100")
    }


def _cost(scratch: Path, listings: int) -> dict:
    data, times = _with_own_columns(simulated_folder(listings, 15 * listings), scratch / "timed"), {}
    columns = 'input.listings.extra={brand = "category", stars = "number"}'
    small = _with_own_columns(simulated_folder(300, 4_500), scratch / "small")
    for name, settings in {"plain": [columns], "with_expressions": [columns, *_EXPRESSIONS]}.items():
        options = ["--json", *(f"--set={setting}" for setting in settings)]
        measured(scratch / f"compiling {name}", "run", small, *options)
        found = measured(scratch / name, "run", data, *options)
        times[name] = {figure: found[figure] for figure in ("seconds", "processor_seconds")}
    return times | {
        "added": {name: times["with_expressions"][name] / times["plain"][name] - 1 for name in times["plain"]}
    }


def _with_own_columns(source: Path, folder: Path) -> Path:
    _rewrite(reshaping.linked(source, folder) / "listings", f"*, {_OWN} FROM own")
    return folder


def _rewrite(table: Path, select: str) -> None:
    parts = list(table.iterdir())
    with duckdb.connect() as db:
        db.execute("CREATE MACRO drawn(id, salt, choices) AS (hash(id || ' ' || salt) % choices)::INT")
        db.read_parquet(list(map(str, parts))).create_view("own")
        db.sql(f"SELECT {select}").to_parquet(str(table / "rewritten.parquet"))
    for part in parts:
        part.unlink()
