"""The time, peak memory and disk of whole runs of the command line, beside those of the released commit.

By default: `altcg run`, and then the next day's `altcg refresh`, on 200,000 simulated listings with 15 events each.
`ratio` is the released commit's time for the run over ours. `--size` takes:

    listings=N    another size                   released=0   leave the released commit out
    refresh=0     leave the refresh out          public=1     `places-gowalla` and `hotels-world` instead
    best=0        leave all of that out          ibknn=1, skew=1, demo=1    further cases, of this commit alone
    catalog=N and references=N    `ibknn` and the vector search, for some references of a larger catalog
"""

import sys
import tempfile
from pathlib import Path

from benchmarks import reshaping
from benchmarks.commands import measured, measured_command, released_code
from benchmarks.marketplace import simulated_folder
from benchmarks.public_data import public_folder

EVENTS_PER_LISTING, CROWDED_LISTINGS = 15, 100_000
_WARM_UP_LISTINGS, _PUBLIC = 300, ("places-gowalla", "hotels-world")
_COMPARED = ("seconds", "processor_seconds", "memory_gb", "disk_gb")
_ONE_QUICK_CUTOFF = ("--cutoff", "2025-09-01", "--set", "references.sample=10000", "--set", "rankers.best.folds=1")


def run(
    listings: int = 200_000,
    best: int = 1,
    released: int = 1,
    refresh: int = 1,
    public: int = 0,
    ibknn: int = 0,
    skew: int = 0,
    demo: int = 0,
    catalog: int = 0,
    references: int = 1_600_000,
) -> dict:
    versions = {"ours": None} | ({"released": released_code()} if released and best else {})
    for code in versions.values():  # So that no timed run compiles kernels or bytecode.
        _run_and_refresh(simulated_folder(_WARM_UP_LISTINGS, EVENTS_PER_LISTING * _WARM_UP_LISTINGS), code, refresh)
    if public:
        results = {name: _side_by_side(public_folder() / name, versions, refresh=0) for name in _PUBLIC}
        return results | ({"ratio": min(own["ratio"] for own in results.values())} if released else {})
    source = simulated_folder(listings, EVENTS_PER_LISTING * listings)
    results = _side_by_side(source, versions, refresh) if best else {}
    cases = {
        _ibknn: ibknn and (source,),
        _skew: skew and (source,),
        _demo: demo and (source,),
        _large_catalog: catalog and (source, catalog, references),
    }
    for case, arguments in cases.items():
        if arguments:
            with tempfile.TemporaryDirectory() as scratch:
                results |= case(Path(scratch), *arguments)
    return {"listings": listings} | results


def _side_by_side(source: Path, versions: dict[str, Path | None], refresh: int) -> dict:
    results = {name: _run_and_refresh(source, code, refresh) for name, code in versions.items()}
    if "released" not in results:
        return results
    ours, theirs = results.values()
    times_less = {
        command: {name: theirs[command][name] / ours[command][name] for name in _COMPARED} for command in ours
    }
    return {"ratio": times_less["run"]["seconds"], "times less": times_less} | results


def _run_and_refresh(source: Path, code: Path | None, refresh: int) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        data, home = reshaping.linked(source, Path(scratch) / "data"), Path(scratch) / "home"
        results = {"run": measured(home, "run", data, "--json", code=code)}
        if refresh:
            reshaping.add_a_day(data)
            results["refresh"] = measured(home, "refresh", code=code)
            results["refresh"]["disk_gb"] -= results["run"]["disk_gb"]
        return results


def _ibknn(scratch: Path, source: Path) -> dict:
    return {"ibknn": measured(scratch, "run", source, "--system", "ibknn", "--json")}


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
