"""Training examples: a history fold's pool, labelled by what happened next, with its negatives thinned out."""

from dataclasses import replace

import numpy as np

from altcg_core import comparisons
from altcg_core.candidates import Candidates, look_up
from altcg_core.data.catalog import Catalog
from altcg_core.data.truth import Outcome
from altcg_core.jit import kernel
from altcg_core.ranking.recipes import Labels, Recipe

HARD_SCORE, MEDIUM_SCORE = 0.7, 0.4
HARD_SHARE, VIOLATOR_SHARE, MEDIUM_SHARE = 0.4, 0.3, 0.2


def examples(
    pool: Candidates, truth: Candidates, catalog: Catalog, recipe: Recipe, radius_km: float, rng: np.random.Generator
) -> Candidates:
    """The pool's positives and sampled negatives, with labels as tags."""
    labels = grades(look_up(truth.tags, pool.locate_in(truth), 0), recipe.labels)
    wanted = np.ceil(pool.reduce(np.add, labels > 0) * recipe.negatives_per_positive).astype(np.int64)
    chosen, left = labels > 0, wanted
    if recipe.negatives == "stratified":
        for share, stratum in strata(pool, catalog, radius_km):
            quota = np.minimum(left, (share * wanted + rng.random(len(wanted))).astype(np.int64))
            drawn = _draw(pool.offsets, stratum & ~chosen, quota, rng.random(len(labels)))
            chosen, left = chosen | drawn, left - pool.reduce(np.add, drawn)
    # Random negatives take their own share, and whatever a stratum could not supply.
    chosen = chosen | _draw(pool.offsets, ~chosen, left, rng.random(len(labels)))
    sampled = replace(pool, tags=labels).where(chosen)
    # LightGBM breaks ties by position, so position must say nothing.
    return sampled.with_scores(rng.random(len(sampled.rows))).top(len(labels) + 1)


def grades(outcomes: np.ndarray, labels: Labels) -> np.ndarray:
    def has(outcome: Outcome) -> np.ndarray:
        return (outcomes & np.uint8(outcome)) > 0

    if labels == "ensemble":
        booked = has(Outcome.BOOKED) | (has(Outcome.LATER) & has(Outcome.BOOKED_IN_SESSION))
        return np.where(booked, 2, has(Outcome.LATER)).astype(np.uint8)
    if labels == "long_tail":
        return np.where(has(Outcome.BOOKED_IN_SESSION), 4, has(Outcome.CO_SESSION)).astype(np.uint8)
    return np.where(has(Outcome.BOOKED | Outcome.BOOKED_IN_SESSION), 2, has(Outcome.CO_SESSION)).astype(np.uint8)


def strata(pool: Candidates, catalog: Catalog, radius_km: float) -> list[tuple[float, np.ndarray]]:
    """The ensemble paper's hard, constraint-violating and medium negatives, each with its share."""
    highest = pool.each(pool.reduce(np.maximum, pool.scores))
    violators = (
        (comparisons.policy_agreement(catalog, pool) < 1)
        | (comparisons.distance_km(catalog, pool) > radius_km / 2)
        | (comparisons.difference(catalog.number("premier"), pool) < 0)
        | (np.abs(comparisons.difference(catalog.number("bedrooms"), pool)) >= 2)
    )
    hard = pool.scores >= HARD_SCORE * highest
    return [
        (HARD_SHARE, hard),
        (VIOLATOR_SHARE, violators),
        (MEDIUM_SHARE, ~hard & (pool.scores >= MEDIUM_SCORE * highest)),
    ]


@kernel
def _draw(offsets: np.ndarray, among: np.ndarray, quota: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """A uniform sample of each list's marked pairs, without replacement."""
    drawn = np.zeros(len(among), np.bool_)
    for index in range(len(quota)):
        left, needed = among[offsets[index] : offsets[index + 1]].sum(), quota[index]
        for pair in range(offsets[index], offsets[index + 1]):
            if among[pair]:
                drawn[pair] = uniform[pair] * left < needed
                needed -= drawn[pair]
                left -= 1
    return drawn
