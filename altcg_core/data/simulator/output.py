"""Simulating a marketplace into a folder, one group of markets at a time."""

import json
import shutil
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from altcg_core.data.schema import MARKETPLACE_TABLES
from altcg_core.data.simulator.browsing import browse, open_site
from altcg_core.data.simulator.geography import draw_markets, draw_neighborhoods
from altcg_core.data.simulator.homes import draw_homes
from altcg_core.data.simulator.tables import Recorder
from altcg_core.data.simulator.travellers import draw_sessions
from altcg_core.errors import AltcgError

MARKER = "simulated.json"
MIN_LISTINGS, MAX_LISTINGS = 20, 12_000_000
MAX_EVENTS, MAX_EVENTS_PER_LISTING = 1_000_000_000, 1_000
MAX_DAYS = 1_095

# These two bound the memory.
GROUP_LISTINGS = 100_000
BATCH_TRAVELLERS = 50_000

# These two keep the optional tables in proportion.
EVENTS_WITH_IMPRESSIONS = 3_000_000
CALENDAR_ROWS = 6_000_000


def simulate(
    folder: Path, listings: int, events: int, seed: int = 0, end: date = date(2025, 10, 1), days: int = 180
) -> dict[str, int]:
    """Write a marketplace whose log covers the `days` before `end`, and return the rows of each table."""
    _require_between("listings", listings, MIN_LISTINGS, MAX_LISTINGS)
    _require_between("events", events, 0, min(MAX_EVENTS, MAX_EVENTS_PER_LISTING * listings))
    _require_between("days", days, 1, MAX_DAYS)
    _require_between("seed", seed, 0, 2**63 - 1)
    parameters = {"listings": listings, "events": events, "seed": seed, "end": end.isoformat(), "days": days}
    try:
        _refuse_other_data(folder)
        folder.mkdir(parents=True, exist_ok=True)
        # Staged, so that an interrupted run leaves no half of a marketplace.
        with TemporaryDirectory(prefix=".simulating-", dir=folder) as staging:
            rows = _write_parts(Path(staging), _generate(listings, events, seed, end, days))
            (folder / MARKER).write_text(json.dumps({"simulated": True, **parameters, "rows": rows}, indent=2) + "\n")
            for name in MARKETPLACE_TABLES:
                if (folder / name).exists():
                    shutil.rmtree(folder / name)
                (Path(staging) / name).rename(folder / name)
    except OSError as error:
        raise AltcgError(f"Cannot write to {folder}: {error.strerror or error}. Choose another folder.") from error
    return rows


def _require_between(name: str, value: int, lowest: int, highest: int) -> None:
    if not lowest <= value <= highest:
        raise AltcgError(f"Cannot simulate with {name} = {value:,}. Choose a number from {lowest:,} to {highest:,}.")


def _refuse_other_data(folder: Path) -> None:
    """Allow an empty folder, or an earlier simulation whose tables nobody has added to."""
    if (folder / MARKER).is_file():
        others = [path for name in MARKETPLACE_TABLES for path in folder.glob(f"{name}.*")]
        others += [
            path
            for name in MARKETPLACE_TABLES
            for path in folder.glob(f"{name}/*")
            if not path.match("simulated-*.parquet")
        ]
    else:
        others = list(folder.glob("*"))
    if visible := sorted(path for path in others if not path.name.startswith(".")):
        raise AltcgError(
            f"{folder} holds {visible[0].relative_to(folder)}, which is not simulated. Choose a new folder."
        )


def _write_parts(folder: Path, parts: Iterator[tuple[str, pa.Table]]) -> dict[str, int]:
    rows = dict.fromkeys(MARKETPLACE_TABLES, 0)
    for number, (name, table) in enumerate(parts):
        (folder / name).mkdir(exist_ok=True)
        # Without Arrow's own schema, dictionary columns read back as plain strings.
        pq.write_table(
            table, folder / name / f"simulated-{number:05}.parquet", store_schema=False, write_statistics=False
        )
        rows[name] += len(table)
    return rows


def _generate(listings: int, events: int, seed: int, end: date, days: int) -> Iterator[tuple[str, pa.Table]]:
    markets = draw_markets(np.random.default_rng(seed), listings)
    first_listing = np.append(0, np.cumsum(markets.size))
    group_starts = np.flatnonzero(np.diff(first_listing[:-1] // GROUP_LISTINGS, prepend=-1))
    logged_share = EVENTS_WITH_IMPRESSIONS / max(events, EVENTS_WITH_IMPRESSIONS)
    for group, chosen in enumerate(map(range, group_starts, [*group_starts[1:], len(markets.size)])):
        # Separate streams keep the homes the same whatever the number of events.
        supply_rng, demand_rng = np.random.default_rng([seed, group + 1]).spawn(2)
        first, stop = int(first_listing[chosen.start]), int(first_listing[chosen.stop])
        neighborhoods = draw_neighborhoods(supply_rng, markets, chosen)
        site = open_site(draw_homes(supply_rng, markets, neighborhoods, days), days)
        recorder = Recorder(site, end - timedelta(days), first)

        remaining, batch = events * stop // listings - events * first // listings, 0
        while remaining or not batch:
            travellers = min(remaining // 7 + 100, BATCH_TRAVELLERS)
            sessions = draw_sessions(demand_rng, site.homes, travellers, days, logged_share)
            actions, impressions = browse(demand_rng, site, sessions, remaining)
            yield "events", recorder.events(actions, sessions, f"{group}-{batch}")
            yield "impressions", recorder.impressions(impressions, sessions, f"{group}-{batch}")
            remaining, batch = remaining - len(actions), batch + 1

        yield "calendar", recorder.calendar(supply_rng, nights=min(max(CALENDAR_ROWS // listings, 7), 60))
        for snapshot in recorder.snapshots(supply_rng, markets, neighborhoods):
            yield "listings", snapshot
