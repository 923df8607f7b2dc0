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
from altcg_core.reranking.judging import compared, ndcg
from altcg_core.reranking.lists import Examples, batches_of, joined, large_enough, stored_for
from altcg_core.reranking.moments import TASKS, Moments, Period, alternatives_with, from_impressions, from_sessions
from altcg_core.reranking.network import RerankerNetwork
from altcg_core.reranking.profiles import Profiles
from altcg_core.reranking.scoring import scores_of
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.store.lists import StoredLists

STORED_ORDER = "stored order"
FEWEST_TRAVELLERS = 15
_GOALS = ("booking", "funnel", "click")
_MOST_MOMENTS = 200_000


@dataclass(frozen=True)
class Trial:
    """Requests whose traveller went on to do one task with an alternative."""

    task: str
    moments: Moments
    wanted: Candidates


class RequestSplit:
    """Lists and listings are those of the view's cutoff. Requests and their labels lie between it and `end`."""

    def __init__(
        self, tables: Path, view: AsOfView, end: datetime, settings: RerankerSettings, depth: int, seed: int
    ) -> None:
        self.view, self.period = view, Period(view.window.cutoff, end, settings.label_days)
        self.journeys = journeys_between(tables, view.catalog, view.window.start, end)
        self._tables, self._settings, self._depth, self._seed = tables, settings, depth, seed
        # Held out by traveller, since one booking labels all the requests that led up to it.
        self.held_out = (self.journeys.keys * (2 * seed + 1) % 2**32) / 2**32 < settings.validation_share

    def shown(self) -> Moments:
        return from_impressions(self._tables, self.view.catalog, self.journeys, self.period)

    def trial(self, pools: Sequence[StoredLists], held_out: bool) -> Trial | None:
        """For bookings, or else the deepest task that enough travellers did. The pools' contents play no part."""
        rng, moments = np.random.default_rng(self._seed), from_sessions(self.journeys, self.period)
        among = np.isin(moments.references, reduce(np.intersect1d, [pool.references for pool in pools]))
        moments = moments.sample(among & (self.held_out[moments.travellers] | (not held_out)), _MOST_MOMENTS, rng)
        labels = moments.labels(self.journeys, self.period.horizon)
        for task in _GOALS:
            wanted = alternatives_with(labels, task)
            judged = np.flatnonzero(wanted.lengths)[: self._settings.max_judged]
            if len(np.unique(moments.travellers[judged])) >= FEWEST_TRAVELLERS:
                return Trial(task, moments.take(judged), wanted.take(judged))
        return None

    def judge(
        self, trial: Trial, pool: StoredLists, profiles: Profiles, networks: Mapping[str, RerankerNetwork]
    ) -> dict[str, dict[str, Any]]:
        """The stored order and each network, on just the candidates that the service would have."""
        requests = trial.moments.requests(self.journeys)
        lists = large_enough(self.stored(pool, trial.moments), profiles, requests)
        scores = dict(zip(networks, scores_of(list(networks.values()), profiles, requests, lists), strict=True))
        values = {
            name: ndcg(lists, own, trial.wanted) for name, own in ({STORED_ORDER: -lists.scores} | scores).items()
        }
        return {name: compared(own, values[STORED_ORDER], trial.moments.travellers) for name, own in values.items()}

    def stored(self, pool: StoredLists, moments: Moments) -> Candidates:
        return stored_for(pool, moments.references, self._depth)

    def examples(self, pool: StoredLists, profiles: Profiles) -> tuple[list[Examples], list[Examples]]:
        """For training, and for validation."""
        rng = np.random.default_rng(self._seed)
        opened, shown = from_sessions(self.journeys, self.period), self.shown()
        pooled = np.isin(opened.references, pool.references)
        # Where only a sample of listings has pools, lists that have no reference are sampled alike.
        unanchored = (shown.references < 0) & (rng.random(len(shown)) < pooled.sum() / max(len(opened), 1))
        shown = shown.sample(np.isin(shown.references, pool.references) | unanchored, _MOST_MOMENTS // 2, rng)
        moments = self._most_telling(opened.sample(pooled, _MOST_MOMENTS // 2, rng).then(shown), rng)

        def batches(part: Moments) -> list[Examples]:
            requests, labels = part.requests(self.journeys), part.labels(self.journeys, self.period.horizon)
            lists = joined(large_enough(self.stored(pool, part), profiles, requests), part.shown, labels)
            return batches_of(profiles, requests, lists, part.shown, rng)

        held = self.held_out[moments.travellers]
        return batches(moments.sample(~held, len(held), rng)), batches(moments.sample(held, len(held), rng))

    def _most_telling(self, moments: Moments, rng: np.random.Generator) -> Moments:
        """Within the cap, up to half of the places go to the rare requests that led to a booking."""
        labels, most = moments.labels(self.journeys, self.period.horizon), self._settings.max_lists
        booked = labels.reduce(np.maximum, labels.tags) >= TASKS["booking"]
        bookings = moments.sample(booked, most // 2, rng)
        return bookings.then(moments.sample(~booked & (labels.lengths > 0), most - len(bookings), rng))
