"""The requests that follow one cutoff: those to learn from, and those to be judged on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from altcg_core.data.view import AsOfView
from altcg_core.lists.candidates import Candidates
from altcg_core.reranking.journeys import journeys_between
from altcg_core.reranking.lists import ListBatch, labelled_union, large_enough, read_stored, training_batches
from altcg_core.reranking.metrics import ndcg, ndcg_summary
from altcg_core.reranking.network import RerankerNetwork
from altcg_core.reranking.profiles import Profiles
from altcg_core.reranking.request_log import (
    TASKS,
    RequestLog,
    RequestPeriod,
    from_impressions,
    from_sessions,
    relevant_for,
)
from altcg_core.reranking.scoring import scores_of
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.store.lists import StoredLists

STORED_ORDER = "stored order"
FEWEST_TRAVELLERS = 15
_GOALS = ("booking", "funnel", "click")
_MOST_REQUESTS = 200_000


@dataclass(frozen=True)
class EvaluationSet:
    """The requests on which orders are compared, with the listings that their travellers did `task` with."""

    task: str
    log: RequestLog
    relevant: Candidates


class RequestSplit:
    """The requests between a view's cutoff and `end`, split by traveller into training and held-out ones.

    Lists and listings are those of the cutoff.
    """

    def __init__(
        self, tables: Path, view: AsOfView, end: datetime, settings: RerankerSettings, depth: int, seed: int
    ) -> None:
        self.view, self.period = view, RequestPeriod(view.window.cutoff, end, settings.label_days)
        self.journeys = journeys_between(tables, view.catalog, view.window.start, end)
        self._tables, self._settings, self._depth, self._seed = tables, settings, depth, seed
        # Held out by traveller, since one booking labels all the requests that led up to it.
        self.held_out = (self.journeys.keys * (2 * seed + 1) % 2**32) / 2**32 < settings.validation_share

    def shown(self) -> RequestLog:
        """The period's requests from the `impressions` table."""
        return from_impressions(self._tables, self.view.catalog, self.journeys, self.period)

    def evaluation_set(self, pools: Sequence[StoredLists], held_out: bool) -> EvaluationSet | None:
        """The requests that led to a booking or, if too few did, to the deepest task that enough did.

        None if there is no such task. References must have a list in every pool, but its contents play no part.
        """
        rng, log = np.random.default_rng(self._seed), from_sessions(self.journeys, self.period)
        among = np.isin(log.references, reduce(np.intersect1d, [pool.references for pool in pools]))
        log = log.sample(among & (self.held_out[log.travellers] | (not held_out)), _MOST_REQUESTS, rng)
        labels = log.labels(self.journeys, self.period.horizon)
        for task in _GOALS:
            relevant = relevant_for(labels, task)
            judged = np.flatnonzero(relevant.lengths)[: self._settings.max_judged]
            if len(np.unique(log.travellers[judged])) >= FEWEST_TRAVELLERS:
                return EvaluationSet(task, log.take(judged), relevant.take(judged))
        return None

    def evaluate(
        self, evaluation: EvaluationSet, pool: StoredLists, profiles: Profiles, networks: Mapping[str, RerankerNetwork]
    ) -> dict[str, dict[str, Any]]:
        """The NDCG@5 of the stored order and of each network, on the candidates that the service would have."""
        requests = evaluation.log.requests(self.journeys)
        lists = large_enough(self.stored(pool, evaluation.log), profiles, requests)
        scores = dict(zip(networks, scores_of(list(networks.values()), profiles, requests, lists), strict=True))
        orders, travellers = {STORED_ORDER: -lists.scores} | scores, evaluation.log.travellers
        values = {name: ndcg(lists, own, evaluation.relevant) for name, own in orders.items()}
        return {name: ndcg_summary(own, values[STORED_ORDER], travellers) for name, own in values.items()}

    def stored(self, pool: StoredLists, log: RequestLog) -> Candidates:
        """Each request's stored list, to the depth that the service reads."""
        return read_stored(pool, log.references, self._depth)

    def batches(self, pool: StoredLists, profiles: Profiles) -> tuple[list[ListBatch], list[ListBatch]]:
        """The labelled batches for training, and those for validation."""
        rng = np.random.default_rng(self._seed)
        opened, shown = from_sessions(self.journeys, self.period), self.shown()
        pooled = np.isin(opened.references, pool.references)
        # Where only a sample of listings has pools, lists that have no reference are sampled alike.
        unanchored = (shown.references < 0) & (rng.random(len(shown)) < pooled.sum() / max(len(opened), 1))
        shown = shown.sample(np.isin(shown.references, pool.references) | unanchored, _MOST_REQUESTS // 2, rng)
        log = self._oversample_bookings(opened.sample(pooled, _MOST_REQUESTS // 2, rng).concatenate(shown), rng)

        def batched(part: RequestLog) -> list[ListBatch]:
            requests, labels = part.requests(self.journeys), part.labels(self.journeys, self.period.horizon)
            lists = labelled_union(large_enough(self.stored(pool, part), profiles, requests), part.shown, labels)
            return training_batches(profiles, requests, lists, part.shown, rng)

        held = self.held_out[log.travellers]
        return batched(log.sample(~held, len(held), rng)), batched(log.sample(held, len(held), rng))

    def _oversample_bookings(self, log: RequestLog, rng: np.random.Generator) -> RequestLog:
        """Up to `max_lists` labelled requests, up to half of them the rare ones that led to a booking."""
        labels, most = log.labels(self.journeys, self.period.horizon), self._settings.max_lists
        booked = labels.reduce(np.maximum, labels.tags) >= TASKS["booking"]
        bookings = log.sample(booked, most // 2, rng)
        return bookings.concatenate(log.sample(~booked & (labels.lengths > 0), most - len(bookings), rng))
