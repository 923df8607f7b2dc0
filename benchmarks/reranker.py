"""The final re-ranker of `best`, on real impressions (`hotels-rio`) and on simulated bookings.

Real data is found through `ALTCG_TEST_DATA`. `--size validation=1` uses the earlier splits, for choosing settings.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path

import lightgbm as lgb
import numpy as np
from sklearn.metrics import dcg_score

from altcg_core.config.project import Project
from altcg_core.lists.candidates import Candidates
from altcg_core.publishing.invocation import Invocation
from altcg_core.publishing.records import records_of
from altcg_core.reranking.features import NetworkInputs, inputs_of
from altcg_core.reranking.lists import ListBatch, large_enough, with_stored_ranks
from altcg_core.reranking.metrics import ndcg, ndcg_summary
from altcg_core.reranking.network import RerankerNetwork
from altcg_core.reranking.profiles import profiles_of
from altcg_core.reranking.request_log import TASKS
from altcg_core.reranking.scoring import scores_of
from altcg_core.reranking.split import STORED_ORDER, RequestSplit
from altcg_core.stages.cutoff import CutoffStages
from altcg_core.stages.input import read_tables
from altcg_core.stages.reranking import split_after
from altcg_core.store.artifacts import Artifact
from altcg_core.store.home import Home
from altcg_core.store.lists import StoredLists
from altcg_dagster import runs
from benchmarks.marketplace import simulated_folder

CREDIT = "trivago, RecSys Challenge 2019; subset by Santana et al. (MARS-Gym)"


def run(listings: int = 2_000, events: int = 120_000, validation: int = 0) -> dict:
    with built(simulated_folder(listings, events), date(2025, 8 if validation else 9, 1), {"test_days": 30}) as project:
        result: dict = {"simulated": on_bookings(project) | {"listings": listings, "events": events}}
    if "ALTCG_TEST_DATA" not in os.environ:
        return result | {"hotels-rio": "skipped: ALTCG_TEST_DATA is not set"}
    folder = Path(os.environ["ALTCG_TEST_DATA"]) / "hotels-rio"
    windows = json.loads((folder / ("validation.json" if validation else "split.json")).read_text())
    with built(folder, date.fromisoformat(windows.pop("cutoff")), windows) as project:
        return result | {"hotels-rio": on_impressions(project) | {"credit": CREDIT}}


@contextmanager
def built(data: Path, cutoff: date, windows: dict) -> Iterator[Project]:
    with tempfile.TemporaryDirectory() as home:
        plan = Invocation(Home(Path(home)), overrides={"data": str(data), "windows": windows}).plan(["best"])
        runs.run(plan, cutoff, lambda _notice: None)
        yield plan.project


def parts(project: Project) -> tuple[Artifact, RequestSplit, StoredLists]:
    """The re-ranker, the test window's requests, and the finished lists."""
    stages = CutoffStages(project, read_tables(project), records_of(project.home)[0].cutoff)
    model, lists, truth = stages.reranker("best"), stages.lists("best"), stages.truth(0)
    return model, split_after(project, lists, truth), StoredLists(lists.path)


def on_bookings(project: Project) -> dict:
    """Beside a rule that needs no model: put first what the traveller has looked at before."""
    model, split, pool = parts(project)
    network, evaluation = RerankerNetwork.load(model.path), split.evaluation_set([pool], held_out=False)
    profiles, requests = profiles_of(split.view, network.vocabulary)[0], evaluation.log.requests(split.journeys)
    lists = large_enough(split.stored(pool, evaluation.log), profiles, requests)
    history = np.hstack([requests.viewed, requests.earlier]).repeat(lists.lengths, axis=0) == lists.rows[:, None]
    seen_first = np.where(history.any(axis=1), history.shape[1] - history.argmax(axis=1), -lists.scores)
    orders = {STORED_ORDER: -lists.scores, "seen listings first": seen_first}
    orders["re-ranker"] = scores_of([network], profiles, requests, lists)[0]
    about = {"task": evaluation.task, "training_seconds": model.seconds, "serves": model.result.summary["serves"]}
    return about | table(lists, orders, evaluation.relevant, evaluation.log.travellers)


def on_impressions(project: Project) -> dict:
    """Each order sorts the hotels of a displayed list, and is judged on that list's own click."""
    model, split, pool = parts(project)
    network, shown = RerankerNetwork.load(model.path), split.shown()
    clicks = shown.labels(split.journeys, timedelta(microseconds=1))
    profiles, requests = profiles_of(split.view, network.vocabulary)[0], shown.requests(split.journeys)
    lists = with_stored_ranks(shown.shown, split.stored(pool, shown))
    audience = split.view.audience[lists.rows]
    inputs = inputs_of(profiles, requests, lists)
    filled = np.arange(inputs["candidates"].shape[1]) < lists.lengths[:, None]
    rows = flat(inputs, filled.astype(np.float32))[filled]
    orders = {
        STORED_ORDER: np.where(np.isnan(lists.scores), audience, audience.max() + 1_000 - lists.scores),
        "popularity": audience,
        "displayed": shown.shown.scores,
        "lightgbm": lightgbm_for(project, model).predict(rows) + stored_start(rows),
        "re-ranker": scores_of([network], profiles, requests, lists, "click")[0],
    }

    def among(keep: np.ndarray) -> dict:
        kept = lists.where(keep)
        relevant = clicks.where(clicks.locate_in(kept) >= 0)
        judged = np.flatnonzero(relevant.lengths)
        scores = {name: lists.with_scores(own).where(keep).take(judged).scores for name, own in orders.items()}
        return table(kept.take(judged), scores, relevant.take(judged), shown.travellers[judged])

    # A stored list never holds its own listing, so repeated clicks on it are also left out in a second table.
    return {
        "all_lists": among(np.ones(len(lists.rows), bool)),
        "alternatives_only": among((lists.owners >= 0) & (lists.rows != lists.owners)),
        "training_lists": model.result.summary["rows"],
    }


def table(lists: Candidates, orders: dict[str, np.ndarray], relevant: Candidates, travellers: np.ndarray) -> dict:
    values = {name: ndcg(lists, scores, relevant) for name, scores in orders.items()}
    check(lists.with_scores(orders["re-ranker"]), relevant, values["re-ranker"])
    rows = {name: ndcg_summary(own, values[STORED_ORDER], travellers) for name, own in values.items()}
    leads = {name: ndcg_summary(values["re-ranker"], own, travellers) for name, own in values.items()}
    return {name: rows["re-ranker"][name] for name in ("requests", "travellers")} | {
        name: {
            "ndcg@5": [row[part] for part in ("ndcg@5", "low", "high")],
            "lead_of_re-ranker": [leads[name][part] for part in ("gain", "gain_low", "gain_high")],
        }
        for name, row in rows.items()
    }


def check(lists: Candidates, relevant: Candidates, values: np.ndarray) -> None:
    for index in np.flatnonzero(lists.lengths > 1)[:100]:
        own, hits = lists.between(index, index + 1), relevant.between(index, index + 1).rows
        ideal = sum(1 / np.log2(place + 2) for place in range(min(5, len(hits))))
        order = np.lexsort((own.rows, -own.scores))
        plain = dcg_score([np.isin(own.rows[order], hits)], [-np.arange(len(order))], k=5) / ideal
        np.testing.assert_allclose(values[index], plain, atol=1e-6)


def flat(inputs: NetworkInputs, shown: np.ndarray) -> np.ndarray:
    """The network's inputs as one row for each pair."""
    listings = np.hstack([inputs[name] for name in ("listing", "categories", "amenities")], dtype=np.float32)
    asked = np.hstack([inputs["user"], inputs["search"], inputs["has_reference"]])[:, None].repeat(shown.shape[1], 1)
    return np.concatenate([inputs["pair"], listings[inputs["candidates"]], asked, shown[..., None]], axis=2)


def stored_start(rows: np.ndarray) -> np.ndarray:
    """LightGBM starts from the stored order, as the network does."""
    return -np.nan_to_num(rows[:, 0], nan=np.log(100))


def lightgbm_for(project: Project, model: Artifact) -> lgb.Booster:
    """LambdaRank on the network's own lists, whole or just their shown part. Held-out shown lists choose the best."""
    lists = model.input("lists")
    split = split_after(project, lists, model.input("labels"))
    training, held_out = split.batches(StoredLists(lists.path), profiles_of(split.view)[0])

    def dataset(batches: list[ListBatch], whole: bool) -> lgb.Dataset:
        kept = [np.isfinite(batch.log_counts) if whole else batch.shown > 0 for batch in batches]
        rows = np.vstack([flat(b.inputs, b.shown)[own] for b, own in zip(batches, kept, strict=True)])
        labels = np.hstack([b.labels[own] & TASKS["click"] for b, own in zip(batches, kept, strict=True)])
        lengths = np.hstack([own.sum(axis=1) for own in kept])
        return lgb.Dataset(rows, labels, group=lengths[lengths > 0], init_score=stored_start(rows))

    def trained(whole: bool, leaves: int) -> lgb.Booster:
        chosen = {"objective": "lambdarank", "eval_at": [5], "learning_rate": 0.05, "feature_fraction": 0.5}
        chosen |= {"num_leaves": leaves, "num_threads": 1, "verbosity": -1}
        stop = lgb.early_stopping(50, verbose=False)
        return lgb.train(chosen, dataset(training, whole), 500, [dataset(held_out, False)], callbacks=[stop])

    boosters = [trained(whole, leaves) for whole in (True, False) for leaves in (4, 8, 31)]
    return max(boosters, key=lambda booster: booster.best_score["valid_0"]["ndcg@5"])
