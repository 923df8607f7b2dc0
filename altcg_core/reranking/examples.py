"""Labelled requests, and the training examples that are drawn from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from altcg_core.lists.candidates import Candidates, look_up
from altcg_core.lists.fusion import merge
from altcg_core.lists.sparse import spans
from altcg_core.reranking.knowledge import Knowledge
from altcg_core.reranking.profiles import Profiles
from altcg_core.reranking.requests import RequestBatch
from altcg_core.reranking.signals import Signals, signals_of
from altcg_core.reranking.steps import SessionSteps

_DENSEST, _FAMILIAR = 0.35, 0.5
"""The chance that a candidate without a label is drawn: at the top of a list, and if it was shown or opened before."""
_WITHOUT_USER, _WITHOUT_STAY = 0.2, 0.1


@dataclass(frozen=True)
class LabelledRequests:
    """The requests of one fold, each with the candidates that the service would order, and what happened next."""

    known: Knowledge
    requests: RequestBatch
    keys: np.ndarray
    lists: Candidates
    """In the stored order, without what the session has seen and homes too small for the party."""
    labels: Candidates
    shown: Candidates

    @classmethod
    def of(
        cls, known: Knowledge, steps: SessionSteps, label_days: float, shown: Candidates | None = None
    ) -> "LabelledRequests":
        requests, seen = steps.requests(known.journeys, known.cutoff), steps.seen()
        lists, shown = known.lists.read(requests.references), shown or Candidates.empty(requests.references)
        too_small = known.profiles.sleeps[lists.rows] < lists.each(requests.stays[:, 0])
        lists, shown = lists.where((lists.locate_in(seen) < 0) & ~too_small), shown.where(shown.locate_in(seen) < 0)
        return cls(known, requests, steps.keys, lists, steps.labels(label_days), shown)

    def take(self, which: np.ndarray) -> "LabelledRequests":
        lists = (own.take(which) for own in (self.lists, self.labels, self.shown))
        return LabelledRequests(self.known, self.requests.take(which), self.keys[which], *lists)


@dataclass(frozen=True)
class Examples:
    """A sample of the candidates of each request that has a label among them, and their signals."""

    profiles: Profiles
    requests: RequestBatch
    keys: np.ndarray
    pairs: Candidates
    """Tags are labels, and scores the chances of a draw."""
    shown: np.ndarray
    signals: Signals

    def take(self, which: np.ndarray) -> "Examples":
        pairs = spans(self.pairs.offsets[which], self.pairs.lengths[which])
        signals = {name: values[pairs] for name, values in self.signals.items()}
        requests, lists = self.requests.take(which), self.pairs.take(which)
        return Examples(self.profiles, requests, self.keys[which], lists, self.shown[pairs], signals)


def examples_of(fold: LabelledRequests, with_shown: bool, seed: int) -> Examples:
    """Draw a fold's examples. `with_shown` joins each stored list with what the site showed, as the paper does."""
    rng, lists = np.random.default_rng([seed, abs(fold.known.cutoff)]), fold.lists
    places = lists.positions
    if with_shown:
        lists = merge([lists, fold.shown], add=False)[0]
        places = look_up(places, lists.locate_in(fold.lists), 0)
    tags, shown = (
        look_up(fold.labels.tags, lists.locate_in(fold.labels), 0),
        with_shown & (lists.locate_in(fold.shown) >= 0),
    )
    by_place = _DENSEST * np.minimum(1, (10 / np.arange(1, places.max(initial=0) + 2)) ** 0.7)
    familiar = shown | (lists.locate_in(_as_lists(lists, fold.requests.earlier)) >= 0)
    chances = np.where(tags > 0, 1, np.where(familiar, _FAMILIAR, by_place[places]))
    pairs = replace(lists, tags=tags).with_scores(chances)
    drawn = (rng.random(len(tags)) < chances) & lists.each(lists.reduce(np.maximum, tags) > 0)
    pairs = pairs.where(drawn)

    labelled = np.flatnonzero(pairs.lengths)
    pairs, requests = pairs.take(labelled), _with_gaps(fold.requests.take(labelled), rng)
    signals = signals_of(fold.known, requests, pairs)
    return Examples(fold.known.profiles, requests, fold.keys[labelled], pairs, shown[drawn], signals)


def signal_names(examples: Sequence[Examples]) -> list[str]:
    """The signals that vary among these examples. The data cannot give the others."""
    varied = (
        n for part in examples for n, v in part.signals.items() if len(v) and np.fmin.reduce(v) < np.fmax.reduce(v)
    )
    return sorted(set(varied))


def draws_of(keys: np.ndarray, seed: int) -> np.ndarray:
    """A number from 0 to 1 for each traveller's key, by which travellers are held out."""
    return (keys * (2 * seed + 1) % 2**32) / 2**32


def _as_lists(like: Candidates, rows: np.ndarray) -> Candidates:
    flat, offsets = rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1]
    return Candidates(like.references, offsets, flat, np.zeros(len(flat)), np.zeros(len(flat))).where(flat >= 0)


def _with_gaps(requests: RequestBatch, rng: np.random.Generator) -> RequestBatch:
    """Callers do not always send the user or the stay, so some requests lose them."""
    nobody, undated = rng.random((2, len(requests.references), 1)) < [[[_WITHOUT_USER]], [[_WITHOUT_STAY]]]
    missing = {"history": 0, "earlier": -1, "earlier_types": -1, "earlier_days": np.inf}
    emptied = {name: np.where(nobody, value, getattr(requests, name)) for name, value in missing.items()}
    return requests._replace(**emptied, stays=np.where(undated, np.nan, requests.stays))
