"""Sessions, batches, search, and what a reply says that it could not take into account."""

import pandas as pd
import pytest

from altcg_core.api import open_home
from tests.builders import altcg, write_data
from tests.serving_world import STREET, body_of, client_of, ids_of, street

TITLES = {"h3": "Cozy studio", "h4": "Studio, very cozy", "h5": "Cozy barn", "h6": "Café São João (50%)"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder, listings = tmp_path_factory.mktemp("sessions"), pd.DataFrame(street())
    events = {"user_id": ["ann", "ann", "bob"], "listing_id": ["h21", "h20", "h0"]}
    data = write_data(
        folder / "data",
        listings=listings.assign(title=listings.listing_id.map(TITLES).fillna(listings.title)),
        events=events | {"timestamp": pd.date_range("2025-01-01", periods=3, freq="min")},
        calendar={"listing_id": "h1", "date": ["2030-01-10", "2030-01-20"], "available": [False, True]},
        references={"listing_id": STREET[:-1]},
    )
    options = ("--set", "serving.depth=4", "--set", "rules.min_open_days=0")
    altcg("refresh", data, "--system", "nearest", *options, home=folder / "home")
    return folder / "home"


@pytest.fixture(scope="module")
def client(home):
    return client_of(home)[0]


def test_a_session_gets_the_lists_of_what_it_viewed_without_what_it_viewed(client, home):
    reply = client.get("/alternatives?viewed=h0,h11,gone,h10&k=7&details=true&explain=true")
    ids, scores = ids_of(reply), [own["score"] for own in reply.json()["alternatives"]]
    assert (ids[0], set(ids[1:3]), ids[3:]) == ("h9", {"h8", "h12"}, ["h13", "h1", "h2", "h3"])
    assert scores == sorted(scores, reverse=True) and reply.json()["reference_id"] == "h10"
    assert "'gone'" in reply.json()["notes"]["unknown_viewed"]
    assert open_home(home).served(viewed=["h0", "h11", "h10"], k=7).listing_id.tolist() == ids
    assert set(ids_of(client.get("/alternatives?viewed=h0,h4&guests=3"))) == {*STREET[8::4], "h5"}


def test_a_session_passes_over_a_home_that_has_no_list(client):
    assert ids_of(client.get("/alternatives?viewed=h0,h29&k=2")) == ["h1", "h2"]
    assert len(ids_of(client.get("/alternatives?viewed=h29"))) == 10


def test_a_known_user_needs_no_viewed_homes_and_an_unknown_one_is_said_to_be_so(client):
    known, unknown = (client.get(f"/alternatives?user_id={user}&k=3") for user in ("ann", "zoe"))
    assert (set(ids_of(known)), known.json()["reference_id"]) == ({"h18", "h19", "h22"}, "h20")
    assert (ids_of(unknown), list(unknown.json()["notes"])) == ([], ["unknown_user"])


def test_a_batch_holds_each_references_own_reply(client):
    reply = client.get("/alternatives/batch?references=h7,gone,h0,h7&references=x,y&k=5&guests=3").json()
    assert ([own["reference_id"] for own in reply["lists"]], reply["unknown"]) == (["h7", "h0", "x,y"], ["gone"])
    assert len({own.pop("list_id") for own in reply["lists"]}) == 3
    for own in reply["lists"]:
        assert own == body_of(client.get(f"/listings/{own.pop('reference_id')}/alternatives?k=5&guests=3"))


@pytest.mark.parametrize(
    ("query", "notes"),
    [
        ("check_in=2030-01-10&check_out=2030-01-21", []),
        ("check_in=2030-01-09&check_out=2030-01-11", ["beyond_calendar"]),
        ("check_in=2030-01-20&check_out=2030-01-22", ["beyond_calendar"]),
        ("user_id=ann", ["not_personalised"]),
        ("user_id=ann&rerank=false", []),
    ],
)
def test_a_reply_notes_what_it_could_not_use(client, query, notes):
    assert list(client.get(f"/listings/h0/alternatives?k=1&{query}").json().get("notes", ())) == notes


def test_search_takes_words_in_any_order_and_reaches_every_match(client):
    def found(text, **page):
        reply = client.get("/listings", params={"q": text, **page}).json()
        return [row["listing_id"] for row in reply["listings"]], reply["total"]

    assert found("studio cozy") == found("COZY, longstreet stud") == (["h3", "h4"], 2)
    assert found("joao CAFE (50%)") == found("São") == (["h6"], 1) and found("cozy oddtown") == ([], 0)
    for text, total in (("longstreet", 30), ("", 36)):
        pages = [found(text, k=7, offset=offset) for offset in range(0, 42, 7)]
        assert {count for _, count in pages} == {total} == {len({name for names, _ in pages for name in names})}
