"""The daily refresh, carrying models over, and what each cutoff reads."""

from datetime import date

import pytest

from altcg_core.publishing.versions import version_of
from altcg_core.stages.input import read_tables
from tests.site import LIVE, NEXT, Site


@pytest.fixture(scope="module")
def ranked(marketplace, tmp_path_factory):
    site = Site(marketplace, tmp_path_factory.mktemp("trained")).write(LIVE)
    site.altcg("refresh", site.data, "--system", "ranked")
    return site


@pytest.fixture
def trained(ranked, tmp_path):
    return ranked.copy(tmp_path)


def carried(site, *assignments, **options):
    """The models that a refresh would carry over, and its notice."""
    models = site.run(*assignments, carries=True, **options).stages.carried("ranked")
    return models, "".join(site.notices)


def test_a_refresh_builds_only_the_present_and_needs_nothing_that_the_models_learned_from(trained):
    store, models = trained.project().home.store, trained.live("ranked").models
    for artifact in store.get(ranker := models.artifacts["ranker"]).lineage().values():
        artifact.drop(artifact.checksums if artifact.name != ranker else ())
    before = trained.write(NEXT).artifacts()

    assert f"models of {LIVE} are carried over" in trained.altcg("refresh").stderr
    live, kinds = trained.live("ranked"), [name.rpartition("-")[0] for name in trained.artifacts() - before]
    assert (str(live.cutoff), live.models) == (NEXT, models)
    assert kinds.count("graph") == 1 and not {"ranker", "truth", "metrics", "findings"} & set(kinds)


def test_models_are_carried_forward_only_while_young_and_under_the_same_settings(trained):
    assert carried(trained.write("2025-10-01"))[0]
    assert not carried(trained, cutoff=date(2025, 10, 2))[0]
    assert not carried(trained, cutoff=date(2025, 9, 24))[0]
    assert carried(trained, "threads=1", "tracking.experiment=other", "gnn.max_steps=3", "rules.blocked=['a']")[0]
    assert "other settings" in carried(trained, "rankers.ensemble.trees=6")[1]


def test_corrected_input_or_damage_calls_for_training_but_a_sliding_export_does_not(trained):
    events = trained.events
    assert carried(trained.write(NEXT, events[events.timestamp.astype(str) >= "2025-07-10 12"]))[0]
    corrected = events.drop(events.index[trained.on("2025-08-05")][:1])
    assert "corrected (events of 2025-08-05)" in carried(trained.write(NEXT, corrected))[1]

    file = next(carried(trained.write(NEXT))[0]["ranker"].path.glob("model.*"))
    file.write_bytes(file.read_bytes()[:-1])
    assert "damaged" in carried(trained)[1]


def test_a_change_touches_just_the_cutoffs_that_read_it(marketplace, tmp_path):
    site = Site(marketplace, tmp_path)
    site.listings = site.snapshots
    project, events = site.project("windows.train_days=10", "windows.test_days=5"), site.events

    def versions(*arguments, **tables):
        site.write(*arguments, **tables)
        read = read_tables(project)
        return [version_of(project, read, ["ibknn"], date(2025, month, 20), judged=True) for month in (8, 9)]

    def changes(*arguments, late_days=0, **tables):
        return [old.changes(new, late_days) for old, new in zip(first, versions(*arguments, **tables), strict=True)]

    late = events.index[site.on("2025-09-24")][:1]
    first = versions("2025-09-25", events.drop(late))
    assert changes("2025-10-01", events.drop(late).sample(frac=1, random_state=0)) == [[], []]
    assert changes("2025-09-26") == [[], ["events of 2025-09-24"]]
    assert changes("2025-09-26", late_days=2) == [[], []]
    assert changes("2025-09-26", events[~site.on("2025-09-24")], late_days=2) == [[], ["events of 2025-09-24"]]

    regrouped = events.drop(late).assign(session_id=events.session_id.mask(site.on("2025-08-15"), events.listing_id))
    assert changes("2025-09-25", regrouped) == [["events of 2025-08-15"], []]
    days = site.listings.snapshot_date.astype(str)
    september = days[days <= "2025-09-20"].max()
    repriced = site.listings.assign(price=site.listings.price.mask(days == september, 1))
    assert changes("2025-09-25", events.drop(late), listings=repriced) == [[], [f"listings of {september}"]]
