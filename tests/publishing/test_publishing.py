"""The publish gate, the model registry and rollback."""

from dataclasses import replace
from datetime import date, timedelta

import mlflow
import numpy as np
import pytest

from altcg_core.publishing.gate import Proposal
from altcg_core.runtime.processes import free_port
from altcg_core.serving.service import Service
from altcg_core.stages import candidates, folds
from altcg_core.stages.input import read_tables, timeline
from tests.builders import altcg
from tests.exports import Export

LIVE, NEXT = "2025-09-25", "2025-09-26"


def refresh(export, *more, ok=True):
    return altcg("refresh", export.data, "--system", "ibknn", *more, home=export.home, ok=ok)


@pytest.fixture(scope="module")
def published(marketplace, tmp_path_factory):
    export = Export(marketplace, tmp_path_factory.mktemp("published")).write(LIVE)
    refresh(export)
    return export


def proposal(project, cutoff=None, **options):
    tables = read_tables(project)
    cutoff = cutoff or timeline(project, tables).end.date()
    catalog = folds.catalog(project, tables, cutoff, 0)
    graph = folds.graph(project, folds.events(project, tables, catalog, cutoff, 0))
    return Proposal(project, "ibknn", cutoff, candidates.retrieve(project, "ibknn", 1000, graph, {}, None), **options)


def blocking(export, *assignments, **options):
    return {name for name, fault in proposal(export.project(*assignments), **options).faults().items() if fault.blocks}


def test_an_ordinary_next_day_of_old_data_passes(published):
    assert proposal(published.write(NEXT).project(), refresh=True).faults() == {}


def test_a_sharply_smaller_export_is_blocked(published):
    events, listings = published.events, published.listings
    assert {"input_is_complete", "coverage_holds"} <= blocking(published.write(NEXT, events[::20]))
    half = listings[listings.listing_id.isin(listings.listing_id.unique()[::2])]
    published.write(NEXT, events[events.listing_id.isin(half.listing_id)], half)
    assert "listings" in proposal(published.project()).faults()["input_is_complete"].reason


def test_scrambled_events_are_blocked_by_recall_unless_few_listings_judge_it(published):
    scrambled = published.events.assign(listing_id=np.random.default_rng(0).permutation(published.events.listing_id))
    assert blocking(published.write(NEXT, scrambled)) == {"recall_holds"}
    assert blocking(published, "publishing.min_listings=1000") == set()
    assert blocking(published, force=True) == set()


def test_a_log_that_goes_back_or_stands_still_is_stale(published):
    assert blocking(published.write("2025-09-20"), refresh=True) == {"input_is_fresh"}
    assert blocking(published.write(LIVE), cutoff=date(2025, 10, 9)) == {"input_is_fresh"}
    home, live = published.project().home, published.live()
    for days, expected in ((4, {"input_is_fresh"}), (0, set())):
        since = date.fromisoformat(live.origin["end_since"]) - timedelta(days=days)
        home.publish("ibknn", live.cutoff, home.store.get(live.artifact), live.origin | {"end_since": since})
        assert blocking(published, refresh=True) == expected
        assert blocking(published) == set()


def test_chosen_rules_only_warn_and_another_marketplace_is_not_compared(published, marketplace, tmp_path):
    faults = proposal(published.write(LIVE).project("rules.radius_km=0.05")).faults()
    assert not faults["coverage_holds"].blocks and len(faults) == 1

    other = Export(marketplace, tmp_path)
    other.write(NEXT, other.events[::20], other.listings.assign(title="Elsewhere"))
    assert proposal(replace(other.project(), home=published.project().home)).faults() == {}
    other.write(NEXT, other.events[::20])
    assert proposal(replace(other.project(), home=published.project().home)).faults()


def test_a_refusal_says_why_force_overrides_it_and_a_rollback_holds(published):
    export = published
    first, service = export.live().artifact, Service(export.project())
    registry = mlflow.MlflowClient(*[f"sqlite:///{export.home / 'mlflow.db'}"] * 2)

    def live_everywhere():
        service.watcher.refresh()
        aliased = registry.get_model_version_by_alias("altcg-ibknn", "live").tags["publication"]
        (name,) = {export.live().artifact, service.watcher.of("ibknn").publication.name, aliased}
        return name

    assert "No earlier publication" in altcg("rollback", home=export.home, ok=False).stderr
    refusal = refresh(export.write(NEXT, export.events[::2]), "--system", "nearest", ok=False).stderr
    assert "lists of ibknn are not published. `input_is_complete`: They come from" in refusal
    assert live_everywhere() == first and export.live("nearest")

    refresh(export, "--force")
    assert live_everywhere() != first
    to_file = ["export", export.home / "lists.csv", "--system", "ibknn"]
    assert "not the live ones" not in altcg(*to_file, home=export.home).stderr
    altcg("rollback", home=export.home)
    assert live_everywhere() == first
    assert "not the live ones" in altcg(*to_file, home=export.home).stderr
    assert blocking(export, "publishing.max_shrinkage=1", refresh=True) >= {"not_rolled_back"}
    assert blocking(export.write(NEXT), refresh=True) == set()


def test_a_tracking_server_that_is_down_loses_no_work(published, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    address = f"tracking.uri=http://me:secret@127.0.0.1:{free_port()}"
    command = ["refresh", published.write(NEXT).data, "--system", "popular"]
    message = altcg(*command, "--set", address, home=published.home, ok=False).stderr
    assert "tracking store" in message and "secret" not in message and not published.live("popular")
    before = published.artifacts()
    altcg(*command, home=published.home)
    assert [name.rpartition("-")[0] for name in published.artifacts() - before] == ["publication"]
