"""Plugins, through the command line, as their authors run them."""

import importlib
import json
import shutil
import sys
import uuid
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from altcg_core import plugins
from altcg_core.api import open_home
from altcg_core.config.project import Project
from altcg_core.config.registry import BUILT_IN
from altcg_core.config.settings import Settings, merged, read_config
from altcg_core.errors import AltcgError
from altcg_core.plugins.contract import check_on
from altcg_core.runtime.mapped_functions import MappedFunction
from altcg_core.sources.popular import Popular
from altcg_core.stages.cutoff import CutoffStages
from altcg_core.stages.input import read_tables
from altcg_core.store.home import Home
from altcg_core.store.lists import StoredLists
from tests.builders import altcg, as_dicts, exported, random_view, write_data

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"
SMALL = """
plugins = ["example_plugin"]
[systems.ours]
sources = ["ibknn"]
more_sources = ["booked_instead"]
fusion = "borda"
ranker = "ours"
[rankers.ours]
more_features = ["value"]
trees = 3
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A team's folder, with the example plugin beside its settings. The module is forgotten afterwards."""
    shutil.copytree(
        EXAMPLE / "example_plugin", tmp_path / "example_plugin", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "altcg.toml").write_text(SMALL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path
    forget("example_plugin")
    forget("ours")


def forget(package):
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]
    importlib.invalidate_caches()


def test_editing_a_part_rebuilds_what_depends_on_it_and_nothing_else(folder, marketplace):
    home, seen = folder / "home", set()

    def rebuilt(module=None, old="", new=""):
        if module:
            file = folder / "example_plugin" / f"{module}.py"
            assert old in file.read_text()
            file.write_text(file.read_text().replace(old, new))
        forget("example_plugin")
        printed = altcg("run", marketplace, "--system", "ours", "--cutoff", "2025-09-01", "--json", home=home).stdout
        made = {path.name for path in (home / "artifacts").glob("[!.]*")} - seen
        seen.update(made)
        return {name.rpartition("-")[0] for name in made}, json.loads(printed)["lists"]["ours"]

    shown = {"metrics", "findings", "report"}
    after_ranker = {"ranker", "lists", "audit", "publication", "trial"} | shown
    kinds, first = rebuilt()
    assert {"booked_instead", "ibknn"} <= kinds and "booked_instead" in set(exported(home).source)
    assert any("value_saving" in model.read_text() for model in home.glob("artifacts/ranker-*/*.txt"))
    assert rebuilt()[0] == set()
    kinds, doubled = rebuilt(
        "metric", "(candidate.price - reference.price)", "(2 * (candidate.price - reference.price))"
    )
    assert kinds == shown and doubled["price_gap"] == pytest.approx(2 * first["price_gap"])
    assert {"ranker", "lists"} <= rebuilt("features", "lower=1", "lower=2")[0] <= after_ranker
    assert rebuilt("fusion", "101", "51")[0] - after_ranker == {"pool"}
    kinds = rebuilt("source", "'booking'", "'payment'")[0]
    assert kinds - after_ranker == {"booked_instead_pairs", "booked_instead", "pool"}


def test_published_lists_outlive_their_plugin_and_a_refresh_never_swaps_the_system(folder, marketplace):
    home = folder / "home"
    altcg("run", marketplace, "--system", "booked_instead", home=home)
    live = exported(home)
    shutil.rmtree(folder / "example_plugin")
    forget("example_plugin")
    pd.testing.assert_frame_equal(exported(home), live)
    first = live.reference_id[0]
    assert open_home(home).served(first).listing_id.iloc[0] == live.candidate_id[0]
    assert live.candidate_id[0] in altcg("similar", first, "--explain", home=home).stdout
    assert "booked_instead" in altcg("status", home=home).stdout
    assert "example_plugin cannot be imported" in altcg("refresh", home=home, ok=False).output
    altcg("prune", home=home)
    pd.testing.assert_frame_equal(exported(home), live)

    (folder / "altcg.toml").write_text("")
    altcg("run", marketplace, "--system", "ibknn", "--publish", "--force", home=home)
    altcg("rollback", home=home)
    pd.testing.assert_frame_equal(exported(home), live)


def test_parts_own_tables_and_rules_give_the_same_lists_on_a_dask_worker(folder, marketplace):
    data = shutil.copytree(marketplace, folder / "data")
    ids = pd.read_parquet(data / "listings").listing_id.unique()
    vectors = np.random.default_rng(0).random((len(ids), 4)).tolist()
    write_data(data / "embeddings", vectors={"listing_id": ids, "vector": vectors})
    write_data(data / "candidates", theirs={"reference_id": ids, "candidate_id": np.roll(ids, 1), "rank": 1})
    given = merged(read_config(folder / "altcg.toml"), {"data": str(data), "references": {"staged": 20}})
    given["systems"]["ours"] |= {"sources": ["vectors", "theirs"], "boost": "candidate.sleeps / reference.sleeps"}

    def built(home, **cluster):
        project = Project(Home(folder / home), Settings(given | {"cluster": cluster}))
        stages = CutoffStages(project, read_tables(project), date(2025, 9, 1))
        stored = StoredLists(stages.lists("ours").path)
        return as_dicts(stored.read(stored.references)), stages.metrics("ours")["lists"].result.summary

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 1, "threads_per_worker": 1}
    with LocalCluster(processes=True, **local) as cluster:
        on_a_worker = built("one", scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 2
    assert on_a_worker == built("other") and "price_gap" in on_a_worker[1]["lists"]


def test_a_plugin_has_settings_and_its_helpers_count_as_its_code(folder):
    (folder / "ours").mkdir()
    (folder / "ours" / "__init__.py").write_text(
        """
from altcg_core.plugins import Section, SimpleSource

class Options(Section):
    section = "twins"
    most: int = 3

class Twins(SimpleSource):
    name, uses = "twins", (Options,)

    def pairs(self):
        from .helper import pairs
        return pairs(self.listings)
"""
    )
    (helper := folder / "ours" / "helper.py").write_text("pairs = None")
    given = {"plugins": ["ours"], "plugin_folder": str(folder)}
    settings = Settings(given | {"plugin_settings": {"twins": {"most": 5}}})
    options = settings.registry.sources["twins"].uses[0]
    assert settings.of(options).most == 5 and "twins" not in Settings().systems
    assert Settings(given).as_in(settings.identity([options])).of(options).most == 5
    with pytest.raises(AltcgError, match=r"Did you mean `plugin_settings.twins.most`"):
        _ = Settings(given | {"plugin_settings": {"twins": {"mots": 5}}}).systems

    def sent(function):
        return MappedFunction.write(function, folder / uuid.uuid4().hex)

    twins = settings.registry.sources["twins"]
    assert sent(lambda _: settings.of(options).most)(None) == 5
    waiting = [sent(lambda _: settings.seed), sent(lambda _: twins.name)]
    helper.write_text("pairs = 1")
    forget("ours")
    for on_a_worker in waiting:
        with pytest.raises(AltcgError, match="A Dask worker has another version of ours:Twins"):
            on_a_worker(None)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("1 / 0", "cannot be imported: ZeroDivisionError"),
        ("", "holds no source"),
        ("class A(SimpleSource): name = 'a'", "lacks the method `pairs`"),
        ("class A(SimpleSource): name, pairs = 'walk', None", "`walk`, whose name is taken"),
        ("class A(SimpleSource): name, pairs = 'best', None", "one of altcg's systems"),
        ("class A(SimpleSource): name, pairs = '../a', None", "may hold only"),
    ],
)
def test_a_faulty_plugin_is_named(folder, code, words):
    (folder / "ours.py").write_text(f"from altcg_core.plugins import SimpleSource\n{code}")
    with pytest.raises(AltcgError, match=words):
        _ = Settings({"plugins": ["ours"], "plugin_folder": str(folder)}).systems


@pytest.fixture(scope="module")
def view():
    return random_view(2)


@pytest.mark.parametrize("part", [*BUILT_IN.families.values(), *BUILT_IN.fusions.values(), *BUILT_IN.metrics.values()])
def test_the_built_in_parts_keep_the_contract(part, view, quick):
    check_on(part, view, Settings(quick))


class CutsFirst(Popular):
    def retrieve(self, references, rule_filter, k):
        anyone = rule_filter._replace(eligible=rule_filter.eligible | (self.view.catalog.number("active") != 0))
        return plugins.admitted(super().retrieve(references, anyone, k), rule_filter)


class ScalesByBatch(plugins.SimpleFeatures):
    name = "scaled"

    def values(self, reference, candidate):
        return {"price": candidate.price / candidate.price.mean()}


class DropsScores(plugins.SimpleFusion):
    name = "summed"

    def scores(self, ranks, scores, weights):
        return np.sum(ranks, axis=1)


@pytest.mark.parametrize(
    ("part", "words"), [(CutsFirst, "before it cuts"), (ScalesByBatch, "same values"), (DropsScores, "without a score")]
)
def test_the_contract_catches_the_usual_mistakes(part, words, view):
    with pytest.raises((AssertionError, AltcgError), match=words):
        check_on(part, view, Settings())
