"""The catalog's values."""

import csv
import io
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest


def catalog(**columns: list) -> dict[str, str]:
    columns = {"listing_id": range(len(next(iter(columns.values()))))} | columns
    text = io.StringIO()
    csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
    return {"listings.csv": text.getvalue()}


def test_ids_stay_exact(read):
    ids = ["007", "7", "7.0", "9007199254740992", "9007199254740993", "12e34", "NA"]
    assert read(catalog(listing_id=ids))["listing_id"] == ids
    written = ['"007"', "7.0", '"7.0"', "9007199254740993", "123456789012345678901234"]
    lines = "\n".join(f'{{"listing_id": {value}}}' for value in written)
    assert read({"listings.jsonl": lines})["listing_id"] == ["007", "7", "7.0", *written[3:]]
    for ids, hosts in [([2**53 + 1, 7], [12.0, float("nan")]), ([Decimal(2**53 + 1), Decimal("7.00")], [12, None])]:
        result = read({"listings.parquet": pa.table({"listing_id": ids, "host_id": hosts})})
        assert (result["listing_id"], result["host_id"]) == (["9007199254740993", "7"], ["12", None])


@pytest.mark.parametrize(
    "files",
    [
        catalog(listing_id=["1", "1.23E+17"]),
        catalog(listing_id=["1,23E+17"]),
        {"listings.jsonl": '{"listing_id": 1.23e17}'},
        {"listings.parquet": pa.table({"listing_id": [2.0**53]})},
        {"listings.parquet": pa.table({"listing_id": pa.array([2**24 + 2], pa.float64()).cast(pa.float32())})},
    ],
)
def test_rounded_ids_are_refused(refused, files):
    refused(files, "'listing_id'", "rounded", "as text")


def test_flags(read):
    words = ["yes", "T", "1", "TRUE", " y ", "No", "f", "0", "false", "", "N/a"]
    assert read(catalog(active=words))["active"] == [True] * 5 + [False] * 4 + [None] * 2


def test_prices(read):
    prices = {
        "$1,200.50": 1200.5, "1.200,50 €": 1200.5, "CHF 1'200.50": 1200.5, "1\u202f200,5 kr": 1200.5, "R$ 99": 99,
        "₹1,20,000": 120000, "80 EUR": 80, "1.5e3": 1500, "€ 75,-": 75, "0.125": 0.125, "": None, "N/A": None,
    }  # fmt: skip
    assert read(catalog(price=list(prices), market=range(len(prices))))["price"] == list(prices.values())


def test_thousands_marks_are_never_guessed(read, refused):
    assert read(catalog(price=["1,200", "99.50"]))["price"] == [1200, 99.5]
    assert read(catalog(price=["1.200"], bathrooms=["1,5"]))["price"] == [1200]
    assert read(catalog(price=["1.250"]), decimal_mark=".")["price"] == [1.25]
    refused(catalog(price=["1,200"]), '"1,200"', "input.decimal_mark")
    refused(catalog(price=["€1.200"], bathrooms=["1.5"]), '"€1.200"', "input.decimal_mark")


def test_currencies_may_differ_only_between_markets(read, refused):
    assert read(catalog(price=["€5", "6 EUR", "7", "$8"], market="aaab"))["price"] == [5, 6, 7, 8]
    refused(catalog(price=["€5", "$6"], market=["Nice", "Nice"]), "'price'", "'Nice'", "EUR", "USD", "one currency")


def test_each_snapshot_has_its_own_rating_scale(read):
    days = ["2024-01-01"] * 2 + ["2024-02-01"] * 2 + ["2024-03-01"] + ["2024-04-01"] * 2 + ["2024-05-01"] * 20
    result = read(catalog(rating=[4.5, "", 9, 8, 4, 90, 100, *[4] * 20], snapshot_date=days))
    assert result["rating"] == [4.5, None, 4.5, 4, 2, 4.5, 5, *[4] * 20]
    assert read(catalog(rating=[4, 0], review_count=[3, 0]), rating_scale=10)["rating"] == [2, None]


def test_amenity_spellings(read):
    names = ["Wifi", "Chef's kitchen, large", "TV"]
    spellings = [
        " Wifi | Chef's kitchen, large||TV|Wifi",
        '["Wifi", "Chef\\u0027s kitchen, large", "TV", null]',
        '{Wifi,"Chef\'s kitchen, large",TV}',
        str(names),
    ]
    result = read(catalog(amenities=[*spellings, names[1], "[]", "{}", ""]))
    assert result["amenities"] == [names] * 4 + [names[1:2], [], [], None]
    assert read(catalog(amenities=["; ".join(names)]))["amenities"] == [names]
    assert read(catalog(amenities=["a/b"]), amenity_separator="/")["amenities"] == [["a", "b"]]
    typed = pa.table({"listing_id": ["a", "b"], "amenities": [[" TV", None, "Wifi", "TV"], None]})
    assert read({"listings.parquet": typed})["amenities"] == [["TV", "Wifi"], None]


def test_no_break_spaces_do_not_split_names(read):
    result = read(catalog(city=["Le\xa0Havre\xa0"], amenities=["Hot\xa0tub|Hot tub"]))
    assert (result["city"], result["amenities"]) == (["Le Havre"], [["Hot tub"]])


def test_a_later_snapshot_does_not_change_the_separator(read):
    result = read(catalog(amenities=["a, b", "a, b|c"], snapshot_date=["2024-01-01", "2024-02-01"]))
    assert result["amenities"] == [["a", "b"], ["a, b", "c"]]


def test_descriptions_lose_their_html_and_titles_keep_it(read):
    texts = {
        "<p>Sea&nbsp;<b>view</b>s &amp; caf&#233;</p><br/>Spa<!-- x --><script>a<b</script>": "Sea views & café Spa",
        "B&B, < 5 min  >2 km": "B&B, < 5 min >2 km",
        "&lt;b&gt; &amp;amp; &made_up;": "<b> &amp; &made_up;",
        "<br>": None,
    }
    result = read(catalog(description=list(texts), title=list(texts)))
    assert (result["description"], result["title"]) == (list(texts.values()), list(texts))


def test_null_island_and_half_coordinates_are_missing(read):
    result = read(catalog(latitude=[0, 0, 5, "", "-33,125"], longitude=[0, 5, "", 5, 180]))
    assert result["latitude"] == [None, 0, None, None, -33.125]
    assert result["longitude"] == [None, 5, None, None, 180]
    assert "3 rows" in result.notices


def test_exact_duplicates_collapse_and_snapshots_do_not(read):
    days = ["2024-01-01", "2024-01-01", "2024-02-01T00:00:00+09:00"]
    result = read(catalog(listing_id="aaa", price=[1, "1.0", 2], snapshot_date=days))
    assert (result["price"], result["snapshot_date"]) == ([1, 2], [date(2024, 1, 1), date(2024, 2, 1)])
    assert "1 exact duplicate" in result.notices


def test_a_bare_catalog_says_what_is_off(read):
    result = read(catalog(price=["", ""]) | {"simulated.json": "{}"})
    assert result.report.simulated and result.report.last_event is None
    assert result.report.tables["listings"].columns == ["listing_id"]
    assert result.report.describe().count("(price)") == 1 and "No events" in result.notices


@pytest.mark.parametrize(
    ("columns", "phrases"),
    [
        ({"latitude": [151.2], "longitude": [-33]}, ["'latitude'", "151.2", "swapped"]),
        ({"listing_id": "aa", "price": [1, 2]}, ["'a'", "conflicting", "'price'", "snapshot_date"]),
        ({"listing_id": ["a", ""], "price": [1, 2]}, ["'listing_id'", "every row"]),
        ({"snapshot_date": ["2024-01-01", ""]}, ["'snapshot_date'", "'1'"]),
        ({"rating": [4, 4.5, 45]}, ["45", "input.rating_scale"]),
        ({"listing_id": ["a", "Total"], "price": [1, 1]}, ["row of totals"]),
        ({"rating": [900]}, ["900", "input.rating_scale"]),
        ({"price": ["100 to 200"]}, ["'price'", "100 to 200", "not a number"]),
        ({"price": ["100 20"]}, ["'price'", "not a number"]),
        ({"price": ["$"]}, ["'price'", "not a number"]),
        ({"sleeps": [-1]}, ["'sleeps'", "negative"]),
        ({"bedrooms": ["inf"]}, ["'bedrooms'", "inf"]),
        ({"premier": ["maybe"]}, ["'premier'", "maybe", "yes/no"]),
        ({"amenities": ['{"wifi": false}']}, ["'amenities'", "list of names"]),
        ({"amenities": ['["Wifi", "Po']}, ["'amenities'", "list of names"]),
    ],
)
def test_bad_values_are_explained(refused, columns, phrases):
    refused(catalog(**columns), "listings.csv", *phrases)


def test_large_snapshots_get_row_groups_of_their_own(read):
    days = [date(2024, 1, 1), date(2024, 2, 1)] * 5_000
    result = read(
        {"listings.parquet": pa.table({"listing_id": [row // 2 for row in range(10_000)], "snapshot_date": days})}
    )
    assert result["snapshot_date"] == sorted(days)
    assert result["listing_id"] == [str(row) for row in range(5_000)] * 2


def test_room_types(read):
    spellings = {
        "Entire home/apt": "entire", "ENTIRE_PLACE": "entire", "whole": "entire", "Private villa": "entire",
        "Private room": "private", "privateRoom": "private", "Hotel room": "private", "private": "private",
        "Private room with shared bath": "private", "Shared room": "shared", "Bed in dormitory": "shared",
        "shared": "shared", "Deluxe": None, "": None,
    }  # fmt: skip
    result = read(catalog(room_type=list(spellings)))
    assert result["room_type"] == list(spellings.values())
    assert "'Deluxe', counts as missing: 1 row" in result.notices


def test_stay_limits_and_buildings(read):
    calendar = "listing_id,date,available,price,minimum_nights,maximum_nights\n0,2024-01-01,t,$90.00,2,\n"
    listings = catalog(minimum_nights=[1, ""], maximum_nights=[1125, 0], building_id=["007", ""])
    result = read(listings | {"calendar.csv": calendar + "0,2024-01-01,t,$95.00,2,\n"})
    assert (result["minimum_nights"], result["maximum_nights"]) == ([1, None], [1125, None])
    assert result["building_id"] == ["007", None]
    assert [result[f"calendar.{name}"] for name in ("price", "minimum_nights", "maximum_nights")] == [[90], [2], [None]]
