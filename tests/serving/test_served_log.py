"""The loop: lists are served in an A/B test and logged, the next refresh reads them, and user removal reaches them."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from altcg_core.data.logs import read_log
from altcg_core.data.reading import InputSettings, read_input
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.readouts import make_readout
from altcg_core.serving.app import create_app
from altcg_core.serving.service import Service
from altcg_core.serving.worker import Worker
from altcg_core.stages.input import read_tables
from tests.builders import altcg, write_data
from tests.serving_world import copy_of, ids_of, street, wait_until

TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
START, USERS, H0 = TODAY - timedelta(days=2), [f"user-{number}" for number in range(40)], "/listings/h0/alternatives"
TEST = """
[serving.ab_tests.autumn.arms]
control = { system = "nearest", share = 0.5 }
new = { system = "lookalike", share = 0.5 }
"""
EVENTS = pd.DataFrame({"user_id": USERS, "listing_id": "h0", "timestamp": START})


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    (folder / "altcg.toml").write_text("")
    data, systems = write_data(folder / "data", listings=street(), events=EVENTS), "--system nearest --system lookalike"
    altcg("refresh", data, *systems.split(), "--config", folder / "altcg.toml", home=folder / "home")
    return folder / "home"


@pytest.fixture
def home(published, tmp_path):
    return copy_of(published, tmp_path)


@contextmanager
def serving(home, config, start=START):
    """Each call comes a second after the last."""
    (home.parent / "altcg.toml").write_text(config)
    service = Service(Invocation.of(home))
    worker = Worker(service, clock=count(start.replace(tzinfo=UTC).timestamp()).__next__)
    with TestClient(create_app(worker), base_url="http://127.0.0.1") as client:
        yield client, service


def logged(home):
    return pd.concat(map(pd.read_parquet, home.glob("served/*/*.parquet"))).sort_values(["timestamp", "position"])


def impressions(home):
    return read_log(read_tables(Invocation.of(home).project()).path, "impressions").to_pandas()


def test_nothing_is_logged_unless_it_is_switched_on(home):
    with serving(home, "") as (client, _):
        assert len({client.get(f"{H0}?user_id=user-1").json()["list_id"] for _ in range(3)}) == 3
    assert not (home / "served").exists()


def test_every_list_is_logged_as_impressions_that_the_next_refresh_reads(home, tmp_path):
    with serving(home, "serving.log = true") as (client, _):
        replies = [
            client.get(f"{H0}?k=3&user_id=user-1&session_id=s").json(),
            client.get("/alternatives?viewed=h7&k=2&user_id=user-2").json(),
            *client.get("/alternatives/batch?references=h1,h2&k=2&user_id=user-3").json()["lists"],
            client.post("/alternatives?k=2&user_id=user-4", json={"city": "Oddtown"}).json(),
            client.get(f"{H0}?k=2&session_id=has-no-events").json(),
        ]
        empty = client.get("/listings/7/alternatives?guests=99&user_id=user-1").json()
        client.get(f"{H0}?user_id=user-1&log=false")
    shown = {own["list_id"]: [one["listing_id"] for one in own["alternatives"]] for own in replies}
    log = logged(home)
    assert log.groupby("list_id").listing_id.agg(list).to_dict() == shown | {empty["list_id"]: [None]}
    first = log.query("session_id == 's'")
    assert first[["user_id", "reference_id", "position"]].to_numpy().tolist() == [
        ["user-1", "h0", n] for n in (1, 2, 3)
    ]
    assert set(first.timestamp) == {START} and set(first.publication) == {replies[0]["publication"]}

    folder = InputSettings(impressions={"path": str(home / "served")})
    assert read_input(home.parent / "data", folder, tmp_path, 1).tables["impressions"].rows_kept == 13

    # The site's own record of a list wins, and a traveller without events is not read.
    own = first.assign(listing_id="h9")[:1].drop(columns=["system", "publication", "order", "test", "arm"])
    write_data(home.parent / "data", impressions=own)
    expected = dict(list(shown.items())[:-1]) | {replies[0]["list_id"]: ["h9"]}
    assert impressions(home).groupby("list_id").listing_id.agg(list).to_dict() == expected


def test_files_rotate_and_each_finished_day_becomes_one(home):
    for day, calls in ((0, 2), (0, 1), (1, 1), (1, 1)):
        with serving(home, "serving.log = true", START + timedelta(day)) as (client, _):
            for _ in range(calls):
                client.get(f"{H0}?k=1&user_id=user-1")
    assert [len(list(day.iterdir())) for day in sorted(home.glob("served/2*"))] == [1, 2]
    (home / "served" / str(START.date()) / "cut-short.parquet").write_bytes(b"PAR1")
    assert impressions(home).list_id.nunique() == 5
    assert "served log" in altcg("prune", "--set", "serving.log_days=1", home=home).stdout
    assert len(logged(home)) == 2


def test_a_log_that_cannot_be_written_fails_no_request_and_is_written_later(home):
    (home / "served").write_text("a file in the folder's place")
    with serving(home, "serving = { log = true, log_seconds = 0.01 }") as (client, _):
        assert ids_of(client.get(f"{H0}?k=1")) == ["h1"]
        wait_until(lambda: "the served log" in client.get("/health").json()["problems"])
        (home / "served").unlink()
    assert logged(home).listing_id.tolist() == ["h1"]


def test_a_test_follows_the_config_file_and_takes_only_calls_that_leave_it_the_choice(home):
    with serving(home, TEST) as (client, service):

        def arms(query=""):
            replies = [client.get(f"{H0}?user_id={user}{query}").json() for user in USERS]
            return [(reply.get("arm"), reply["system"]) for reply in replies]

        assert set(before := arms()) == {("control", "nearest"), ("new", "lookalike")} and arms("&details=1") == before
        assert set(arms("&system=nearest")) == set(arms("&log=false")) == {(None, "nearest")}
        assert "arm" not in client.get(H0).json() and client.get(f"{H0}?session_id=s").json()["test"] == "autumn"
        for config, status in ((TEST.replace("lookalike", "popular"), "stale"), ("", "ok")):
            (home.parent / "altcg.toml").write_text(config)
            service.watcher.refresh()
            assert (set(arms()), client.get("/health").json()["status"]) == ({(None, "nearest")}, status)
    assert logged(home).list_id.nunique() == 81


def test_user_removal_reaches_the_log_and_the_test_still_counts_everyone(home, tmp_path):
    with serving(home, TEST) as (client, _):
        for user in [*USERS, "new-today"]:
            client.get(f"{H0}?user_id={user}&session_id=visit-of-{user}")
    assert "user-7" in set(impressions(home).user_id)
    later = EVENTS[:1].assign(timestamp=START + timedelta(hours=1))
    write_data(home.parent / "data", events=pd.concat([EVENTS, later]).query("user_id != 'user-7'"))
    altcg("refresh", home=home)
    before, project = logged(home), Invocation.of(home).project()
    assert "travellers of the served log" in altcg("prune", home=home).stdout
    held = [pd.read_parquet(file).to_csv() for file in home.rglob("*.parquet")]
    assert not any("user-7" in text for text in held) and "user-8" in set(impressions(home).user_id)
    kept, erased = (rows for _, rows in logged(home).groupby(logged(home).user_id.str.startswith(" ").to_numpy()))
    assert kept.to_dict("records") == before.query("user_id != 'user-7'").to_dict("records")
    assert set(erased.dropna(axis=1)) == {"list_id", "user_id", "timestamp", "test", "arm"} and len(erased) == 1
    assert make_readout(project, read_tables(project), "autumn").travellers == 41
    # Input that is newer than the live lists' knows a new traveller, who must not be taken for one who has left.
    new = later.assign(user_id="new-today", timestamp=START + timedelta(hours=2))
    write_data(tmp_path / "newer", listings=street(), events=pd.concat([EVENTS, new]).query("user_id != 'user-7'"))
    read_tables(project.changed({"data": str(tmp_path / "newer")}))
    assert "served log" not in altcg("prune", home=home).stdout
    altcg("prune", "--erase-live", home=home)
    assert "new-today" not in set(logged(home).user_id)
