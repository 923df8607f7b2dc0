"""Recall, NDCG, distance and coverage, for each listing and on average."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from altcg_core.data.catalog import Catalog
from altcg_core.data.comparisons import distance_km
from altcg_core.data.truth import TRUTHS, Outcome
from altcg_core.lists.candidates import Candidates
from altcg_core.runtime.jit import kernel

KS = (5, 10, 50, 100, 200, 300, 500, 1000)
DISTANCE_KS = (5, 10)
_DISCOUNTS = 1 / np.log2(np.arange(2, max(KS) + 2))
RANKING_METRICS = [f"{metric}@{k}" for metric in ("recall", "ndcg") for k in KS]
IPW_KS = (10, 100, 300)
IPW_METRICS = [f"ipw_recall@{k}" for k in IPW_KS]
COLD_METRICS, NEXT_METRICS = ([f"{kind}_recall@{k}" for k in IPW_KS] for kind in ("cold", "next"))

PerListing = dict[str, np.ndarray]


class Judged(NamedTuple):
    """Some references' lists, and what travellers did in the test window."""

    lists: Candidates
    truth: Candidates
    """The listings that were linked to each reference. A tag holds `Outcome` bits."""
    steps: Candidates
    """The listings that were opened straight after each reference, scored by how often."""
    tail: np.ndarray
    """Whether each catalog row is new or long-tail."""
    weights: np.ndarray | None = None
    """Each catalog row's inverse propensity, where there are impressions."""


class Metric(ABC):
    """The base class of measures of a list. Several threads call one instance at once."""

    name: ClassVar[str]

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    @abstractmethod
    def per_listing(self, judged: Judged) -> PerListing:
        """A value for each reference. Those named `lists/NAME` are averaged wherever they are not NaN."""


class Accuracy(Metric):
    """Recall and NDCG against each truth, with each list's length and distances."""

    name = "accuracy"

    def per_listing(self, judged: Judged) -> PerListing:
        return per_listing(judged.lists, judged.truth, self.catalog, judged.weights)


class ColdAndNext(Metric):
    """Recall of new and long-tail listings, and of the next listing that a traveller opened."""

    name = "cold_and_next"

    def per_listing(self, judged: Judged) -> PerListing:
        return cold_and_next(judged.lists, judged.truth, judged.steps, judged.tail)


def per_listing(
    lists: Candidates, truth: Candidates, catalog: Catalog, weights: np.ndarray | None = None
) -> PerListing:
    """Every metric of each reference's list. A ranking metric is NaN with no truth, and 0 for an empty list."""
    values: PerListing = {"reference": lists.references, "length": lists.lengths}
    found = truth.locate_in(lists)
    positions = np.where(found >= 0, found - truth.each(lists.offsets[:-1]), -1)
    for name, outcome in TRUTHS.items():
        relevant = (truth.tags & np.uint8(outcome)) > 0
        scores = _score(truth.offsets, relevant, positions, np.array(KS), _DISCOUNTS)
        values |= {f"{name}/{metric}": column for metric, column in zip(RANKING_METRICS, scores, strict=True)}
        if weights is not None:
            worth = weights[truth.rows] * relevant
            total = np.where(np.isnan(scores[0]), np.nan, truth.reduce(np.add, worth))
            for k, metric in zip(IPW_KS, IPW_METRICS, strict=True):
                values[f"{name}/{metric}"] = truth.reduce(np.add, worth * ((positions >= 0) & (positions < k))) / total
    for k in DISTANCE_KS:
        head = lists.head(k)
        km = distance_km(catalog, head)
        with np.errstate(invalid="ignore"):
            values[f"distance_km@{k}"] = head.reduce(np.add, np.nan_to_num(km)) / head.reduce(np.add, ~np.isnan(km))
    return values


def cold_and_next(lists: Candidates, truth: Candidates, steps: Candidates, tail: np.ndarray) -> PerListing:
    """For each reference: its recall of candidates in the tail, and of the steps that travellers took from it.

    Each is NaN where there is nothing of that kind to find. The other values are what `averages` weighs them by.
    """
    together = truth.where((truth.tags & np.uint8(Outcome.CO_SESSION)) > 0)
    cold, top = together.where(tail[together.rows]), lists.head(10)
    values: PerListing = {
        "steps": steps.reduce(np.add, steps.scores),
        "cold_in_top_10": top.reduce(np.add, tail[top.rows]),
    }
    with np.errstate(invalid="ignore"):
        values["cold_share_of_truth"] = cold.lengths / together.lengths
        for metrics, wanted, worth in (
            (COLD_METRICS, cold, np.ones(len(cold.rows))),
            (NEXT_METRICS, steps, steps.scores),
        ):
            found = wanted.locate_in(lists)
            places = np.where(found >= 0, found - wanted.each(lists.offsets[:-1]), np.inf)
            for k, metric in zip(IPW_KS, metrics, strict=True):
                hits = wanted.reduce(np.add, worth * (places < k))
                values[f"co_session/{metric}"] = hits / wanted.reduce(np.add, worth)
    return values


def averages(values: PerListing) -> dict[str, dict[str, float]]:
    """The mean metrics under each truth's name, over the listings that it judges. `lists` holds what needs no truth."""
    means: dict[str, dict[str, float]] = {}
    for name in TRUTHS:
        judged = ~np.isnan(values[f"{name}/{RANKING_METRICS[0]}"])
        means[name] = {}
        if judged.any():
            own = [column.removeprefix(f"{name}/") for column in values if column.startswith(f"{name}/")]
            present = [metric for metric in own if metric not in (*COLD_METRICS, *NEXT_METRICS)]
            means[name] = {m: float(values[f"{name}/{m}"][judged].mean(dtype=np.float64)) for m in present}
            means[name]["judged"] = int(judged.sum())
    if "steps" in values:
        means["co_session"] |= _cold_and_next_means(values)
    others = {n.removeprefix("lists/"): v for n, v in values.items() if n.startswith(("lists/", "distance_km@"))}
    means["lists"] = {"coverage": float((values["length"] > 0).mean()), "mean_length": float(values["length"].mean())}
    means["lists"] |= {name: float(np.nanmean(own)) for name, own in others.items() if not np.isnan(own).all()}
    return means


def _cold_and_next_means(values: PerListing) -> dict[str, float]:
    """Every step counts alike. `cold_shown` is the tail's share of top-10 places over its share of the truth."""
    means: dict[str, float] = {}
    steps, due = values["steps"], values["cold_share_of_truth"]
    if steps.any():
        means |= {m: np.average(values[f"co_session/{m}"][steps > 0], weights=steps[steps > 0]) for m in NEXT_METRICS}
    if (due > 0).any():
        judged = ~np.isnan(due)
        means |= {metric: values[f"co_session/{metric}"][due > 0].mean() for metric in COLD_METRICS}
        places = max(values["length"][judged].clip(max=10).sum(), 1)
        means["cold_shown"] = values["cold_in_top_10"][judged].sum() / places / due[judged].mean()
    return {name: float(mean) for name, mean in means.items()}


@kernel
def _score(
    offsets: np.ndarray, relevant: np.ndarray, positions: np.ndarray, ks: np.ndarray, discounts: np.ndarray
) -> np.ndarray:
    """Recall at each k, then NDCG at each k. The ideal list comes from the truth, not from what was retrieved."""
    scores, ideal = np.full((2 * len(ks), len(offsets) - 1), np.nan, np.float32), np.cumsum(discounts)
    hits, gains = np.empty(len(ks)), np.empty(len(ks))
    for index in range(len(offsets) - 1):
        hits[:], gains[:], total = 0, 0, 0
        for pair in range(offsets[index], offsets[index + 1]):
            total += relevant[pair]
            if relevant[pair] and positions[pair] >= 0:
                for j, k in enumerate(ks):
                    if positions[pair] < k:
                        hits[j] += 1
                        gains[j] += discounts[positions[pair]]
        if total:
            for j, k in enumerate(ks):
                scores[j, index], scores[len(ks) + j, index] = hits[j] / total, gains[j] / ideal[min(k, total) - 1]
    return scores
