"""`altcg serve` as a process: under load, under generated requests, and with several workers."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pandas as pd
import psutil
import pytest

from altcg_core.publishing.publication import build_publication
from tests.builders import exported
from tests.serving_world import (
    USER,
    client_of,
    copy_of,
    ids_of,
    live_of,
    reranked_home,
    served,
    stages_of,
    swap_publication,
    wait_until,
)

SLOW_CALLS = 6


def get(address):
    try:
        reply = urlopen(address, timeout=180)
    except HTTPError as error:
        reply = error
    with reply:
        return reply.status, reply.read().decode()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return copy_of(reranked_home(tmp_path_factory.getbasetemp()), tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def running(home):
    with served(home / "serve.log", home=home, serving_max_slow_calls=SLOW_CALLS) as address_and_process:
        yield address_and_process


@pytest.fixture(scope="module")
def address(running):
    return running[0]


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
        known = {"listing_id": references[:5], "system": ["ranked", "ibknn"], "references": references[:5]}
        known = (known | {"viewed": references[:5]}).get(parameter["name"])
        parameter["schema"] = {"type": "string", "enum": known} if known else parameter["schema"]
    (tmp_path / "openapi.json").write_text(json.dumps(api))
    checks = "not_a_server_error,response_schema_conformance,status_code_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", "openapi.json", "--url", address, "--seed", "0"]
    command += ["--checks", checks, "--phases", "fuzzing", "--max-examples", "25", "--suppress-health-check", "all"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout
    with urlopen(f"{address}/metrics") as reply:
        metrics = reply.read().decode()
    assert 'route="/alternatives",status="200"' in metrics and 'status="500"' not in metrics


def test_slow_calls_are_bounded_and_a_stopped_slow_lane_delays_no_lookup(running, references):
    (address, process), path = running, f"/listings/{references[0]}/alternatives"
    wait_until(lambda: get(f"{address}/ready")[0] == 200)
    (lane,) = psutil.Process(process.pid).children()
    lane.suspend()
    with ThreadPoolExecutor(SLOW_CALLS + 2) as pool:
        try:
            calls = [pool.submit(get, f"{address}{path}?explain=true") for _ in range(SLOW_CALLS + 2)]
            refused = wait_until(lambda: len(done := [c.result() for c in calls if c.done()]) == 2 and done)
            assert all(status == 503 and "serving.max_slow_calls" in text for status, text in refused)
            assert get(address + path)[0] == 200 and sum(call.done() for call in calls) == 2
        finally:
            lane.kill()
        assert {call.result()[0] for call in calls} == {503}
    assert [get(address + route)[0] for route in ("/ready", "/live", path)] == [503, 200, 200]
    wait_until(lambda: get(f"{address}/ready")[0] == 200)
    assert get(f"{address}{path}?explain=true")[0] == 200


def test_workers_wait_for_lists_follow_the_environment_and_add_up_their_metrics(home, references, tmp_path):
    empty, path = tmp_path / "home", f"/listings/{references[0]}/alternatives?k=1"
    (config := tmp_path / "serve.toml").write_text("serving.log = true")
    with served(tmp_path / "log", home=empty, workers=2, config=config, set='["serving.follow=false"]') as running:
        address, workers = running[0], psutil.Process(running[1].pid)
        assert [get(address + route)[0] for route in ("/live", "/ready", path)] == [200, 503, 503]
        assert "has no published lists" in get(f"{address}/health")[1]
        shutil.copytree(home / "artifacts", empty / "artifacts")
        shutil.copy(home / "deployment.json", empty)
        # One worker is stopped at a time, so that the other takes the connections.
        wait_until(lambda: len(workers.children(recursive=True)) == len(workers.children()) + 2)
        one, other = (child for child in workers.children() if child.children())
        for stopped, calls in ((one, 3), (other, 4)):
            stopped.suspend()
            try:
                wait_until(lambda: get(f"{address}/ready")[0] == 200)
                assert {get(f"{address}{path}&explain={bool(turn)}")[0] for turn in range(calls)} == {200}
                metrics = get(f"{address}/metrics")[1]
            finally:
                stopped.resume()
        assert 'altcg_lists_total{order="stored"} 7.0' in metrics
        everyone = workers.children(recursive=True)
    assert sorted(len(pd.read_parquet(file)) for file in empty.glob("served/*/*.parquet")) == [3, 4]
    wait_until(lambda: not any(own.is_running() and own.status() != psutil.STATUS_ZOMBIE for own in everyone))
