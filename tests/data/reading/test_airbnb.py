"""Inside Airbnb's layouts, on made-up rows, and every real folder in ALTCG_TEST_DATA."""

import gzip
import os
from pathlib import Path

import pytest

OLD = """id,name,description,neighbourhood,neighbourhood_cleansed,city,state,market,property_type,room_type,\
accommodates,amenities,price,review_scores_rating,host_is_superhost,cancellation_policy,first_review,last_scraped
1,Loft,Big<br/>sky,,Shire,Oakby,ZZ,Other,House,Private room,2,"{TV,""Pets allowed"",""Family/kid friendly""}",\
"$1,200.00",90,t,flexible,2019-01-01,2020-01-01
2,Barn,,,Shire,Elmby,ZZ,Other,House,Entire home/apt,4,"{TV,""translation missing: en.x""}",$80.00,,f,strict,,2020-01-01
3,Tent,,,Shire,Ashby,ZZ,Other,Tent,Entire home/apt,1,{},$0.00,100,,,,2020-01-01
"""
NEW = """id,neighbourhood,neighbourhood_cleansed,neighbourhood_group_cleansed,bathrooms,bathrooms_text,amenities
1234567890123456789,Highlights,Docks,Portby,,1.5 shared baths,"[""Pets allowed""]"
2,,Hill,Portby,,Shared half-bath,[]
3,,Hill,Portby,2,3 baths,"[""TV""]"
"""
SUMMARY = (
    "id,name,neighbourhood_group,neighbourhood,room_type,price,number_of_reviews\n2,Barn,,Hill,Private room,80,0\n"
)
REVIEWS = "listing_id,id,date,reviewer_id,reviewer_name\n2,1,2015-01-01,55501,Zelda\n3,2,2019-01-01,55501,Zelda\n"


def test_old_layout(read):
    result = read({"listings.csv": OLD})
    expected = {
        "title": ["Loft", "Barn", "Tent"],
        "description": ["Big sky", None, None],
        "neighborhood": ["Oakby", "Elmby", "Ashby"],
        "city": ["Shire"] * 3,
        "property_type": ["Private room in house", "House", "Tent"],
        "sleeps": [2, 4, 1],
        "amenities": [["TV", "Pets allowed", "Family/kid friendly"], ["TV"], []],
        "price": [1200, 80, None],
        "rating": [4.5, None, 5],
        "premier": [True, False, None],
        "pets_allowed": [True, False, None],
        "children_allowed": [True, None, None],
        "free_cancellation": [True, False, None],
    } | {name: [None] * 3 for name in ("market", "listed_at", "snapshot_date")}
    assert {name: result[name] for name in expected} == expected


def test_new_layout_beside_its_summary(read):
    detailed = {"listings.csv.gz": gzip.compress(NEW.encode()), "reviews.csv.gz": gzip.compress(REVIEWS.encode())}
    result = read(detailed | {"listings.csv": SUMMARY, "reviews.csv": "listing_id,date\n"})
    assert result.report.layout == "inside_airbnb"
    assert result["listing_id"][0] == "1234567890123456789"
    assert (result["neighborhood"][0], result["city"][0], result["bathrooms"]) == ("Docks", "Portby", [1.5, 0.5, 2])
    assert (result["events.session"], result["events.event_type"]) == ([0, 0], [4, 4])
    assert result.report.events_are_reviews
    shown = result.report.model_dump_json() + result.report.describe()
    assert "55501" not in shown and "Zelda" not in shown


def test_summary_files_alone(read):
    result = read({"listings.csv": SUMMARY, "reviews.csv": "listing_id,date\n2,2020-01-01\n"})
    assert (result["neighborhood"], result["property_type"], result["price"]) == (["Hill"], ["Private room"], [80])
    assert "reviews.csv.gz" in result.notices and result["events.user_id"] == []


@pytest.mark.skipif("ALTCG_TEST_DATA" not in os.environ, reason="ALTCG_TEST_DATA does not name the real data")
def test_every_real_folder_reads(read):
    folders = {path.parent for path in Path(os.environ["ALTCG_TEST_DATA"]).glob("*/listings.*")}
    assert folders
    for folder in sorted(folders):
        result = read(folder)
        assert len(set(result["listing_id"])) == result.report.tables["listings"].rows_read
        assert all(0 < rating <= 5 for rating in result["rating"] if rating is not None)
        assert not any("<br" in text for text in result["description"] if text)


def test_case_never_matters(read):
    header, body = OLD.split("\n", 1)
    shouted = body.replace("Pets allowed", "Pets Allowed").replace("kid friendly", "Kid Friendly")
    reviews = REVIEWS.replace("reviewer_id", "Reviewer ID")
    result = read(
        {"Listings.csv": f"{header.upper()}\n{shouted.replace('flexible', 'Flexible')}", "Reviews.csv": reviews}
    )
    plain = read({"listings.csv": OLD})
    for name in ("pets_allowed", "children_allowed", "free_cancellation", "property_type", "room_type"):
        assert result[name] == plain[name]
    assert result.report.events_are_reviews and "reviewer_name" in result.report.describe()


def test_a_file_that_never_states_pets_leaves_them_unknown(read):
    assert read({"listings.csv": NEW.replace("Pets allowed", "Wifi")})["pets_allowed"] == [None] * 3


def test_rooms_keep_their_published_types(read):
    types = ["Room in boutique hotel", "Private room in home", "Shared room"]
    rows = [f"{number},2,0,{name},Private room,30,1125" for number, name in enumerate(types)]
    header = "id,accommodates,number_of_reviews,property_type,room_type,minimum_nights,maximum_nights"
    result = read({"listings.csv": "\n".join([header, *rows])})
    assert (result["property_type"], result["room_type"], result["minimum_nights"]) == (
        types,
        ["private"] * 3,
        [30] * 3,
    )
