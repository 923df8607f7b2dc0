"""The service's routes, filters and limits, on a street whose right answers are plain."""

import shutil
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest

from altcg_core.api import open_home
from altcg_core.errors import AltcgError
from altcg_core.serving.queries import MAX_BODY_BYTES, MAX_IDS, MAX_K, MAX_QUERY_BYTES
from altcg_core.serving.server import check_exposure
from altcg_core.store.home import Home
from tests.builders import altcg, exported, write_data
from tests.serving_world import (
    MARKUP,
    ODD_IDS,
    STREET,
    body_of,
    client_of,
    copy_of,
    ids_of,
    live_of,
    street,
    swap_publication,
)

CONFIG = """
serving.depth = 12
[systems.capped]
sources = ["nearest"]
set.rules.max_per_host = 1
"""
CALENDAR = {
    "listing_id": ["h1", "h1", "h1", "h2", "h3", "h3"],
    "date": ["2030-01-10", "2030-01-11", "2030-01-20", "2030-01-12", "2030-01-09", "2030-01-10"],
    "available": [False, False, False, False, False, True],
}
H0 = "/listings/h0/alternatives"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("street")
    (folder / "altcg.toml").write_text(f"rules.min_open_days = 0\n{CONFIG}")
    systems = [part for name in ("nearest", "lookalike", "capped") for part in ("--system", name)]
    data = write_data(folder / "data", listings=street(), calendar=CALENDAR)
    altcg("run", data, *systems, "--config", folder / "altcg.toml", home=folder / "home")
    return folder / "home"


@pytest.fixture(scope="module")
def client(home):
    return client_of(home)[0]


def test_every_served_list_is_the_exported_one(client, home):
    for listing_id, own in exported(home, "--k", 10).groupby("reference_id"):
        reply = body_of(client.get(f"/listings/{quote(listing_id, safe='')}/alternatives"))
        expected = own.rename(columns={"candidate_id": "listing_id"})[["listing_id", "score", "source"]]
        assert reply.pop("alternatives") == expected.to_dict("records")
        live = live_of(home, "nearest")
        assert reply == {
            "system": "nearest",
            "publication": live.publication,
            "cutoff": str(live.cutoff),
            "order": "stored",
        }


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("k=3&user_id=&check_in=&check_out=&guests=&viewed=&exclude=&explain=", [1, 2, 3]),
        ("k=3&exclude=h1,h3&exclude=nobody&exclude=h4", [2, 5, 6]),
        ("k=3&guests=3", [4, 5, 8]),
        ("k=3&guests=2", [1, 2, 3]),
        ("k=3&check_in=2030-01-10&check_out=2030-01-12", [2, 3, 4]),
        ("k=3&check_in=2030-01-09&check_out=2030-01-13", [4, 5, 6]),
        ("k=3&check_in=2030-01-13&check_out=2030-01-20", [1, 2, 3]),
        ("k=3&check_in=2030-01-20&check_out=2030-01-21&user_id=u&viewed=h3", [2, 4, 5]),
    ],
)
def test_live_filters_drop_listings_and_the_list_is_refilled(client, query, expected):
    assert ids_of(client.get(f"{H0}?{query}")) == [f"h{number}" for number in expected]


def test_a_drained_list_is_refilled_with_look_alikes_that_pass_the_filters(client):
    alternatives = client.get(f"{H0}?k=7&guests=3&exclude=h20&explain=true").json()["alternatives"]
    ids, scores = ([a[name] for a in alternatives] for name in ("listing_id", "score"))
    assert (ids[:4], set(ids[4:])) == (["h4", "h5", "h8", "h12"], {"h16", "h24", "h28"})
    assert [a["source"] for a in alternatives] == ["nearest"] * 4 + ["lookalike"] * 3
    assert [a["why"]["stored_rank"] for a in alternatives] == [4, 5, 8, 12, None, None, None]
    assert scores == sorted(scores, reverse=True)


def test_a_larger_k_never_gives_fewer(client):
    counts = [len(ids_of(client.get(f"{H0}?k={k}&guests=3"))) for k in (7, 12, 13, 300)]
    assert counts == [7, 8, 8, 8]


def test_an_id_that_holds_a_comma_can_be_excluded(client):
    assert set(ids_of(client.get("/listings/7/alternatives?exclude=x,y"))) == set(ODD_IDS) - {"7", "x,y"}


def test_the_cap_on_a_host_holds_after_filters(client):
    ids = ids_of(client.get(f"{H0}?system=capped&exclude=h6"))
    assert len({int(name[1:]) // 3 for name in ids}) == len(ids) > 5


def test_details_and_reasons(client):
    reply = client.get(f"{H0}?k=2&details=true&explain=true").json()
    second = reply["alternatives"][1]
    assert (reply["listing"]["title"], second["title"]) == ("Home h0", MARKUP)
    assert second["distance_km"] == pytest.approx(0.2, abs=1e-3)
    assert (second["why"]["sources"], second["why"]["reasons"][0]) == ({"nearest": 2}, "it is 0.2 km away")


def test_a_new_listing_gets_the_list_that_the_pipeline_gives_its_like(client, home):
    stored = exported(home, "--system", "lookalike", "--k", 10).query("reference_id == 'h9'")
    listing = pd.DataFrame(street()).set_index("listing_id").loc["h9"].to_dict()
    listing |= {"listing_id": "new", "price": f"${listing['price']}.00", "active": "yes", "colour": "red"}
    reply = client.post("/alternatives?exclude=h9", json=listing)
    assert ids_of(reply) == stored.candidate_id.tolist()
    np.testing.assert_allclose([a["score"] for a in reply.json()["alternatives"]], stored.score, rtol=1e-6)
    assert (reply.json()["order"], reply.json()["ignored"]) == ("lookalike", ["colour"])
    assert ids_of(client.post("/alternatives?k=1", json=listing)) == ["h9"]
    assert ids_of(client.post("/alternatives", json=listing | {"listing_id": "h9"})) == stored.candidate_id.tolist()
    assert set(ids_of(client.post("/alternatives?guests=3", json=listing))) == {*STREET[::4], "h5"}


def test_a_new_listing_obeys_the_distance_rule(client):
    assert set(ids_of(client.post("/alternatives", json={"city": "oddtown"}))) == set(ODD_IDS)
    for listing, reason in (
        ({"latitude": 9, "longitude": 20, "city": "Oddtown"}, "The nearest is 111 km away, in Longstreet."),
        ({"city": "Atlantis"}, "No published listing is in Atlantis."),
        ({"city": "Oddtown", "sleeps": 2}, "No listing nearby passes"),
    ):
        reply = client.post("/alternatives?guests=9", json=listing)
        assert (ids_of(reply), reason in reply.json()["notes"]["empty"]) == ([], True)


def test_search(client):
    def found(text, k=10):
        return [row["listing_id"] for row in client.get("/listings", params={"q": text, "k": k}).json()["listings"]]

    assert (found("7", 1), set(found("ODDTOWN")), found("& co"), found(".*")) == (["7"], set(ODD_IDS), ["h2"], [])
    assert len(found("")) == 10


@pytest.mark.parametrize(
    ("address", "body", "status", "message"),
    [
        ("/listings/h99/alternatives", None, 404, "no listing 'h99'"),
        (f"{H0}?system=best", None, 404, "Choose from capped, lookalike, nearest"),
        (f"{H0}?k={MAX_K + 1}", None, 422, f"`k`: Input should be less than or equal to {MAX_K}"),
        (f"{H0}?k=0", None, 422, "`k`"),
        (f"{H0}?guest=2", None, 422, "`guest`"),
        (f"{H0}?check_in=2030-01-01", None, 422, "both check_in and check_out"),
        (f"{H0}?check_in=2030-01-01&check_out=2030-01-01", None, 422, "must be after"),
        (f"{H0}?exclude={'a,' * MAX_IDS}b", None, 422, f"at most {MAX_IDS}"),
        (f"{H0}?viewed={'a,' * MAX_IDS}b", None, 422, f"at most {MAX_IDS}"),
        (f"{H0}?user_id={'a' * MAX_QUERY_BYTES}", None, 414, "at most 16,384 bytes"),
        ("/alternatives", {"title": "a" * MAX_BODY_BYTES}, 413, "Large"),
        ("/alternatives", {"price": "cheap"}, 422, "The listing: column 'price'"),
        ("/alternatives", {"latitude": 95, "longitude": 0}, 422, "latitude"),
        ("/alternatives", {}, 422, "Say where the listing is"),
        ("/alternatives", None, 422, "Give viewed, user_id or both"),
        ("/alternatives/batch?k=300&references=" + "h1," * 10, None, 422, "3,000 listings in all"),
        ("/alternatives", [], 422, "dictionary"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_mistakes_and_excess_get_a_clear_refusal(client, address, body, status, message):
    reply = client.get(address) if body is None else client.post(address, json=body)
    assert (reply.status_code, message in reply.text) == (status, True), reply.text


def test_the_calendar_and_active_reload_without_a_run(home, tmp_path):
    data = shutil.copytree(home.parent / "data", tmp_path / "elsewhere")
    client, service = client_of(copy_of(home, tmp_path), f"serving.data={data}")

    def after(**tables):
        write_data(data, **tables)
        service.watcher.refresh()
        first = ids_of(client.get(f"{H0}?k=2&check_in=2030-02-01&check_out=2030-02-03"))
        return first, client.get("/health").json()["status"]

    listings = pd.DataFrame(street())
    assert after() == (["h1", "h2"], "ok")
    assert after(listings=listings.assign(active=listings.listing_id != "h1")) == (["h2", "h3"], "ok")
    closed = {"listing_id": ["h2"], "date": ["2030-02-02"], "available": ["f"]}
    assert after(calendar=closed) == (["h3", "h4"], "ok")
    assert after(calendar=closed | {"available": ["maybe"]}) == (["h3", "h4"], "stale")
    assert after(calendar=closed, listings=listings[:5]) == (["h3", "h4"], "stale")
    assert after(listings=listings[listings.listing_id != "h3"]) == (["h1", "h4"], "ok")


def test_a_damaged_publication_or_deployment_leaves_the_last_good_one_in_use(home, tmp_path):
    copy = Home(copy_of(home, tmp_path))
    client, service = client_of(copy.folder)
    before, other = body_of(client.get(H0)), live_of(copy.folder, "lookalike").publication
    swap_publication(copy.folder, "nearest", other)
    (copy.store.get(other).path / "ids.keys.npy").unlink()
    service.watcher.refresh()
    assert body_of(client.get(H0)) == before
    assert "altcg_refresh_problems 2.0" in client.get("/metrics").text
    (copy.folder / "deployment.json").write_text("{")
    service.watcher.refresh()
    assert body_of(client.get(H0)) == before


def test_a_publication_that_is_damaged_in_use_is_withdrawn_until_it_is_built_again(home, tmp_path):
    copy = Home(copy_of(home, tmp_path))
    client, service = client_of(copy.folder)
    before = body_of(client.get(H0))
    for artifact, name in (
        (before["publication"], "packed.bytes"),
        (live_of(copy.folder, "nearest").lists, "index.parquet"),
    ):
        with (copy.store.folder / artifact / name).open("r+b") as file:
            file.seek(-20, 2)
            file.write(b"\x01\x02\x03\x04")
    service.watcher.refresh()
    assert (client.get(H0).status_code, client.get("/health").json()["status"]) == (503, "stale")
    assert client_of(copy.folder)[0].get(H0).status_code == 503
    assert "is damaged" in altcg("export", tmp_path / "lists.csv", home=copy.folder, ok=False).stderr
    altcg("run", "--system", "nearest", home=copy.folder)
    service.watcher.refresh()
    assert (body_of(client.get(H0)), client.get("/health").json()["status"]) == (before, "ok")


def test_files_reload_from_a_relative_folder_that_has_production_lists(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    listings = pd.DataFrame(street()).assign(active=lambda table: table.listing_id != "h1")
    write_data(tmp_path / "other", listings=listings, production={"reference_id": ["h0"], "rank": "unreadable"})
    client, service = client_of(copy_of(home, tmp_path), "serving.data=other")
    service.watcher.refresh()
    assert ids_of(client.get(f"{H0}?k=1")) == ["h2"]


def test_a_token_guards_all_that_holds_data(home):
    client, _ = client_of(home, token="s" * 16)
    for address in (H0, "/listings", "/metrics", "/alternatives"):
        assert client.get(address).status_code == 401
    assert client.get(H0, headers={"Authorization": "Bearer " + "t" * 16}).status_code == 401
    assert ids_of(client.get(f"{H0}?k=1", headers={"Authorization": "Bearer " + "s" * 16})) == ["h1"]
    assert {client.get(address).status_code for address in ("/", "/docs", "/health", "/static/style.css")} == {200}


def test_without_a_token_it_stays_on_loopback(client):
    assert [client.get(H0, headers={"Host": host}).status_code for host in ("shop.example", "[::1]:80")] == [400, 200]
    for host, token, message in (("0.0.0.0", None, "needs a token"), ("", None, "needs a token"), ("::1", "abc", "16")):
        with pytest.raises(AltcgError, match=message):
            check_exposure(host, token)


def test_metrics_count_routes_and_hold_no_ids(home):
    client, _ = client_of(home)
    for address in (f"{H0}?user_id=someone", H0, "/listings/h99/alternatives", "/someone"):
        client.get(address)
    text = client.get("/metrics").text
    assert 'altcg_request_seconds_count{route="/listings/{listing_id}/alternatives",status="200"} 2.0' in text
    assert 'altcg_request_seconds_count{route="/listings/{listing_id}/alternatives",status="404"} 1.0' in text
    assert 'altcg_lists_total{order="stored"} 2.0' in text
    assert "someone" not in text


def test_the_notebook_api(home, tmp_path):
    results = open_home(home)
    assert set(results.built().query("live").system) == {"nearest", "lookalike", "capped"}
    stored = results.alternatives("h0", k=3)
    assert (stored.listing_id.to_dict(), stored.title[2]) == ({1: "h1", 2: "h2", 3: "h3"}, MARKUP)
    pd.testing.assert_frame_equal(
        results.lists(k=2, system="lookalike"), exported(home, "--k", 2, "--system", "lookalike")
    )
    live = results.served("h0", k=2, guests=3)
    assert (live.listing_id.tolist(), live.attrs["order"]) == (["h4", "h5"], "stored")
    assert set(results.served({"city": "Oddtown"}).listing_id) == set(ODD_IDS)
    assert results.metrics().query("system == 'nearest' and metric == 'coverage'").value.tolist() == [1]
    with pytest.raises(AltcgError, match="holds no lists"):
        open_home(tmp_path)
