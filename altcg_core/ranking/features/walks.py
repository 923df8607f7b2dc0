"""Longer walks and borrowed behaviour, for every pooled pair.

V holds the co-visit steps, A the look-alikes, and S the listings that were shown together.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.lists.sparse import Adjacency
from altcg_core.ranking.columns import ListingColumn
from altcg_core.ranking.features.base import Family, PairBatch, PairColumns, for_both, relative_to_mean
from altcg_core.sources.lookalike import Likeness
from altcg_core.sources.walk.algebra import matrix, multiply_and_read, one_hot, overlaps_at, product_at
from altcg_core.sources.walk.neighbours import NEIGHBOURS, load_neighbours

_PRIOR = np.float32(0.1)
_SEEDS = 25  # A last hop starts from this many of the listings reached. With 100, recall is the same.


class Walks(Family):
    """Two and three hops, walks from and to look-alikes, and likeness by the catalog alone."""

    name = "walks"
    needs = (NEIGHBOURS,)

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        graph = self._graph = load_neighbours(context.folder(NEIGHBOURS))
        width, self._likeness = len(context.view.catalog), Likeness(context.view.catalog, context.view.own_costs)
        arrivals = matrix(Adjacency(np.array([0, width]), graph.visited.references), np.ones(width))
        for _ in range(3):
            arrivals = arrivals.with_scores(product_at(arrivals, graph.visited, width, arrivals))
        self._three_hops_from_anywhere = arrivals.scores
        audiences = relative_to_mean(context.view.audience)[graph.alike.rows]
        self._audience_of_lookalikes = graph.alike.reduce(np.add, graph.alike.scores * audiences)
        # Of a copy, so that what it caches about each pair is not kept.
        self._crowd = graph.alike.reduce(np.add, self._likeness.of(replace(graph.alike))) + np.float32(1e-6)
        """How alike a listing's closest look-alikes are: high where many such homes stand close together."""

    def columns(self, batch: PairBatch) -> PairColumns:
        pairs, graph, width = batch.pairs, self._graph, len(self.view.catalog)
        visited, alike, shown = (steps.take(pairs.references) for steps in (graph.visited, graph.alike, graph.shown))
        far_seeds, two_hops = multiply_and_read(visited, graph.visited, width, _SEEDS, pairs)
        borrowed_seeds, borrowed = multiply_and_read(alike, graph.visited, width, _SEEDS, pairs)
        lent, borrowed_and_lent = overlaps_at(
            (one_hot(pairs.references), alike), graph.visited, graph.alike, width, pairs
        )
        columns: dict[str, Any] = {
            "likeness": self._likeness.of(pairs),
            "two_hops": two_hops,  # V V
            "three_hops": product_at(far_seeds, graph.visited, width, pairs),  # V V V
            "borrowed": borrowed,  # A V
            "borrowed_two_hops": product_at(borrowed_seeds, graph.visited, width, pairs),  # A V V
            "lent": lent,  # V A'
            "borrowed_and_lent": borrowed_and_lent,  # A V A'
            "candidate_lookalike_audience": ListingColumn(self._audience_of_lookalikes, pairs.rows),
        }
        columns |= for_both({"crowd": self._crowd}, pairs)
        columns["likeness_in_crowd"] = columns["likeness"] / pairs.each(self._crowd[pairs.references])
        columns["three_hops_lift"] = columns["three_hops"] / (pairs.at(self._three_hops_from_anywhere) + _PRIOR)
        if len(graph.shown.rows):
            columns["shown_twice"] = product_at(shown, graph.shown, width, pairs)  # S S
            columns["shown_then_visited"] = product_at(shown, graph.visited, width, pairs)  # S V
            columns["visited_then_shown"] = product_at(visited, graph.shown, width, pairs)  # V S
        return columns
