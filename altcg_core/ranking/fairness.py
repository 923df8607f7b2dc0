"""Sharing top-10 places over the catalog, by one adjustment to each listing's score in every list.

A listing loses `exposure * log(1 + the top 10s that it is in)`, and the tail gains a bonus. The penalty changes the
top 10s that it is computed from, so it is found in rounds, on the heads of all the lists.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from altcg_core.data.catalog import Catalog
from altcg_core.lists.candidates import STEPS_A_UNIT, Candidates
from altcg_core.ranking.slate import TOP, Slate, vary
from altcg_core.runtime.parallel import in_parallel

_ROUNDS, _MOST_BONUS = 6, 1.5
_HELD_PAIRS, _SHALLOWEST, _DEEPEST = 60_000_000, 2 * TOP, 100


def head_of(lists: Candidates, references: int) -> Candidates:
    """The part of ranked lists that the rounds look at. It is shorter where the lists of all `references` are many."""
    head = lists.head(int(np.clip(_HELD_PAIRS // references, _SHALLOWEST, _DEEPEST)))
    return replace(head, tags=np.zeros(len(head.rows), np.uint8))


def expected_tail_share(lists: Candidates, tail: np.ndarray) -> np.ndarray:
    """For each list that has candidates, the chance that a traveller's choice is in the tail, by its log-odds."""
    odds = np.exp(lists.scores - lists.each(lists.reduce(np.maximum, lists.scores)))
    filled = lists.lengths > 0
    return lists.reduce(np.add, odds * lists.at(tail))[filled] / lists.reduce(np.add, odds)[filled]


def tail_bonus(expected: float, slate: Slate) -> float:
    """What the tail gains in log-odds, from the mean of `expected_tail_share`.

    It gives the best order for `recall + tail_weight * the tail's own recall`, where a hit in the tail counts for more
    the rarer such hits are.
    """
    return min(float(np.log1p(slate.tail_weight / max(expected, 1e-9))), _MOST_BONUS)


def adjustments(
    heads: Sequence[Candidates],
    catalog: Catalog,
    bonuses: np.ndarray,
    slate: Slate,
    threads: int,
    stands_for: float = 1,
) -> np.ndarray:
    """What to add to each listing's score: its bonus, less the penalty for the top 10s that it then is in.

    Only whole counts pass between shards, so the result does not depend on how the lists are split. Where the lists
    are a sample, each `stands_for` that many.
    """
    added = bonuses.astype(np.float32)
    for done in range(_ROUNDS if slate.exposure else 0):
        tops = in_parallel(partial(_top_rows, catalog, slate, added), heads, threads, "exposure")
        shown = np.bincount(np.concatenate(list(tops)), minlength=len(catalog))
        # Seen from a list that holds it, a listing is in that one, and in what the sample's other lists stand for.
        estimated = shown + (stands_for - 1) * np.maximum(shown - 1, 0)
        # Shrinking steps settle where full ones would swing between two states.
        step = 2 / (done + 3)
        added = (added + step * (bonuses - slate.exposure * np.log1p(estimated) - added)).astype(np.float32)
    return added


def adjusted(lists: Candidates, added: np.ndarray, catalog: Catalog, slate: Slate) -> Candidates:
    """The lists in the order of their adjusted scores, with varied hosts."""
    rescored = lists.with_scores(np.rint((lists.scores + lists.at(added)) * STEPS_A_UNIT) / STEPS_A_UNIT)
    return vary(rescored.top(int(lists.lengths.max(initial=0))), catalog, slate.per_host)


def _top_rows(catalog: Catalog, slate: Slate, added: np.ndarray, head: Candidates) -> np.ndarray:
    # A copy, so that what a list caches about itself is not kept for every shard.
    return adjusted(replace(head), added, catalog, slate).head(TOP).rows
