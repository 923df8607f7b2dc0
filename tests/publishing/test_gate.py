"""The publish gate, and the model registry."""

import json
from datetime import date, timedelta

import mlflow
import numpy as np
import pandas as pd
import pytest

from altcg_core.data.simulator import simulate
from altcg_core.errors import AltcgError
from altcg_core.publishing.deployment import DeploymentHistory
from altcg_core.runtime.processes import free_port
from tests.site import LIVE, NEXT, Site, pairs


def failing(site, *assignments, system="ibknn", **options):
    return set(site.run(*assignments, systems=[system], **options).gate_failures(system, site.history()))


def test_an_ordinary_next_day_of_old_data_passes(site):
    assert failing(site.write(NEXT), is_refresh=True) == set()


def test_a_sharply_smaller_log_is_refused_but_a_shorter_window_is_not(site):
    assert failing(site.write(NEXT, site.events[::20])) >= {"input_is_complete", "coverage_holds"}
    assert failing(site.write(NEXT), "windows.train_days=50") == set()


@pytest.mark.parametrize(("share", "expected"), [(0.92, set()), (0.88, {"input_is_complete"})])
def test_a_catalog_may_lose_a_tenth_even_if_it_gains_as_many(site, share, expected):
    kept = np.arange(len(site.listings)) < share * len(site.listings)
    site.write(NEXT, listings=site.listings.assign(listing_id=site.listings.listing_id + np.where(kept, "", "-new")))
    assert failing(site) == expected
    assert failing(site, "publishing.max_shrinkage=0.2") == set()


def test_scrambled_events_are_refused_by_recall_unless_few_listings_judge_it(site):
    scrambled = site.events.assign(listing_id=np.random.default_rng(0).permutation(site.events.listing_id))
    assert failing(site.write(NEXT, scrambled)) == {"recall_holds"}
    assert failing(site, "publishing.min_listings=1000") == set()


def test_a_log_that_goes_back_or_stands_still_is_stale(site):
    assert failing(site.write("2025-09-20")) == {"input_is_fresh"}
    assert failing(site.write(LIVE), cutoff=date(2025, 10, 9)) == {"input_is_fresh"}
    with DeploymentHistory.changing(site.invocation().home) as history:
        facts = history.live.lists["ibknn"].facts
        facts["log_end_since"] = str(date.fromisoformat(facts["log_end_since"]) - timedelta(days=4))
    assert (failing(site, is_refresh=True), failing(site)) == ({"input_is_fresh"}, set())


def test_a_dated_catalog_that_has_lost_its_newest_snapshot_is_stale(site):
    days = site.snapshots.snapshot_date
    site.write(NEXT, listings=site.snapshots).altcg("refresh")
    assert failing(site.write(NEXT, listings=site.snapshots[days < days.max()])) == {"input_is_fresh"}


def test_changed_settings_go_through_the_whole_gate(site):
    assert failing(site, "rules.radius_km=0.1") == {"coverage_holds", "recall_holds", "slate_holds"}
    assert failing(site, "rules.radius_km=0.1", system="nearest") == {"coverage_holds"}
    assert "coverage_holds" in site.edit("rules.radius_km = 0.1").altcg("refresh", ok=False).stderr
    assert "rules" not in site.settings()


@pytest.mark.parametrize("measure", ["misfit_share", "host_concentration", "biggest_hub"])
def test_top_10s_that_a_shopper_would_find_far_worse_are_refused(site, measure):
    with DeploymentHistory.changing(site.invocation().home) as history:
        history.live.lists["ibknn"].facts[measure] -= 0.2 * (300 if measure == "biggest_hub" else 1)
    assert (failing(site), failing(site, "publishing.max_slate_rise=0.3")) == ({"slate_holds"}, set())


@pytest.mark.parametrize("same_ids", [False, True])
def test_another_marketplace_is_refused(site, tmp_path, same_ids):
    simulate(tmp_path / "simulated", 300, 9_000, seed=1)
    other, before = Site(tmp_path / "simulated", tmp_path / "other"), site.exported()
    ids = site.listings.listing_id if same_ids else "other-" + other.listings.listing_id
    names = dict(zip(other.listings.listing_id, ids, strict=False))
    other.write(
        NEXT,
        *(
            t.assign(listing_id=t.listing_id.map(names)).dropna(subset="listing_id")
            for t in (other.events, other.listings)
        ),
    )
    refusal = site.altcg("run", other.data, ok=False).stderr
    assert ("same_marketplace" if same_ids else "input_is_complete") in refusal
    site.write(NEXT).altcg("refresh")
    assert site.settings()["data"] == str(site.data)
    assert set(site.exported().reference_id) & set(before.reference_id)


def test_data_in_a_new_folder_is_judged_like_any_and_becomes_the_deployments(site, tmp_path):
    few = site.listings[:30]
    site.write(NEXT, site.events[site.events.listing_id.isin(few.listing_id)], few, tmp_path / "cut")
    assert "input_is_complete" in site.altcg("refresh", tmp_path / "cut", ok=False).stderr
    site.write(NEXT, folder=tmp_path / "whole").altcg("refresh", tmp_path / "whole")
    assert (site.settings()["data"], str(site.live().cutoff)) == (str(tmp_path / "whole"), NEXT)


@pytest.mark.parametrize("share", [0.75, 0.63])
def test_a_catalog_that_is_cut_short_changes_nothing_that_is_served_or_kept(site, share):
    def snapshots():
        return {file: file.read_bytes() for file in site.home.glob("snapshots/*/*.parquet")}

    served, kept, before = site.serve(), snapshots(), pairs(site.exported("--k", 10))
    site.write(LIVE, listings=site.listings[: int(share * len(site.listings))])
    assert "input_is_complete" in site.altcg("refresh", ok=False).stderr
    site.altcg("prune")
    assert (served.health(), snapshots()) == ("stale", kept) and kept
    assert pairs(served.lists()) == pairs(site.exported("--k", 10)) == before
    assert json.loads(site.altcg("similar", before[0][0], "--explain", "--json").stdout)["alternatives"]


def test_lists_from_an_empty_window_never_go_live(site):
    for cutoff in ("2020-01-01", "2026-06-01"):
        assert "nothing to learn from" in site.altcg("run", "--cutoff", cutoff, "--force", "--publish", ok=False).stderr
    (site.data / "events.parquet").unlink()
    assert "input_is_complete" in site.altcg("refresh", ok=False).stderr
    assert str(site.live().cutoff) == LIVE


def test_one_event_from_next_week_does_not_move_the_cutoff(site):
    stray = site.events[:1].assign(timestamp=pd.Timestamp(NEXT, tz=site.events.timestamp.dt.tz) + pd.Timedelta(days=6))
    events = pd.concat([site.events[site.events.timestamp.astype(str) < NEXT], stray])
    site.write("2026", events).altcg("refresh")
    assert str(site.live().cutoff) == NEXT


def test_a_relaxed_gate_holds_for_one_command(site):
    site.write(NEXT, site.events[::2]).altcg(
        "refresh", "--set", "publishing.max_shrinkage=1", "--set", "publishing.max_recall_fall=1"
    )
    site.altcg("publish", "--set", "publishing.max_shrinkage=1")
    assert str(site.live().cutoff) == NEXT and "publishing" not in site.settings()


def test_a_run_that_began_before_a_rollback_does_not_undo_it(site):
    site.altcg("run", "--set", "rules.radius_km=30", "--publish")
    slow = site.write(NEXT).run()
    site.altcg("rollback")
    with pytest.raises(AltcgError, match="deployment changed during this run"):
        slow.publish()


def test_a_refusal_says_why_force_overrides_it_and_a_rollback_holds(site):
    first, served = site.live().publication, site.serve()
    registry = mlflow.MlflowClient(*[f"sqlite:///{site.home / 'mlflow.db'}"] * 2)

    def live_everywhere():
        assert pairs(served.lists()) == pairs(site.exported("--k", 10))
        aliased = registry.get_model_version_by_alias("altcg-ibknn", "live").tags["publication"]
        (name,) = {site.live().publication, served.service.watcher.of("ibknn").publication.name, aliased}
        return name

    assert "No earlier publication" in site.altcg("rollback", ok=False).stderr
    refusal = site.write(NEXT, site.events[::2]).altcg("refresh", ok=False).stderr
    assert "ibknn fails `input_is_complete`: The training events fall" in refusal
    assert live_everywhere() == first
    site.altcg("refresh", "--force")
    assert live_everywhere() != first
    site.altcg("rollback")
    assert live_everywhere() == first
    assert "not_rolled_back" in failing(site)
    assert failing(site.write(NEXT), is_refresh=True) == set()


def test_a_tracking_server_that_is_down_loses_no_work(site, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    address = f"tracking.uri=http://me:secret@127.0.0.1:{free_port()}"
    message = site.write(NEXT).altcg("refresh", "--set", address, ok=False).stderr
    assert "tracking store" in message and "secret" not in message and str(site.live().cutoff) == LIVE
    before = site.artifacts()
    site.altcg("refresh")
    assert (site.artifacts(), str(site.live().cutoff)) == (before, NEXT)


def test_a_deleted_mlflow_experiment_is_restored(site):
    client = mlflow.MlflowClient(f"sqlite:///{site.home / 'mlflow.db'}")
    client.delete_experiment(client.get_experiment_by_name("altcg").experiment_id)
    site.write(NEXT).altcg("refresh")
    assert (str(site.live().cutoff), client.get_experiment_by_name("altcg").lifecycle_stage) == (NEXT, "active")
