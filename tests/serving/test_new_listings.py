"""The quick ways to read a posted listing and to find its surroundings, each against the plain way."""

import numpy as np
import pyarrow as pa
import pytest

from altcg_core.data.catalog import Catalog
from altcg_core.data.reading import InputSettings
from altcg_core.lists.geo import unit_vectors
from altcg_core.rules.fit import misfits
from altcg_core.rules.hard import Rules, admitted
from altcg_core.serving import posted
from altcg_core.serving.answers import one_list
from altcg_core.serving.excerpt import Excerpt
from altcg_core.serving.queries import NewListing
from altcg_core.serving.surroundings import PLACE_COLUMNS, Surroundings
from altcg_core.sources.lookalike import Likeness
from tests.builders import catalog_of, plain_distances, random_view

PLAIN = {
    "listing_id": ["007", 7, "a/b c?", "é"],
    "host_id": ["H1", 12],
    "latitude": [48.8566, -17],
    "longitude": [2.35, -179.99],
    "title": ["Loft <b> & co", "Café 海"],
    "description": ["<p>Anything</p>"],
    "city": ["Le Havre", "PARIS"],
    "room_type": ["entire", "Entire home/apt", "Private room", "Bed in dorm", "Tent"],
    "price": [180, 99.95, "$180", "€75.50", "120", 0],
    "sleeps": [4, "2", 2.5],
    "rating": [4.87, 1],
    "maximum_nights": [30],
    "amenities": [["Pool", "Hot tub", "Pool"], "Pool|Wifi", "Wifi", []],
    "active": [True, False, "Yes", "f", "0"],
    "listed_at": ["2024-03-31", "2024-03-31T14:05:00Z"],
}
ODD = [
    {"city": " Oslo\N{NO-BREAK SPACE}", "price": "1,200.50", "amenities": "Pool, Wifi", "rating": 93},
    {"city": "unknown", "host_id": "0", "listing_id": "12.0", "country": "NA", "amenities": [" Pool", ""]},
    {"latitude": 0, "longitude": 0, "maximum_nights": 0, "rating": 0, "review_count": 0},
    {"latitude": 10.5},
]


def rows(table):
    return table.cast(posted.SCHEMA).to_pylist()


def test_plain_values_are_read_as_the_reader_reads_them(monkeypatch):
    rng, by_reader = np.random.default_rng(0), posted.row_by_reader
    monkeypatch.delattr(posted, "row_by_reader")
    for turn in range(6):
        cells = {name: values[turn % len(values)] for name, values in PLAIN.items()}
        settings = InputSettings(rating_scale=[None, 10][rng.integers(2)])
        assert rows(posted.read_listing(NewListing(**cells), settings)) == rows(by_reader(cells, settings))


@pytest.mark.parametrize("cells", ODD)
def test_values_that_could_mean_something_else_are_left_to_the_reader(cells, monkeypatch):
    monkeypatch.setattr(posted, "row_by_reader", lambda *_: "the reader's row")
    for name in cells.keys() - {"review_count"}:
        assert posted.read_listing(NewListing(**{name: cells[name]}), InputSettings()) == "the reader's row"
    assert posted.read_listing(NewListing(**cells), InputSettings()) == "the reader's row"


def test_the_nearest_listings_come_in_order_and_none_in_the_radius_is_missed(monkeypatch):
    monkeypatch.setattr("altcg_core.serving.surroundings._RUN", 4)
    monkeypatch.setattr("altcg_core.serving.surroundings._FIRST_RUNS", 2)
    catalog = random_view(0).catalog
    index, km = Surroundings(catalog), plain_distances(catalog)
    for row in np.flatnonzero(catalog.located)[::17]:
        expected = np.argsort(km[row])[: (km[row] <= 25).sum()].tolist()
        found = [rows.tolist() for rows in index.nearest(catalog.points[row], 25)]
        assert found[-1] == expected and all(rows == expected[: len(rows)] for rows in found)
    pole = catalog.table["latitude"].to_numpy()
    assert index.closest(unit_vectors(np.array([90]), np.array([0]))[0])[0] == np.nanargmax(pole)


def test_a_city_alone_is_taken_for_the_biggest_place_of_that_name():
    places = {"city": ["Paris", "Paris", "Paris", "Lyon"], "country": ["FR", "FR", "US", "FR"], "market": list("aabc")}
    index, unnamed = Surroundings(catalog_of(range(4), **places)), dict.fromkeys(PLACE_COLUMNS)
    assert index.completed(unnamed | {"city": "paris"}) == unnamed | {"city": "paris", "country": "FR", "market": "a"}
    assert index.completed(unnamed | {"city": "Paris", "country": "us"})["market"] == "b"
    assert index.completed(unnamed | {"city": "Rome"}) == unnamed | {"city": "Rome"}


@pytest.mark.parametrize("stated", [{}, {"city": "C01", "property_type": "yurt", "amenities": ["A1", "a300", "new"]}])
def test_an_excerpt_compares_listings_as_a_catalog_of_its_rows_would(stated):
    whole, rows = random_view(0).catalog, np.arange(0, 400, 3)
    matrix, names = whole.amenity_matrix()
    rare = names[matrix[rows].indices.max()]
    cells = {"listing_id": "new", "sleeps": 3, "country": "land0", **stated}
    listing = posted.plain_row(cells | ({"amenities": [*stated["amenities"], rare]} if stated else {}), InputSettings())
    plain = Catalog(pa.concat_tables([whole.table.take(rows), listing], promote_options="permissive"))
    pairs = one_list(len(rows), np.arange(len(rows), dtype=np.int32), np.zeros(len(rows), np.float32))
    rules = Rules(require=["candidate.price > 100", "candidate.title <> 'loft number 3'"])
    found, expected = (
        (Likeness(own, {}).of(pairs), misfits(own, pairs), admitted(pairs, rules.filter_for(own)).rows)
        for own in (Excerpt(whole, rows, listing), plain)
    )
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-6)
