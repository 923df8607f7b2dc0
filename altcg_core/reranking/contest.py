"""Deciding whether a kind of model is served: it must clearly beat the stored order on travellers that it never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from altcg_core.lists.candidates import look_up
from altcg_core.ranking.slate import TOP
from altcg_core.reranking.examples import Examples, LabelledRequests, draws_of
from altcg_core.reranking.metrics import paired_summary, place_score, places_of
from altcg_core.reranking.reranker import Model, Reranker
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.reranking.steps import TURN

FEWEST_LISTS, FEWEST_TRAVELLERS = 100, 50
"""The least that a model is fitted to, and the least that an interval is trusted on."""

Fit = Callable[[Sequence[Examples]], Model]


@dataclass(frozen=True)
class Contender:
    """A trained model, and how its kind did on held-out travellers."""

    model: Model
    validated: Model
    """The one that never saw the first share of the travellers."""
    result: dict[str, float]

    def wins(self, settings: RerankerSettings) -> bool:
        result = self.result
        is_clear = result["gain_low"] > settings.least_gain * result["stored_place_score"]
        return is_clear and result["travellers"] >= FEWEST_TRAVELLERS


def shares_of(keys: np.ndarray, settings: RerankerSettings, seed: int) -> np.ndarray:
    """The number of the share with which each traveller is held out."""
    return (draws_of(keys, seed) / settings.validation_share).astype(int)


def contend(
    fit: Fit, examples: Sequence[Examples], folds: Sequence[LabelledRequests], settings: RerankerSettings, seed: int
) -> Contender | None:
    """Fit and judge one kind of model. None if there is too little to learn from, or nothing to judge on.

    `fit` is never handed the travellers that its model is judged on. Where one share of them is too few, the others
    are held out in turn, and the model to serve is then fitted to all.
    """
    models, judged = list[Model](), list[tuple[np.ndarray, ...]]()
    for share in range(int(1 / settings.validation_share)):
        others = [part.take(np.flatnonzero(shares_of(part.keys, settings, seed) != share)) for part in examples]
        if sum(len(part.keys) for part in others) < FEWEST_LISTS:
            break
        models.append(fit(others))
        held_out = (fold.take(np.flatnonzero(shares_of(fold.keys, settings, seed) == share)) for fold in folds)
        judged += [(fold.keys, *_places(models[-1], fold)) for fold in held_out]
        if sum(len(keys) for keys, *_ in judged) >= settings.max_judged:
            break
    if not any(len(keys) for keys, *_ in judged):
        return None
    keys, stored, own = map(np.concatenate, zip(*judged, strict=True))
    result = paired_summary("place_score", place_score(own), place_score(stored), keys)
    result |= {"stored_place_score": place_score(stored).mean(), "next@10": (own < TOP).mean()}
    result |= {"stored_next@10": (stored < TOP).mean(), "rows": sum(len(part.keys) for part in examples)}
    plain = {name: np.asarray(value).item() for name, value in result.items()}
    return Contender(fit(examples) if len(models) > 1 else models[0], models[0], plain)


def _places(model: Model, fold: LabelledRequests) -> tuple[np.ndarray, np.ndarray]:
    """Where the stored order and the model put each request's next listing."""
    is_next = look_up(fold.labels.tags, fold.lists.locate_in(fold.labels), 0) // TURN == 1
    within_reach = fold.lists.each(fold.lists.reduce(np.maximum, is_next))
    lists, is_next = fold.lists.where(within_reach), is_next[within_reach]
    scores = Reranker(model, fold.known).scores(fold.requests, lists)
    return places_of(lists, -lists.positions, is_next), places_of(lists, scores, is_next)
