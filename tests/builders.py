"""Small worlds for tests, and plain twins of the product's kernels."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from click.testing import CliRunner

from altcg_core.config.settings import Settings
from altcg_core.data.catalog import Catalog, row_order
from altcg_core.data.events import DAY, Events, microseconds
from altcg_core.data.schema import LISTINGS, EventType
from altcg_core.data.view import AsOfView
from altcg_core.data.windows import Window
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of, run_numbers
from altcg_core.plugins import contract
from altcg_core.rules.hard import Rules
from altcg_dagster.cli import main

CUTOFF = datetime(2025, 6, 1)
KM = 1 / 111.19508  # Degrees of latitude.
SCHEMA = LISTINGS.append(pa.field("age_days", pa.float32())).append(pa.field("open_days", pa.int64()))


def catalog_of(ids, **columns):
    ids = [str(name) for name in ids]
    given = {"listing_id": ids, **columns}
    arrays = [pa.array(list(given.get(f.name, [None] * len(ids))), f.type, from_pandas=True) for f in SCHEMA]
    table = pa.table(arrays, schema=SCHEMA)
    for name in (name for name in columns if name not in SCHEMA.names):
        table = table.append_column(name, pa.array(columns[name], from_pandas=True))
    return Catalog(table.take(row_order(table)))


def events_of(catalog, rows):
    """From (user, listing[, event type[, session]]) in time order, spread over the 30 days before the cutoff."""
    table = pd.DataFrame(
        [(*row, *("view", 0)[len(row) - 2 :]) for row in rows], columns=["user", "id", "type", "session"]
    )
    table["time"] = microseconds(CUTOFF) - np.linspace(30 * DAY, 1, len(table)).astype(np.int64)
    table = table.sort_values(["user", "session", "time"])
    missing = np.full(len(table), np.nan, np.float32)
    return Events(
        users=run_numbers(table.user.to_numpy()),
        sessions=run_numbers(table.groupby(["user", "session"]).ngroup().to_numpy()),
        rows=catalog.rows_of(table.id.astype(str).tolist()).copy(),
        times=table.time.to_numpy(),
        types=np.array([EventType[name.upper()] for name in table.type], np.int8),
        guests=missing,
        nights=missing,
    )


def view_of(catalog, rows=()):
    return AsOfView(Window(CUTOFF - timedelta(days=30), CUTOFF, CUTOFF), catalog, events_of(catalog, rows))


def random_view(seed, listings=400, events=3_000, located=0.9):
    """Three towns (one on longitude 180), and listings that lack coordinates, a market, a city, or all of these."""
    rng = np.random.default_rng(seed)
    town = rng.integers(3, size=listings)
    latitude = np.array([48.0, 48.4, -17.0])[town] + rng.normal(0, 0.2, listings)
    longitude = (np.array([2.0, 2.1, 180.0])[town] + rng.normal(0, 0.2, listings) + 180) % 360 - 180
    lost = rng.random(listings) >= located

    def sometimes(values, share=0.8):
        return [value if rng.random() < share else None for value in values]

    kinds = rng.choice(["cabin", "villa", "loft"], listings)
    catalog = catalog_of(
        range(listings),
        latitude=np.where(lost, np.nan, latitude),
        longitude=np.where(lost, np.nan, longitude),
        title=[f"{kind} number {i % 40}" for i, kind in enumerate(kinds)],
        property_type=kinds,
        market=sometimes([f"m{t}" for t in town], 0.6),
        city=sometimes([f"c{t}{rng.integers(2)}" for t in town]),
        neighborhood=sometimes([f"n{n}" for n in rng.integers(3, size=listings)]),
        country=[f"land{t // 2}" for t in town],
        sleeps=sometimes(rng.integers(1, 9, listings).astype(float)),
        price=sometimes(rng.uniform(40, 400, listings)),
        active=sometimes((rng.random(listings) < 0.9).tolist()),
        amenities=sometimes([[f"a{a}" for a in set(rng.zipf(1.2, rng.integers(12)) % 600)] for _ in town]),
    )
    users, by_town = rng.integers(events // 6 + 1, size=events), [np.flatnonzero(town == t) for t in range(3)]
    seen = [by_town[user % 3][int(rng.random() ** 2 * len(by_town[user % 3]))] for user in users]
    types = rng.choice(["view", "click", "booking"], events, p=[0.7, 0.2, 0.1])
    return view_of(catalog, list(zip(users, seen, types, rng.integers(2, size=events), strict=True)))


def context_of(kind, view, folder=None, **given):
    """What a source or feature family is handed, with its steps built under `folder`."""
    return contract.context_of(kind, view, Settings({"threads": 2} | given), folder or Path("unused"))


def everyone(view):
    return np.arange(len(view.catalog), dtype=np.int32)


def retrieve(kind, view, k=10, folder=None, **given):
    rule_filter = Settings(given).of(Rules).filter_for(view.catalog)
    return kind(context_of(kind, view, folder, **given)).retrieve(everyone(view), rule_filter, k)


def lists_of(*lists):
    """From one {row: score} for each reference, in order."""
    rows = np.array([row for scores in lists for row in scores], np.int32)
    values = np.array([score for scores in lists for score in scores.values()], np.float32)
    offsets = offsets_of(np.array([len(scores) for scores in lists]))
    return Candidates(np.arange(len(lists), dtype=np.int32), offsets, rows, values, np.zeros(len(rows), np.uint8))


def as_dicts(lists):
    return [
        dict(zip(lists.rows[a:b].tolist(), lists.scores[a:b].tolist(), strict=True))
        for a, b in zip(lists.offsets[:-1], lists.offsets[1:], strict=True)
    ]


def by_id(lists, catalog):
    ids = catalog.ids.to_pylist()
    return {
        ids[reference]: {ids[row]: score for row, score in scores.items()}
        for reference, scores in zip(lists.references, as_dicts(lists), strict=True)
    }


def plain_distances(catalog):
    lat, lon = (np.radians(catalog.table[name].to_numpy()) for name in ("latitude", "longitude"))
    half = (
        np.sin((lat[:, None] - lat) / 2) ** 2
        + np.outer(np.cos(lat), np.cos(lat)) * np.sin((lon[:, None] - lon) / 2) ** 2
    )
    return 2 * 6371.0088 * np.arcsin(np.sqrt(half))


def plain_allowed(catalog, radius_km=40):
    """The default rules, for every pair."""
    table, km = catalog.table.to_pylist(), plain_distances(catalog)
    anywhere = all(listing["latitude"] is None for listing in table)
    allowed = km <= radius_km
    for a, b in np.argwhere(np.isnan(km)):
        lost = table[a] if table[a]["latitude"] is None else table[b]
        if lost["market"]:
            allowed[a, b] = table[a]["market"] == table[b]["market"]
        else:
            allowed[a, b] = anywhere or (bool(lost["city"]) and table[a]["city"] == table[b]["city"])
    np.fill_diagonal(allowed, False)
    return allowed & np.array([listing["active"] is not False for listing in table])


def assert_best_of(lists, scores, allowed, k, tolerance=1e-5):
    """Each list holds the k highest allowed entries of its row of `scores`."""
    for row, found in enumerate(as_dicts(lists)):
        assert allowed[row, list(found)].all()
        expected = np.sort(scores[row, allowed[row]])[::-1][:k]
        np.testing.assert_allclose(list(found.values()), expected, rtol=tolerance, atol=tolerance)
        np.testing.assert_allclose(scores[row, list(found)], expected, rtol=tolerance, atol=tolerance)


def write_data(folder, **tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)
    return folder


def altcg(*arguments, home, ok=True):
    result = CliRunner().invoke(main, [*map(str, arguments), "--home", str(home)], catch_exceptions=False)
    assert (result.exit_code == 0) == ok, result.output
    return result


def run_json(*arguments, home):
    return json.loads(altcg("run", *arguments, "--json", home=home).stdout)


def exported(home, *arguments):
    altcg("export", home / "export.parquet", *arguments, home=home)
    return pd.read_parquet(home / "export.parquet")
