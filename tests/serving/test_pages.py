"""The explorer and `/docs`, in a real browser."""

import re
import shutil
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from altcg_core.publishing.publication import build_publication
from tests.browser import browser
from tests.serving_world import (
    MARKUP,
    USER,
    client_of,
    copy_of,
    ids_of,
    reranked_home,
    served_here,
    stages_of,
    swap_publication,
    wait_until,
)

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return reranked_home(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def client(home):
    return client_of(home)[0]


@pytest.fixture(scope="module")
def address(home):
    with served_here(client_of(home, "serving.follow=false")[1]) as running:
        yield running


@pytest.fixture(scope="module")
def listing(client):
    return client.get("/listings?k=1").json()["listings"][0]


@pytest.fixture(scope="module")
def chromium(home):
    """It starts after the home is built, since Dagster cannot run beside its event loop."""
    with browser() as opened:
        yield opened


@pytest.fixture
def page(chromium):
    """Any error in a script, or request to another site, fails the test."""
    with chromium.new_context() as context:
        own, faults = context.new_page(), []
        own.set_default_timeout(120_000)
        own.on("request", lambda sent: urlsplit(sent.url).hostname in ("127.0.0.1", None) or faults.append(sent.url))
        own.on("pageerror", lambda error: faults.append(error))
        yield own
        assert not faults


def cards(page, within=".list"):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return page.locator(f"{within} .card").evaluate_all("all => all.map(card => card.dataset.id)")


def enter(page, **fields):
    for name, value in fields.items():
        page.locator(f"[name={name}]").fill(str(value))
        page.locator(f"[name={name}]").blur()


def test_the_address_holds_the_view_through_a_reload_a_shared_link_and_the_back_button(page, address, client, listing):
    asked = {"k": "4", "check_in": "2025-10-05", "check_out": "2025-10-07", "guests": "2", "user_id": USER}
    page.goto(f"{address}/#{listing['listing_id']}")
    expect(page.locator(".list .pin")).to_have_count(10)
    page.locator("[name=system]").select_option("ibknn")
    page.get_by_label("Compare with").select_option("ranked")
    enter(page, **asked)
    path = f"/listings/{listing['listing_id']}/alternatives"
    expected = [
        name for own in ("ibknn", "ranked") for name in ids_of(client.get(path, params=asked | {"system": own}))
    ]

    def assert_restored(own):
        expect(own.locator("#subject h2")).to_contain_text(listing["title"])
        assert cards(own) == expected and {name: own.locator(f"[name={name}]").input_value() for name in asked} == asked

    assert_restored(page)
    page.reload()
    assert_restored(page)
    (shared := page.context.new_page()).goto(page.url)
    assert_restored(shared)
    page.locator(".list .pin").first.click()
    expect(page.locator("#subject h2")).not_to_contain_text(listing["listing_id"])
    assert page.locator("#subject small").inner_text() in expected and "guests=2" in page.url
    page.go_back()
    assert_restored(page)


def test_search_counts_its_matches_and_pages_through_them(page, address, client, listing):
    page.goto(address)
    expect(page.locator("#count")).to_contain_text("showing 1 to 24")
    page.get_by_label("Find a listing").fill(listing["city"])
    matches = client.get("/listings", params={"q": listing["city"], "k": 300}).json()
    expect(page.locator("#count")).to_contain_text(f"{matches['total']} listings")
    page.get_by_label("Find a listing").fill("")
    expect(page.locator("#count")).to_have_text(f"{client.get('/listings').json()['total']} listings, showing 1 to 24")
    first = cards(page, "#found")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#count")).to_contain_text("showing 25 to 48")
    page.reload()
    expect(page.locator("#count")).to_contain_text("showing 25 to 48")
    assert first + cards(page, "#found") == [
        own["listing_id"] for own in client.get("/listings?k=48").json()["listings"]
    ]
    page.get_by_label("Find a listing").fill(" ".join(reversed(listing["title"].split()[:8])))
    expect(page.locator("#count")).not_to_contain_text("showing 25")
    expect(page.locator(f'#found [data-id="{listing["listing_id"]}"]')).to_be_visible()


def test_mistakes_get_clear_states_and_no_click_is_lost(page, address, listing):
    page.goto(f"{address}/#{listing['listing_id']}")
    expect(page.locator(".list .card")).to_have_count(10)
    enter(page, guests=0)
    expect(page.get_by_role("alert")).to_have_text("Guests must be a whole number from 1 to 1000.")
    page.get_by_label("Find a listing").fill(listing["listing_id"])
    page.locator("#found a").click()
    expect(page.get_by_role("alert")).to_contain_text("Guests must be")
    enter(page, guests="")
    second = cards(page)[1]

    # Leaving a field asks for new lists, which arrive here between the press and the release.
    page.get_by_label("Guests").fill("1")
    page.locator(".list .card a").nth(1).hover()
    with page.expect_response("**/alternatives?*guests=1*") as asked:
        page.mouse.down()
    asked.value.finished()
    page.mouse.up()
    expect(page.locator("#subject small")).to_have_text(second)
    expect(page.get_by_label("Guests")).to_have_value("1")

    third = cards(page)[2]
    page.locator(".list .card a").nth(2).hover()
    page.get_by_label("Find a listing").fill("co")
    page.mouse.down()
    page.wait_for_timeout(300)
    page.mouse.up()
    expect(page.locator("#subject small")).to_have_text(third)

    page.goto(f"{address}/#nobody%3Cb%3E")
    expect(page.get_by_role("alert")).to_contain_text("No published listing has the id “nobody<b>”")
    assert (page.locator("#subject").inner_text(), page.title(), cards(page)) == ("", "altcg explorer", [])


def test_the_page_says_what_a_list_does_not_take_into_account(page, address, listing):
    page.goto(f"{address}/#{listing['listing_id']}?user_id=someone&check_in=2031-01-01")
    expect(page.locator(".about")).to_contain_text(re.compile("Stored order.*Add a check-out date.*This user has no"))
    enter(page, check_out="2031-01-03", user_id=USER)
    expect(page.locator(".about")).not_to_contain_text("This user has no")
    expect(page.locator(".about")).to_contain_text(re.compile("final re-ranker.*It is not known whether these homes"))


def test_a_session_is_clicked_through_and_a_new_listing_is_described(page, address, client, listing):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{address}/#{listing['listing_id']}")
    page.get_by_role("link", name="Start a session here").click()
    expect(page.locator("#trail li")).to_have_count(1)
    viewed = [listing["listing_id"], cards(page)[1]]
    page.locator(".list .card a").nth(1).click()
    expect(page.locator("#trail li")).to_have_count(2)
    assert cards(page) == ids_of(client.get("/alternatives", params={"viewed": viewed}))
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    page.get_by_role("link", name="New listing").click()
    enter(page, city="Atlantis")
    expect(page.locator(".about")).to_contain_text("No published listing is in Atlantis")
    enter(page, city=listing["city"], sleeps=4, amenities="Pool, Wifi")
    page.get_by_role("button", name="Find alternatives").click()
    described = {"city": listing["city"], "sleeps": 4, "amenities": ["Pool", "Wifi"]}
    assert cards(page) == ids_of(client.post("/alternatives", json=described)) != []


def test_listings_text_stays_text(page, address, client, listing):
    marked = client.get(f"/listings/{listing['listing_id']}/alternatives?details=true&explain=true").json()
    marked["listing"]["title"] = marked["alternatives"][0]["title"] = MARKUP
    page.route("**/alternatives?*", lambda route: route.fulfill(json=marked | {"notes": {"any": MARKUP}}))
    page.goto(f"{address}/#{listing['listing_id']}")
    expect(page.locator(".list h3").first).to_have_text(MARKUP)
    assert page.locator("img").count() == 0


def test_an_open_page_follows_a_new_publication_a_stale_service_and_a_stopped_one(page, home, listing, tmp_path):
    home, token, status = copy_of(home, tmp_path), "s" * 16, page.get_by_role("status")
    stages, service = stages_of(home), client_of(home, "serving.refresh_seconds=1000")[1]
    page.clock.install()

    def soon(locator, text):
        """The page looks every two seconds, on a clock that is moved on here."""
        service.watcher.refresh()
        wait_until(lambda: page.clock.run_for(2_000) or text in locator.inner_text())

    with ExitStack() as running:
        address = running.enter_context(served_here(service, token))
        page.goto(f"{address}/#{listing['listing_id']}")
        page.get_by_label("This service needs its token").fill(token)
        page.get_by_role("button", name="Unlock").click()
        expect(page.locator(".list .card")).to_have_count(10)
        before = cards(page)

        swap_publication(home, "ranked", build_publication(stages.project, "ranked", stages.lists("ibknn"), None).name)
        soon(status, "Other lists have been published")
        assert cards(page) == before
        page.get_by_role("button", name="Show them").click()
        expect(status).to_be_empty()
        assert cards(page) != before

        shutil.rmtree(tmp_path / "data")
        soon(status, "may be out of date")
        page.get_by_text("Cause").click()
        expect(status).to_contain_text(f"{tmp_path / 'data'} does not exist")

        running.close()
        soon(status, "cannot be reached")
        page.locator(".list .card a").first.click()
        expect(page.get_by_role("alert")).to_contain_text("The service cannot be reached. It may have been stopped.")
        running.enter_context(served_here(service, token, urlsplit(address).port))
        soon(page.locator("#results"), "Stored order")


def test_every_example_of_the_api_page_can_be_run_as_it_stands(page, address):
    page.goto(f"{address}/docs")
    routes = page.locator(".opblock").filter(has_text="Alternatives")
    expect(routes).to_have_count(4)
    for route in routes.all():
        route.locator(".opblock-summary-control").click()
        with page.expect_response(re.compile("/alternatives")) as asked:
            route.get_by_role("button", name="Execute").click()
        reply = asked.value.json()
        assert all(own["alternatives"] for own in reply.get("lists", [reply])), reply
        expect(route.locator(".live-responses-table")).to_contain_text("list_id")
