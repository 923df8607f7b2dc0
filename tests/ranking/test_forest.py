from concurrent.futures import ThreadPoolExecutor
from typing import Any

import lightgbm
import numpy as np
import pytest

from altcg_core.errors import AltcgError
from altcg_core.ranking.columns import ListingColumn, as_matrix
from altcg_core.ranking.forest import Forest

QUIET = {"verbose": -1, "num_threads": 1}
TINY = np.float32(1e-35)
EXTREMES = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 3e38, -3e38, TINY, -TINY, 2 * TINY, -2 * TINY], np.float32)


def draw_rows(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns 0 to 2 have gaps, which carry signal. Column 3 has few values."""
    rows = rng.normal(size=(count, 6)).astype(np.float32)
    rows[:, 3] = np.rint(rows[:, 3])
    target = np.sin(3 * rows).sum(axis=1) + rows[:, 0] * rows[:, 4]
    gaps = rng.random((count, 3)) < 0.2
    rows[:, :3][gaps] = np.nan
    return rows, target + gaps @ [3, -3, 0]


def train(rows: np.ndarray, target: np.ndarray, trees: int = 3, **settings: Any) -> lightgbm.Booster:
    categorical = settings.pop("categorical", "auto")
    data = lightgbm.Dataset(rows, target, group=[20] * (len(rows) // 20), categorical_feature=categorical)
    return lightgbm.train(QUIET | {"min_data_in_leaf": 2} | settings, data, trees)


def splits_of(booster: lightgbm.Booster) -> list[dict]:
    nodes = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    for node in nodes:
        nodes.extend(node[child] for child in ("left_child", "right_child") if child in node)
    return [node for node in nodes if "threshold" in node]


def awkward_rows(booster: lightgbm.Booster, rng: np.random.Generator) -> np.ndarray:
    """Ordinary rows, extremes, and the float32 values at and beside every threshold."""
    rows, _ = draw_rows(rng, 3_001)
    splits = splits_of(booster)
    for feature, column in enumerate(rows.T):
        edges = np.clip([s["threshold"] for s in splits if s["split_feature"] == feature], -1e38, 1e38).astype("f4")
        awkward = np.concatenate([EXTREMES, edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
        column[1_000:2_500] = rng.choice(awkward, 1_500)
        column[rng.integers(len(rows), size=300)] = rng.choice(EXTREMES, 300)
    return rows


def assert_same_scores(booster: lightgbm.Booster, rng: np.random.Generator) -> None:
    rows = awkward_rows(booster, rng)
    scores = Forest(booster).predict(np.ascontiguousarray(rows.T))
    assert scores.dtype == np.float32
    np.testing.assert_allclose(scores, booster.predict(rows, num_threads=1), rtol=0, atol=1e-4)


@pytest.mark.parametrize("seed", range(16))
def test_scores_equal_lightgbms_for_any_shape(seed: int) -> None:
    rng = np.random.default_rng(seed)
    rows, target = draw_rows(rng, 2_000)
    booster = train(
        rows,
        np.digitize(target, [-1, 1, 3]),
        trees=int(rng.integers(1, 26)),
        objective=["lambdarank", "regression"][seed % 2],
        num_leaves=int(rng.choice([2, 15, 31, 127])),
        max_bin=int(rng.choice([3, 17, 34, 255])),
        use_missing=seed % 4 < 3,
    )
    assert_same_scores(booster, rng)


def test_full_trees_many_thresholds_and_every_kind_of_missing_value() -> None:
    rng = np.random.default_rng(0)
    booster = train(*draw_rows(rng, 6_000), trees=16, num_leaves=256, max_bin=2_000)
    splits = splits_of(booster)
    assert len(splits) == 16 * 255
    assert len({split["threshold"] for split in splits if split["split_feature"] == 0}) > 255
    kinds = {(split["missing_type"], split["default_left"]) for split in splits}
    assert kinds >= {("NaN", True), ("NaN", False), ("None", True)}
    assert any(split["threshold"] >= 1e300 for split in splits)
    assert_same_scores(booster, rng)


def test_a_single_leaf_scores_every_row_alike() -> None:
    rows, _ = draw_rows(np.random.default_rng(0), 100)
    booster = train(rows, np.full(100, 2.5))
    assert not splits_of(booster)
    assert Forest(booster).predict(rows.T).tolist() == [2.5] * 100


def test_trees_after_the_best_iteration_are_left_out() -> None:
    rng = np.random.default_rng(0)
    booster = train(*draw_rows(rng, 500), trees=12)
    booster.best_iteration = 5
    assert booster.num_trees() == 12
    assert_same_scores(booster, rng)


def test_named_columns_may_be_gathered_absent_unknown_or_in_any_order() -> None:
    rng = np.random.default_rng(0)
    booster = train(*draw_rows(rng, 6_000), trees=16, num_leaves=256, max_bin=2_000)
    forest, names = Forest(booster), booster.feature_name()
    for count in (700, 256, 1):  # Other listings each time, whose bins must not be the last ones'.
        listings = awkward_rows(booster, rng)
        chosen = rng.integers(len(listings), size=count, dtype=np.int32)
        columns = {name: ListingColumn(values, chosen) for name, values in zip(names, listings.T, strict=True)}
        columns = {"unknown": np.zeros(count), **columns, names[3]: listings[chosen, 3].astype(np.float64)}
        del columns[names[1]]
        listings[:, 1] = np.nan
        scores = forest.predict_named(reversed(columns.items()), count)
        np.testing.assert_allclose(scores, booster.predict(listings[chosen]), rtol=0, atol=1e-4)
        np.testing.assert_array_equal(as_matrix(columns.items(), names, count), listings[chosen].T)


def test_a_score_does_not_depend_on_the_batch_or_thread() -> None:
    rng = np.random.default_rng(0)
    rows, target = draw_rows(rng, 2_000)
    forest = Forest(train(rows, target, trees=20))
    order = rng.permutation(len(rows))
    batches = np.split(rows[order].T, [0, 1, 8, 263, 519, 776], axis=1)
    with ThreadPoolExecutor(3) as pool:
        scores = np.concatenate(list(pool.map(forest.predict, batches)))
    np.testing.assert_array_equal(scores, forest.predict(rows.T)[order])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"categorical": [3]}, "categorical"),
        ({"zero_as_missing": True}, "zero_as_missing"),
        ({"num_leaves": 257}, "256 leaves"),
        ({"linear_tree": True}, "linear"),
        ({"boosting": "rf", "feature_fraction": 0.5}, "random forest"),
        ({"objective": "multiclass", "num_class": 4}, "classes"),
        ({"objective": "binary"}, "binary"),
        ({"reg_sqrt": True}, "sqrt"),
    ],
)
def test_models_that_would_be_scored_wrongly_are_refused(settings: dict, message: str) -> None:
    rows, target = draw_rows(np.random.default_rng(0), 2_000)
    rows[:, 3] = np.abs(rows[:, 3])
    with pytest.raises(AltcgError, match=message):
        Forest(train(rows, np.digitize(target + 4 * (rows[:, 3] == 1), [-1, 1, 3]), **settings))


def test_feature_names_are_kept_and_the_input_is_checked() -> None:
    rows, target = draw_rows(np.random.default_rng(0), 100)
    forest = Forest(lightgbm.train(QUIET, lightgbm.Dataset(rows, target, feature_name=list("abcdef")), 2))
    assert forest.feature_names == list("abcdef")
    for wrong in (rows, rows.T[:5], rows.T.astype(np.float64), rows[0]):
        with pytest.raises(ValueError, match=r"float32 of shape \(6, rows\)"):
            forest.predict(wrong)
