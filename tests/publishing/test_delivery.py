"""Sinks that follow the live lists, sources behind a URL, and their passwords."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import dagster as dg
import pandas as pd

from altcg_dagster.definitions import defs
from tests.builders import altcg, write_data
from tests.site import LIVE, NEXT, Site, pairs

SECRET = "hunter2-s3cr3t"


def sink_of(file):
    return f'sinks.shop = {{ url = "sqlite:///{file}", table = "similar", k = 5 }}'


def held(file):
    with closing(sqlite3.connect(file)) as db:
        return sorted(pairs(pd.read_sql("select * from similar", db)))


def test_a_sink_follows_each_publication_and_rollback_and_no_experiment(site):
    file, first = site.folder / "shop.db", sorted(pairs(site.exported("--k", 5)))
    site.edit(sink_of(file)).write(NEXT).altcg("refresh")
    assert held(file) == (second := sorted(pairs(site.exported("--k", 5)))) != first
    site.altcg("refresh", "--set", "rules.radius_km=1")
    assert held(file) == second
    site.altcg("rollback")
    assert held(file) == first
    site.altcg("export", f"sqlite:///{site.folder / 'other.db'}", "--table", "similar", "--k", 5)
    assert held(site.folder / "other.db") == first


def test_a_failed_sink_leaves_the_lists_live_and_is_retried_without_building(site):
    file = site.folder / "later" / "shop.db"
    said = site.edit(sink_of(file)).write(NEXT).altcg("refresh", ok=False).stderr
    assert "The sink shop lacks the live lists" in said and str(site.live().cutoff) == NEXT
    file.parent.mkdir(exist_ok=True)
    before = site.artifacts()
    site.altcg("export")
    assert held(file) == sorted(pairs(site.exported("--k", 5))) and site.artifacts() == before


def test_the_daemon_delivers_after_a_refresh_and_again_after_a_block(site, monkeypatch):
    file, instance = site.folder / "shop.db", dg.DagsterInstance.ephemeral()
    monkeypatch.setenv("ALTCG_HOME", str(site.home))
    site.edit(sink_of(file)).write(NEXT)
    definitions = defs()

    def requests():
        context = dg.build_sensor_context(instance, definitions=definitions)
        return definitions.resolve_sensor_def("outdated_sinks").evaluate_tick(context).run_requests

    definitions.resolve_job_def("refresh").execute_in_process(instance=instance, partition_key=NEXT)
    assert held(file) == sorted(pairs(site.exported("--k", 5))) and requests() == []
    site.edit(sink_of(file), f"rules.blocked = ['{(blocked := held(file)[0][1])}']")
    assert len(requests()) == 1
    definitions.resolve_job_def("deliver").execute_in_process(instance=instance)
    assert blocked not in {candidate for _, candidate, _ in held(file)} and requests() == []


def test_the_daemon_tries_a_failed_delivery_again(site, monkeypatch):
    instance, start = dg.DagsterInstance.ephemeral(), datetime.now(UTC)
    monkeypatch.setenv("ALTCG_HOME", str(site.edit(sink_of(site.folder / "later" / "shop.db")).home))
    definitions, sink, cursor = defs(), dg.AssetSelection.key_prefixes("sinks"), None

    def requested(minutes):
        nonlocal cursor
        at = start + timedelta(minutes=minutes)
        result = dg.evaluate_automation_conditions(definitions, instance, sink, evaluation_time=at, cursor=cursor)
        cursor = result.cursor
        return result.total_requested

    def deliver():
        return (
            definitions.resolve_job_def("deliver").execute_in_process(instance=instance, raise_on_error=False).success
        )

    assert (requested(0), deliver(), requested(10)) == (0, False, 1)
    (site.folder / "later").mkdir()
    assert (deliver(), requested(20)) == (True, 0)


def test_a_refresh_reads_only_recent_events_and_a_source_that_is_down_changes_nothing(marketplace, tmp_path):
    site, file = Site(marketplace, tmp_path), tmp_path / "warehouse.db"
    events = site.events[["user_id", "session_id", "listing_id", "timestamp"]].astype(str)

    def load(until):
        with closing(sqlite3.connect(file)) as db:
            events[events.timestamp < until].to_sql("clicks", db, if_exists="replace", index=False)
            site.listings[["listing_id", "latitude", "longitude"]].to_sql("homes", db, if_exists="replace", index=False)

    tables = [
        f'input.{name} = {{ url = "sqlite:///{file}", query = "select * from {own}" }}'
        for name, own in (("listings", "homes"), ("events", "clicks"))
    ]
    site.edit(*tables, "windows.train_days = 30")
    load(LIVE)
    site.altcg("refresh", "--system", "ibknn")
    load(NEXT)
    site.altcg("refresh")
    read, lists = site.invocation().home.store.get(site.live().input).result.summary, pairs(site.exported())
    assert read["since"] and read["events"] < 0.8 * len(events)
    site.altcg("run")
    assert pairs(site.exported()) == lists
    file.unlink()
    assert "warehouse.db" in site.altcg("refresh", ok=False).stderr and pairs(site.exported()) == lists


def test_no_password_is_stored_or_shown(tmp_path):
    data, home = write_data(tmp_path / "data", listings={"listing_id": list("abc")}), tmp_path / "home"
    (config := tmp_path / "altcg.toml").write_text(f'sinks.shop.url = "postgresql://me:{SECRET}@127.0.0.1:1/shop"')
    said = altcg("run", data, "--system", "nearest", "--config", config, home=home, ok=False).output
    said += altcg("status", home=home).output
    assert "The sink shop lacks" in said and SECRET not in said
    assert [file for file in home.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()] == []
