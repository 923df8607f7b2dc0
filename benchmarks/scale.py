"""The time, peak memory and disk of each stage of whole runs, on simulated data with 15 events a listing.

By default: `ibknn`, and `best` with an unchanged rerun and the next day's refresh, on 200,000 listings. `--size` takes
`listings=N`, and switches each case on or off, as in `--size best=0 --size demo=1`. `catalog=N` and `references=N`
run `ibknn` and the vector search for some references of a larger catalog. `pairs=N` sets `best`'s `max_pairs`.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks import reshaping
from benchmarks.commands import measured, measured_command
from benchmarks.marketplace import simulated_folder

EVENTS_PER_LISTING, CROWDED_LISTINGS = 15, 100_000
_ONE_QUICK_CUTOFF = ("--cutoff", "2025-09-01", "--set", "references.sample=10000", "--set", "rankers.best.folds=1")


def run(
    listings: int = 200_000,
    ibknn: int = 1,
    best: int = 1,
    pairs: int = 0,
    skew: int = 0,
    demo: int = 0,
    catalog: int = 0,
    references: int = 1_600_000,
) -> dict:
    source, results = simulated_folder(listings, EVENTS_PER_LISTING * listings), {}
    cases = {
        _ibknn: ibknn and (source,),
        _best: best and (source, pairs),
        _skew: skew and (source,),
        _demo: demo and (source,),
        _large_catalog: catalog and (source, catalog, references),
    }
    for case, arguments in cases.items():
        if arguments:
            with tempfile.TemporaryDirectory() as scratch:
                results |= case(Path(scratch), *arguments)
    return {"listings": listings} | results


def _ibknn(scratch: Path, source: Path) -> dict:
    return {"ibknn": measured(scratch, "run", source, "--system", "ibknn", "--json")}


def _best(scratch: Path, source: Path, pairs: int) -> dict:
    data, home = reshaping.linked(source, scratch / "data"), scratch / "home"
    command = ["run", data, "--json", *(["--set", f"systems.best.max_pairs={pairs}"] if pairs else [])]
    results = {"best": measured(home, *command), "unchanged": measured(home, *command)}
    reshaping.add_a_day(data)
    results["refresh"] = measured(home, "refresh")
    return results | {"refresh_share": results["refresh"]["seconds"] / results["best"]["seconds"]}


def _skew(scratch: Path, source: Path) -> dict:
    market = simulated_folder(CROWDED_LISTINGS, EVENTS_PER_LISTING * CROWDED_LISTINGS)
    folders = reshaping.crowded(market, scratch / "crowded"), reshaping.unlocated(source, scratch / "unlocated")
    return {
        data.name: measured(data.with_suffix(".home"), "run", data, "--json", *_ONE_QUICK_CUTOFF) for data in folders
    }


def _demo(scratch: Path, _source: Path) -> dict:
    return {"demo": measured(scratch, "demo")}


def _large_catalog(scratch: Path, source: Path, listings: int, references: int) -> dict:
    data, home = reshaping.widened(source, scratch / "data", listings, references), scratch / "home"
    return {
        "large_catalog_ibknn": measured(home, "run", data, "--system", "ibknn", "--json"),
        "large_catalog_search": measured_command(home, [sys.executable, "-m", "benchmarks.stand_in_search", str(home)]),
    }
