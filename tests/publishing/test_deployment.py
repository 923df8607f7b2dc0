"""The deployment, experiments, edits of the config file, blocks and delistings."""

import json
import re

import pandas as pd
import pytest

from altcg_core.api import open_home
from altcg_core.publishing import following
from tests.builders import altcg, write_data
from tests.serving_world import street
from tests.site import LIVE, NEXT, Site, pairs

OLD = "2025-08-20"
NARROW = ("--set", "rules.radius_km=0.1")


def most_shown(site):
    return site.exported("--k", 10).candidate_id.mode()[0]


def shown_anywhere(site, served=None):
    """The candidates that every way of reading the live lists gives, once they are known to agree."""
    exported = site.exported("--k", 10)
    assert pairs((served or site.serve()).lists()) == pairs(exported) == pairs(open_home(site.home).lists(k=10))
    own = exported[exported.reference_id == exported.reference_id[0]]
    similar = json.loads(site.altcg("similar", own.reference_id[0], "--json").stdout)["alternatives"]
    assert [row["listing_id"] for row in similar] == own.candidate_id.tolist()
    return set(site.exported().candidate_id)


@pytest.mark.parametrize(
    "command",
    [
        ["run", "--cutoff", OLD, *NARROW],
        ["run", *NARROW, "--force"],
        ["run", "--cutoff", OLD],
        ["run", "--system", "nearest"],
        ["run", "--train-days", 5],
        ["refresh", *NARROW],
        ["backfill", "--from", LIVE, "--to", LIVE, *NARROW],
    ],
    ids=lambda command: " ".join(map(str, command)),
)
def test_an_experiment_changes_nothing_that_is_exported_or_refreshed(site, command):
    before, settings = pairs(site.exported()), site.settings()
    assert "Nothing is published" in site.altcg(*command).stdout
    assert pairs(site.exported()) == pairs(site.exported("--cutoff", LIVE)) == before
    site.write(NEXT).altcg("refresh")
    assert (site.settings(), list(site.history().live.lists)) == (settings, ["ibknn"])
    assert site.live().facts["coverage"] > 0.8


def test_an_experiment_is_compared_with_the_live_system_exported_by_name_and_published(site):
    before = pairs(site.exported())
    printed = site.altcg("run", "--set", "rules.radius_km=5", "--name", "near").stdout
    assert re.search(r"^ibknn .*\nlive ", printed, re.MULTILINE)
    assert re.search(r"near .* rules.radius_km=5", site.altcg("status").stdout)
    tried = pairs(site.exported("--experiment", "near"))
    assert tried != before
    assert "Did you mean `near`" in site.altcg("publish", "naer", ok=False).stderr

    site.altcg("run", "--set", "rules.radius_km=8", "--cutoff", OLD)
    printed = site.altcg("publish", "near").stdout
    assert "passed the gate" in printed and "Changed settings: rules.radius_km=5" in printed
    assert (pairs(site.exported()), site.settings()["rules"]) == (tried, {"radius_km": 5})
    assert "\nnear " not in site.altcg("status").stdout
    site.altcg("refresh", "--set", "rules.radius_km=6")
    assert site.invocation().plan_to_publish(None).changes == ["rules.radius_km=6"]
    printed = site.altcg("rollback").stdout
    assert "No longer live" in printed and "Changed settings: rules.radius_km=(default)" in printed
    assert pairs(site.exported()) == before and "rules" not in site.settings()


def test_publishing_the_latest_backtest_builds_lists_from_the_deployments_newest_data(site, tmp_path):
    site.altcg("run", "--set", "rules.radius_km=8", "--cutoff", OLD)
    site.write(NEXT, folder=tmp_path / "next").altcg("refresh", tmp_path / "next")
    site.altcg("publish")
    assert str(site.live().cutoff) == NEXT
    assert (site.settings()["rules"], site.settings()["data"]) == ({"radius_km": 8}, str(tmp_path / "next"))


def test_an_edit_changes_just_its_settings_and_a_rollback_undoes_it_until_it_is_edited_again(site):
    site.altcg("run", "--set", "rules.min_rating=1", "--publish")
    site.edit("rules.radius_km = 20")
    assert re.search(r"next refresh.*\n  rules.radius_km=20", site.altcg("status").stdout)
    site.altcg("refresh")
    assert site.settings()["rules"] == {"min_rating": 1, "radius_km": 20}

    site.altcg("rollback")
    site.write(NEXT).edit("rules.radius_km = 20", "home.keep_cutoffs = 9").altcg("refresh")
    assert (site.settings()["rules"], site.settings()["home"]) == ({"min_rating": 1}, {"keep_cutoffs": 9})
    assert re.search(r"rollback undid.*\n  rules.radius_km=20", site.altcg("status").stdout)
    assert site.invocation().plan(publish=True).declaration.settings["rules"]["radius_km"] == 20
    site.edit("rules.radius_km = 25").altcg("refresh")
    assert site.settings()["rules"]["radius_km"] == 25 and "home" not in site.settings()
    assert site.edit("rules.radius_km = 20").invocation().plan().declaration.settings["rules"]["radius_km"] == 20


def test_another_config_file_is_an_experiment_and_none_means_the_deployments(site, tmp_path):
    (other := tmp_path / "try.toml").write_text("rules.radius_km = 20")
    assert "Nothing is published" in altcg("refresh", "--config", other, home=site.home).stdout
    site.edit("rules.radius_km = 30")
    altcg("refresh", home=site.home)
    assert site.settings()["rules"] == {"radius_km": 30}
    altcg("publish", "--set", "threads=1", "--config", other, home=site.home)
    assert site.settings()["rules"] == {"radius_km": 20} and "threads" not in site.settings()
    plan = site.edit("rules = { radius_km = 30, min_rating = 1 }").invocation().plan()
    assert plan.may_publish and plan.declaration.settings["rules"] == {"radius_km": 20, "min_rating": 1}


def test_systems_join_by_publishing_and_leave_by_retiring(site):
    site.altcg("run", "--system", "ibknn", "--system", "nearest", "--publish")
    served = site.serve()
    site.write(NEXT).altcg("refresh")
    site.altcg("rollback", "--system", "nearest")
    assert [str(site.live(name).cutoff) for name in ("ibknn", "nearest")] == [NEXT, LIVE]

    site.altcg("retire", "nearest")
    assert served.health() == "ok" and list(served.service.watcher.live) == ["ibknn"]
    assert site.invocation().plan().systems == ["ibknn"]
    assert "only published system" in site.altcg("retire", "ibknn", ok=False).stderr
    site.altcg("rollback")
    assert served.health() == "ok" and len(served.service.watcher.live) == 2


def test_a_block_from_the_command_line_outlasts_edits_and_rollbacks(site):
    first, second = site.exported("--k", 10).candidate_id.value_counts().index[:2]
    site.altcg("run", "--set", f"rules.blocked=['{first}']", "--publish")
    site.edit("home.keep_cutoffs = 9", f"rules.blocked = ['{second}']").write(NEXT).altcg("refresh")
    assert not {first, second} & shown_anywhere(site)
    site.altcg("rollback")
    site.altcg("rollback")
    assert not {first, second} & shown_anywhere(site)
    assert {first, second} & shown_anywhere(site.edit()) == {second}


def test_a_block_in_the_config_file_holds_at_once_in_every_publication(site):
    site.write(NEXT).altcg("refresh")
    served, blocked = site.serve(), most_shown(site)
    assert blocked not in shown_anywhere(site.edit(f"rules.blocked = ['{blocked}']"), served)
    assert blocked not in set(site.exported("--cutoff", LIVE).candidate_id)
    site.altcg("rollback")
    assert blocked not in shown_anywhere(site, served) | shown_anywhere(site)
    site.config.write_text("rules.blocked = [")
    assert served.health() == "stale" and blocked not in set(served.lists().candidate_id)
    assert blocked in shown_anywhere(site.edit(), served)


def test_a_home_that_leaves_the_catalog_is_left_out_even_if_the_file_then_breaks(site):
    served, gone = site.serve(), most_shown(site)
    site.write(LIVE, listings=site.listings[site.listings.listing_id != gone])
    assert gone not in shown_anywhere(site, served)
    (site.data / "listings.parquet").write_bytes(b"PAR1")
    assert gone not in shown_anywhere(site, served) | shown_anywhere(site)
    assert gone in shown_anywhere(site.write(LIVE), served)


def test_the_rules_on_order_hold_alike_in_the_service_and_the_export_after_a_block(site):
    site.altcg("run", "--set", "rules.max_per_host=1", "--set", "systems.ibknn.tail_share=0.2", "--publish", "--force")
    blocked = site.exported("--k", 10).candidate_id.value_counts().index[:20].tolist()
    assert not set(blocked) & shown_anywhere(site.edit(f"rules.blocked = {blocked}"))


def test_the_service_tries_again_after_a_passing_fault(site, monkeypatch):
    served, gone = site.serve(), most_shown(site)
    site.write(LIVE, listings=site.listings.assign(active=site.listings.listing_id != gone))
    with monkeypatch.context() as patch:
        patch.setattr(following, "read_watched", lambda *_: open(site.folder / "missing"))  # noqa: SIM115, PTH123
        assert served.health() == "stale"
    assert served.health() == "ok" and gone not in set(served.lists().candidate_id)


def test_live_lists_use_the_newest_catalog_when_the_log_is_late(site):
    gone, late = most_shown(site), pd.Timestamp(NEXT) + pd.Timedelta(days=1)
    new = site.listings[site.listings.listing_id == gone].assign(
        listing_id="new", listed_at=late + pd.Timedelta(hours=9)
    )
    today = pd.concat([site.listings[site.listings.listing_id != gone], new]).assign(snapshot_date=late)
    site.write(NEXT, listings=pd.concat([site.listings.assign(snapshot_date=pd.Timestamp(OLD)), today]))
    site.altcg("run", "--system", "nearest", "--publish")
    lists = site.exported()
    assert {"new", gone} & {*lists.reference_id} == {"new", gone} & {*lists.candidate_id} == {"new"}


def test_the_demos_lists_give_way_to_any_others_and_never_come_back(marketplace, tmp_path):
    site = Site(marketplace, tmp_path)
    demo = write_data(site.home / "simulated" / "2025-01-01-seed-0", listings=site.listings[["listing_id", "city"]])
    site.altcg("refresh", demo, "--system", "popular", "--set", "seed=3")
    served = site.serve()
    site.altcg("run", write_data(site.data, listings=street()), "--system", "nearest", "--cutoff", "2019-01-01")
    assert served.health() == "ok" and list(served.service.watcher.live) == ["nearest"]
    assert "seed" not in site.settings() and "No earlier publication" in site.altcg("rollback", ok=False).stderr
