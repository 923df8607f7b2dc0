"""Which listing travellers opened straight after which."""

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.data.transitions import transitions
from altcg_core.lists.candidates import look_up
from altcg_core.ranking.features.base import Columns, Family, PairBatch
from altcg_core.sources.walk.algebra import transposed
from altcg_core.sources.walk.covisits import recency

_PRIOR = 0.2  # Of the average listing's steps, so that one step from an unknown listing is not a share of 1.


class Sequences(Family):
    """Steps from the reference to the candidate and back, as shares of either listing's steps."""

    name = "sequences"

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        view = context.view
        onward = transitions(view.events, len(view.catalog), recency(view, view.days_ago, 1))
        self._ways = onward, transposed(onward, len(view.catalog))
        steps = np.sum([way.reduce(np.add, way.scores) for way in self._ways], axis=0)
        self._per_step = 1 / (steps + _PRIOR * steps.mean()) if steps.any() else None

    def columns(self, batch: PairBatch) -> Columns:
        if self._per_step is None:
            return {}
        pairs = batch.pairs
        ways = (way.take(pairs.references) for way in self._ways)
        after, before = (look_up(way.scores, pairs.locate_in(way), 0) for way in ways)
        per_own_step = pairs.each(self._per_step[pairs.references])
        return {
            "next_forward": after * per_own_step,
            "adjacent_forward": (after + before) * per_own_step,
            "adjacent_backward": (after + before) * pairs.at(self._per_step),
        }
