"""`altcg serve` as a process: under load, under generated requests, and in a browser."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from altcg_core.publishing.publication import build_publication
from tests.builders import exported
from tests.serving_world import (
    MARKUP,
    USER,
    client_of,
    copy_of,
    ids_of,
    live_of,
    reranked_home,
    served,
    stages_of,
    swap_publication,
)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return copy_of(reranked_home(tmp_path_factory.getbasetemp()), tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def address(home):
    with served(home, home / "serve.log") as running:
        yield running


@pytest.fixture(scope="module")
def references(home):
    return exported(home, "--k", 1).reference_id.tolist()


def test_a_publication_under_load_fails_no_request_and_mixes_no_versions(home, address, references):
    stages = stages_of(home)
    old = stages.project.home.store.get(live_of(home, "ranked").publication)
    new = build_publication(stages.project, "ranked", stages.lists("ibknn"), stages.reranker("ibknn"))
    paths = [f"/listings/{name}/alternatives{query}" for name in references[:20] for query in ("", f"?user_id={USER}")]

    def traveller(number):
        replies, since_new = [], 0
        with closing(HTTPConnection(address.removeprefix("http://"), timeout=120)) as connection:
            for turn in range(20_000):
                if (number, turn) == (0, 100):
                    swap_publication(home, "ranked", new.name)
                connection.request("GET", path := paths[(number + turn) % len(paths)])
                reply = connection.getresponse()
                assert reply.status == 200
                replies.append((path, json.load(reply) | {"list_id": None}))
                if (since_new := since_new + (replies[-1][1]["publication"] == new.name)) == 100:
                    break
        return replies

    with ThreadPoolExecutor(4) as pool:
        travellers = list(pool.map(traveller, range(4)))
    expected = {}
    for publication in (new, old):
        swap_publication(home, "ranked", publication.name)
        client, service = client_of(home)
        service.watcher.refresh()
        expected[publication.name] = {path: client.get(path).json() | {"list_id": None} for path in paths}
    assert ids_of(client.get(paths[0])) != [a["listing_id"] for a in expected[new.name][paths[0]]["alternatives"]]
    for replies in travellers:
        assert all(reply == expected[reply["publication"]][path] for path, reply in replies)
        versions = [reply["publication"] == new.name for _, reply in replies]
        assert versions == sorted(versions) and versions[-1] and not versions[0]
    assert USER not in (home / "serve.log").read_text()


def test_generated_requests_get_no_server_error_and_documented_replies(address, references, tmp_path):
    with urlopen(f"{address}/openapi.json") as reply:
        api = json.load(reply)
    # Generated ids and names would nearly all be unknown, which would test little beyond the 404.
    for parameter in (
        p for path in api["paths"].values() for route in path.values() for p in route.get("parameters", [])
    ):
        known = {"listing_id": references[:5], "system": ["ranked", "ibknn"]}.get(parameter["name"])
        parameter["schema"] = {"type": "string", "enum": known} if known else parameter["schema"]
    (tmp_path / "openapi.json").write_text(json.dumps(api))
    checks = "not_a_server_error,response_schema_conformance,status_code_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", "openapi.json", "--url", address, "--seed", "0"]
    command += ["--checks", checks, "--phases", "fuzzing", "--max-examples", "40", "--suppress-health-check", "all"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout
    with urlopen(f"{address}/metrics") as reply:
        metrics = reply.read().decode()
    assert 'route="/alternatives",status="200"' in metrics and 'status="500"' not in metrics


def test_the_explorer(page, address, home, references, tmp_path):
    client, name = client_of(home)[0], references[0]
    reply = client.get(f"/listings/{name}/alternatives?details=true&explain=true")

    def cards(column):
        return page.locator(".list").nth(column).locator(".card").evaluate_all("all => all.map(c => c.dataset.id)")

    faults = []
    page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    expect.set_options(timeout=120_000)
    page.goto(address)
    page.get_by_label("Find a listing").fill(name)
    expect(page.locator("#found .card")).to_have_count(1)
    page.get_by_role("link", name=reply.json()["listing"]["title"]).click()
    expect(page.locator(".list .pin")).to_have_count(10)
    expect(page.locator(".why").first).to_contain_text(reply.json()["alternatives"][0]["why"]["reasons"][0][1:])
    page.screenshot(path=tmp_path / "one-system.png")
    page.get_by_label("Compare with").select_option("ibknn")
    expect(page.locator(".list")).to_have_count(2)
    assert cards(1) == ids_of(client.get(f"/listings/{name}/alternatives?system=ibknn"))
    page.screenshot(path=tmp_path / "two-systems.png")

    page.get_by_label("User id").fill("someone")
    page.get_by_label("User id").blur()
    expect(page.locator(".list h2").last).to_contain_text("Ordered by the final re-ranker")
    page.get_by_label("How many").fill("999")
    page.get_by_label("How many").blur()
    expect(page.get_by_role("alert")).to_contain_text("less than or equal to 300")

    marked = reply.json()
    marked["listing"]["title"] = marked["alternatives"][0]["title"] = MARKUP
    page.route("**/alternatives?*", lambda route: route.fulfill(json=marked))
    page.reload()
    expect(page.locator(".list h3").first).to_have_text(MARKUP)
    assert page.locator("img").count() == 0

    page.goto(f"{address}/docs")
    expect(page.get_by_role("heading", name="POST /alternatives")).to_be_visible()
    expect(page.get_by_role("row", name="k integer, 1 to 300; default 10").first).to_be_visible()
    page.screenshot(path=tmp_path / "reference.png")
    assert not faults
