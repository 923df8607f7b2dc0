"""The prior and its correction, boosts after a ranker, and LightGBM's parameters."""

from datetime import date

import numpy as np
import pytest

from altcg_core.config.project import Project
from altcg_core.config.settings import Settings
from altcg_core.errors import AltcgError
from altcg_core.ranking.features.base import PairBatch
from altcg_core.ranking.linear import LinearModel, Term
from altcg_core.ranking.objective import SoftmaxLoss
from altcg_core.ranking.scoring import Ranker
from altcg_core.ranking.training import TrainingPairs, train
from altcg_core.stages.cutoff import CutoffStages
from altcg_core.stages.input import read_tables
from altcg_core.stages.views import load_view
from altcg_core.store.home import Home
from altcg_core.store.lists import StoredLists
from tests.builders import lists_of


def test_a_term_is_a_weighted_logarithm():
    values = np.append(np.logspace(-6, 6, 200) * np.resize([1, -1], 200), [0, np.nan]).astype(np.float32)
    expected = np.nan_to_num(2 * np.sign(values) * np.log1p(np.abs(values) / 0.1), nan=7)
    found = LinearModel((Term("x", 0.1, 2, 7),)).scores([("x", values), ("other", values)], len(values))
    np.testing.assert_allclose(found, expected, atol=2 * 0.006)


def test_the_linear_derivatives_are_those_of_the_loss():
    pairs = lists_of({0: 1, 1: 0.5, 2: 0.1}, {0: 0.5, 1: 1})
    pairs.tags[:] = [2, 1, 0, 0, 1]
    loss, design = SoftmaxLoss(pairs, (0, 1, 3)), np.random.default_rng(0).normal(size=(2, 5)).astype(np.float32)
    slope, curvature = loss.linear_derivatives(np.zeros(5), design)
    for step, own_slope, own_curvature in zip(0.01 * design, slope, curvature, strict=True):
        assert (loss.total(step) - loss.total(-step)) / 0.02 == pytest.approx(own_slope, abs=1e-3)
        change = loss.linear_derivatives(step, design)[0] - loss.linear_derivatives(-step, design)[0]
        np.testing.assert_allclose(change / 0.02, own_curvature, atol=1e-3)


class Unlike:
    """Travellers choose row 7, which the prior likes least."""

    def columns(self, batch):
        return {"likeness": 1 / (1 + batch.pairs.rows.astype(np.float32)), "pool": np.float32(batch.pairs.rows == 7)}

    def each(self, batch):
        return self.columns(batch).items()


def lead_of_the_chosen(folder, lists, weight=1.0):
    pairs = lists_of(*[dict.fromkeys(range(8), 1)] * lists)
    pairs.tags[:] = pairs.rows == 7
    parts = [TrainingPairs(pairs, Unlike().columns(PairBatch(pairs, {})), np.zeros(lists, bool))]
    (own := folder / f"{lists}-{weight}").mkdir()
    train(parts, Settings().rankers["best"].model_copy(update={"trees": 10}), 0, 1, own, weight)
    scores = Ranker(own, Unlike()).score(PairBatch(lists_of(dict.fromkeys(range(8), 1)), {})).scores
    return scores[7] - scores[0]


def test_the_correction_grows_with_the_evidence_and_has_no_cliff(tmp_path):
    none, one, before, after, many = (lead_of_the_chosen(tmp_path, lists) for lists in (0, 1, 49, 50, 2_000))
    assert none == pytest.approx(-0.6 * np.log(8), abs=0.01)
    assert none < one < none + 0.2 and before < after < before + 0.05 and many > 3
    assert lead_of_the_chosen(tmp_path, 50, 0.02) == pytest.approx(one, abs=0.02)


@pytest.mark.parametrize("name", ["best", "ensemble"])
def test_a_boost_raises_its_homes_share_on_a_ranked_system(marketplace, tmp_path, name):
    def premier_share(**settings):
        system = {"sources": ["ibknn", "nearest"], "ranker": name, "slate": name == "best", "k": 10}
        given = {"data": str(marketplace), "systems": {"own": system}, "rankers": {name: {"trees": 5, "folds": 1}}}
        project = Project(Home(tmp_path), Settings(given | settings))
        stages = CutoffStages(project, read_tables(project), date(2025, 10, 1))
        stored, catalog = StoredLists(stages.lists("own").path), load_view(stages.graph(0).path).catalog
        return np.mean(catalog.number("premier")[stored.read(stored.references).rows] == 1)

    assert premier_share(boosts={"premier": 3}) > 1.2 * premier_share()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"feature_fracton": 0.5}, "Did you mean `feature_fraction`"),
        ({"eta": 0.3}, "ranker's `learning_rate`"),
        ({"max_leaves": 7}, "ranker's `leaves`"),
        ({"linear_tree": True}, "cannot score"),
        ({"feature_fraction": 2}, "less than or equal to 1"),
        ({"subsample": 0.5}, "`bagging_freq`"),
    ],
)
def test_lightgbm_parameters_are_checked_with_the_settings(parameters, message):
    with pytest.raises(AltcgError, match=message):
        _ = Settings({"rankers": {"best": {"lightgbm": parameters}}}).rankers


def test_an_alias_replaces_the_presets_value():
    parameters = Settings({"rankers": {"best": {"lightgbm": {"reg_lambda": 3}}}}).rankers["best"].lightgbm
    assert parameters["lambda_l2"] == 3 and "reg_lambda" not in parameters
