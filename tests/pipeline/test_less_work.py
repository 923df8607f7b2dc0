"""What a run leaves out to save time, and that its lists stay what they should be."""

import json
from datetime import date

import numpy as np
import pytest

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings, merged
from altcg_core.publishing.backtests import finished
from altcg_core.publishing.records import records_of
from altcg_core.ranking import training
from altcg_core.stages import ranking
from altcg_core.stages.cutoff import CutoffStages
from altcg_core.stages.input import read_tables
from altcg_core.stages.views import catalog_of
from altcg_core.store.home import Home
from altcg_core.store.lists import StoredLists
from tests.builders import as_dicts
from tests.site import LIVE, NEXT, Site

END = date(2025, 10, 1)


def stages_of(data, home, cutoff=END, **settings):
    given = merged({"data": str(data), "rankers": {"best": {"trees": 5, "folds": 2}}, "threads": 1}, settings)
    project = Project(Home(home), Settings(given))
    return CutoffStages(project, read_tables(project), cutoff)


def lists_in(folder):
    stored = StoredLists(folder)
    return stored.read(stored.references)


def test_a_plain_run_judges_a_sample_and_publishes_every_list_with_the_ranker_that_it_judged(marketplace, tmp_path):
    site = Site(marketplace, tmp_path).write(LIVE)
    site.edit("rankers.best = { trees = 5, enough_lists = 50 }", "references.backtest = 100", "reranker.systems = []")
    printed = site.altcg("run", site.data, "--json")
    assert "on a sample of" in printed.stderr
    measures = json.loads(printed.stdout)["lists"]["best"]
    assert "misfit_share" in measures and not {"share_shown", "biggest_hub"} & measures.keys()
    assert "of the catalog, no listing" not in (site.project().home.folder / "report.html").read_text()
    store, live = site.project().home.store, site.live("best")
    backtest = next(record for record in records_of(site.project().home) if record.backtest)
    judged, published = (store.get(record.lists) for record in (backtest, live))
    assert 100 <= judged.result.summary["references"] < 200 < published.result.summary["references"]
    assert judged.inputs["ranker"] == published.inputs["ranker"]
    assert sum(role.startswith("labels") for role in judged.input("ranker").inputs) == 2
    assert not finished(site.invocation().plan(), store.get(live.input))

    assert site.write(NEXT).run(carries=True).stages.carried("best")["ranker"].name == judged.inputs["ranker"]
    # A day that only the backtest's folds read.
    first = store.get(judged.input("ranker").inputs["pool_2"]).input("graph").input("events").settings["start"]
    day = str(np.datetime64(first[:10]) + 2)
    assert not site.write(NEXT, site.events[~site.on(day)]).run(carries=True).stages.carried("best")


def test_thin_labels_or_a_young_log_give_the_live_lists_a_ranker_of_their_own(marketplace, tmp_path):
    def shares(enough, **windows):
        stages = stages_of(marketplace, tmp_path, rankers={"best": {"enough_lists": enough}}, windows=windows)
        stages.judged_before = date(2025, 9, 1)
        return stages.learner("best") is not stages

    assert shares(50)
    assert not shares(5_000)
    assert not shares(50, train_days=3_000)


def test_a_shortlist_keeps_the_top_of_the_whole_pools_order(marketplace, tmp_path, monkeypatch):
    monkeypatch.setattr(ranking, "_CHEAP_PAIRS", 0)
    monkeypatch.setattr(training, "_TREE_EVIDENCE", 100)

    def lists(shortlist):
        system, recipe = {"k": 10, "slate": False}, {"shortlist": shortlist}
        stages = stages_of(marketplace, tmp_path, systems={"best": system}, rankers={"best": recipe})
        return lists_in(stages.lists("best").path), lists_in(stages.pool("best", 0).path)

    (whole, pool), (short, _) = lists(5_000), lists(25)
    found = short.locate_in(whole)
    assert np.mean(whole.locate_in(pool.head(25)) >= 0) < np.mean(found >= 0) < 1
    np.testing.assert_array_equal(short.scores[found >= 0], whole.scores[found[found >= 0]])


def test_look_alikes_are_kept_until_the_catalog_changes_and_equal_fresh_ones(marketplace, tmp_path):
    site = Site(marketplace, tmp_path)
    site.listings.loc[site.listings.index[:9], ["latitude", "longitude"]] = np.nan

    def neighbours(home, day, listings=None):
        stages = stages_of(site.write(day, listings=listings).data, tmp_path / home, date.fromisoformat(day))
        return stages.source("best", "walk", 0).input("neighbours")

    assert not neighbours("daily", LIVE).result.summary["kept_lookalikes"]
    kept, fresh = (neighbours(home, NEXT, site.listings.assign(rating=4)) for home in ("daily", "fresh"))
    assert kept.result.summary["kept_lookalikes"]
    assert as_dicts(lists_in(kept.path / "alike")) == as_dicts(lists_in(fresh.path / "alike"))
    dearer = site.listings.assign(price=site.listings.price + (np.arange(len(site.listings)) == 20))
    assert not neighbours("daily", NEXT, dearer).result.summary["kept_lookalikes"]


@pytest.mark.parametrize("located", [True, False])
def test_the_history_folds_of_a_large_catalog_keep_whole_areas(marketplace, tmp_path, located):
    site = Site(marketplace, tmp_path)
    area = np.arange(len(site.listings)) % 6
    listings = site.listings.assign(latitude=41.0, longitude=area * 20.0 + 1, market=area.astype(str))
    site.write(LIVE, listings=listings if located else listings.drop(columns=["latitude", "longitude"]))
    stages = stages_of(site.data, tmp_path / "home", date.fromisoformat(LIVE), windows={"history_listings": 8 * 90})
    markets = [catalog_of(stages.truth(fold)).table["market"].to_pandas().value_counts() for fold in range(4)]
    assert [len(own) for own in markets] == [6, 2, 2, 2]
    assert all(own.equals(markets[0][own.index]) for own in markets)
    assert len({frozenset(own.index) for own in markets[1:]}) > 1
