"""Training examples: a history fold's pool, labelled by what happened next, with its negatives thinned out."""

from dataclasses import replace

import numpy as np

from altcg_core.data import comparisons
from altcg_core.data.catalog import Catalog
from altcg_core.data.truth import Outcome
from altcg_core.lists.candidates import Candidates, look_up
from altcg_core.ranking.recipes import Labels, Recipe
from altcg_core.runtime.jit import kernel

HARD_SCORE, MEDIUM_SCORE = 0.7, 0.4
HARD_SHARE, VIOLATOR_SHARE, MEDIUM_SHARE = 0.4, 0.3, 0.2
_MOST_POSITIVES = 20

Strata = list[tuple[float, np.ndarray]]


def sample_examples(
    pool: Candidates, truth: Candidates, catalog: Catalog, recipe: Recipe, radius_km: float, rng: np.random.Generator
) -> Candidates:
    """Labelled pairs drawn from each list that has a positive. Tags are labels, and scores the chances of a draw."""
    labels = grades(look_up(truth.tags, pool.locate_in(truth), 0), recipe.labels)
    positives = pool.reduce(np.add, labels > 0)
    if recipe.negatives == "by_rank":
        chances = np.where(
            labels > 0, pool.each(_MOST_POSITIVES / np.maximum(positives, 1)), _chance_at(pool.positions)
        )
        chosen = rng.random(len(labels)) < chances
        chosen &= pool.each(pool.reduce(np.add, chosen & (labels > 0)) > 0)
    else:
        wanted = np.ceil(positives * recipe.negatives_per_positive).astype(np.int64)
        stratified = strata(pool, catalog, radius_km) if recipe.negatives == "stratified" else []
        chosen = _with_negatives(pool, labels > 0, wanted, stratified, rng)
        chances = np.where(labels > 0, 1, pool.each(wanted / np.maximum(pool.lengths - positives, 1)))
    sampled = replace(pool, tags=labels).with_scores(chances.clip(max=1)).where(chosen)
    # LightGBM breaks ties by position, so position must say nothing.
    return sampled.reorder(np.lexsort((rng.random(len(sampled.rows)), sampled.owners)))


def _chance_at(positions: np.ndarray) -> np.ndarray:
    places = np.arange(1, positions.max(initial=0) + 2)
    return (0.24 * np.minimum(1, (10 / places) ** 0.7)).take(positions)


def _with_negatives(
    pool: Candidates, chosen: np.ndarray, wanted: np.ndarray, stratified: Strata, rng: np.random.Generator
) -> np.ndarray:
    left = wanted
    for share, stratum in stratified:
        quota = np.minimum(left, (share * wanted + rng.random(len(wanted))).astype(np.int64))
        drawn = _draw(pool.offsets, stratum & ~chosen, quota, rng.random(len(chosen)))
        chosen, left = chosen | drawn, left - pool.reduce(np.add, drawn)
    # Random negatives take their own share, and whatever a stratum could not supply.
    return chosen | _draw(pool.offsets, ~chosen, left, rng.random(len(chosen)))


def grades(outcomes: np.ndarray, labels: Labels) -> np.ndarray:
    """Each pair's relevance label, from its `Outcome` bits, under one of a recipe's labelling schemes."""

    def has(outcome: Outcome) -> np.ndarray:
        return (outcomes & np.uint8(outcome)) > 0

    if labels == "ensemble":
        booked = has(Outcome.BOOKED) | (has(Outcome.LATER) & has(Outcome.BOOKED_IN_SESSION))
        return np.where(booked, 2, has(Outcome.LATER)).astype(np.uint8)
    if labels == "long_tail":
        return np.where(has(Outcome.BOOKED_IN_SESSION), 4, has(Outcome.CO_SESSION)).astype(np.uint8)
    return np.where(has(Outcome.BOOKED | Outcome.BOOKED_IN_SESSION), 2, has(Outcome.CO_SESSION)).astype(np.uint8)


def strata(pool: Candidates, catalog: Catalog, radius_km: float) -> Strata:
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
