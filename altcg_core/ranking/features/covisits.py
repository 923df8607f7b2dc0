"""How strongly the two listings were seen together. Shares keep folds of unequal size comparable."""

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.ranking.features.base import Columns, Family, PairBatch
from altcg_core.sources.walk import covisits

SLOW, FAST = 1, 8
"""How many times an event's weight halves over the training window."""
_PRIOR = 0.2  # Of the average listing's co-visits, so that one co-visit of an unknown listing is not a share of 1.


class CoVisitCounts(Family):
    """Shared users and sessions, and one step of a walk in each direction: by session, by user, and by impression."""

    name = "covisits"

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        view = context.view
        shown = covisits.shown_together(view, SLOW)  # First, since it takes the most memory to make.
        self._counts = {"users": covisits.plain_counts(view.users), "sessions": covisits.plain_counts(view.sessions)}
        walks = {
            "session": covisits.by_session(view, SLOW),
            "recent_session": covisits.by_session(view, FAST),
            "user": covisits.by_user(view, SLOW),
            "recent_user": covisits.by_user(view, FAST),
            "shown": shown,
        }
        self._walks = {
            name: (w, 1 / (w.mass + _PRIOR * w.mass.mean())) for name, w in walks.items() if w.mass.mean() > 0
        }

    def columns(self, batch: PairBatch) -> Columns:
        pairs, audience = batch.pairs, self.view.audience
        columns = {f"shared_{name}": counts.at(pairs) for name, counts in self._counts.items()}
        either = pairs.each(audience[pairs.references]) + pairs.at(audience) - columns["shared_users"]
        columns["jaccard"] = columns["shared_users"] / np.maximum(either, 1)
        for name, (walk, per_mass) in self._walks.items():
            together = walk.at(pairs)
            columns[f"{name}_forward"] = together * pairs.each(per_mass[pairs.references])
            columns[f"{name}_backward"] = together * pairs.at(per_mass)
        return columns
