"""Whether top 10s hold real alternatives, on each Inside Airbnb folder of the public data.

The check reads the published listings file itself, in SQL that shares nothing with the product. Misfits and prices are
shares of top-10 places, for references with at least 30 fitting homes within reach, so that each was avoidable.
"""

import tempfile
from pathlib import Path

import duckdb

from benchmarks.public_data import altcg, public_folder
from benchmarks.simple_methods import EARTH_KM, REACH_KM

LONG_WINDOWS = ("--train-days", "730", "--test-days", "120")
_TABLES = f"""
CREATE TABLE homes AS
    SELECT id, host_id, replace(room_type, 'Hotel room', 'Private room') AS room, accommodates::DOUBLE AS sleeps,
        minimum_nights::INT >= 28 AS is_long, nullif(regexp_replace(price, '[^0-9.]', '', 'g'), '')::DOUBLE AS price,
        radians(latitude::DOUBLE) AS north, radians(longitude::DOUBLE) AS east
    FROM published;
CREATE VIEW pairs AS
    SELECT a.id AS reference_id, b.id AS candidate_id, b.host_id,
        (a.room <> b.room OR a.is_long <> b.is_long OR b.sleeps NOT BETWEEN 0.6 * a.sleeps AND 2 * a.sleeps + 2)
            IS TRUE AS is_misfit,
        (least(a.price, b.price) > 0 AND b.price NOT BETWEEN a.price / 2 AND a.price * 2) IS TRUE AS is_off_budget,
        {EARTH_KM} * sqrt((a.north - b.north) ** 2 + ((a.east - b.east) * cos(a.north)) ** 2) AS km
    FROM homes a, homes b;
CREATE TABLE tops AS
    SELECT *, reference_id IN (
        SELECT reference_id FROM pairs WHERE NOT is_misfit AND km <= {REACH_KM} GROUP BY ALL HAVING count(*) > 30
    ) AS had_a_choice
    FROM (FROM exported WHERE rank <= 10) JOIN pairs USING (reference_id, candidate_id);
"""
_FIGURES = """
SELECT avg(is_misfit::INT) FILTER (had_a_choice) AS misfit, avg(is_off_budget::INT) FILTER (had_a_choice) AS price,
    median(km) AS "median km", max(lists_it_is_in) AS hub,
    count(DISTINCT reference_id) FILTER (of_its_host > 4) / count(DISTINCT reference_id) AS "one host",
    count(DISTINCT candidate_id) / (SELECT count(*) FROM homes) AS shown
FROM (
    SELECT *, count(*) OVER (PARTITION BY candidate_id) AS lists_it_is_in,
        count(*) OVER (PARTITION BY reference_id, host_id) AS of_its_host
    FROM tops
)
"""


def run() -> dict:
    """A default run on each folder, and one with long windows where there are reviews."""
    found = {}
    for folder in sorted(public_folder().glob("airbnb-*")):
        for options in [(), *[LONG_WINDOWS] * any(folder.glob("reviews.*"))]:
            with tempfile.TemporaryDirectory() as home:
                altcg(Path(home), "run", folder, *options)
                altcg(Path(home), "export", export := Path(home) / "lists.parquet", "--k", 10)
                found[" ".join([folder.name, *options])] = as_shopper(folder, export)
    return found


def as_shopper(folder: Path, export: Path) -> dict[str, float]:
    """The figures of exported lists for this folder."""
    with duckdb.connect() as db:
        db.read_csv(str(max(folder.glob("listings.csv*"))), all_varchar=True).create_view("published")
        db.read_parquet(str(export)).create_view("exported")
        return db.execute(_TABLES).sql(_FIGURES).df().iloc[0].to_dict()
