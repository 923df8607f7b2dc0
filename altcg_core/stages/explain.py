"""Why each alternative is in a list: the sources that found it, facts about the pair, and the ranker's own account."""

import re
from dataclasses import dataclass

import numpy as np

from altcg_core.config.project import Project
from altcg_core.errors import AltcgError
from altcg_core.lists.candidates import Candidates, look_up
from altcg_core.lists.fusion import merge
from altcg_core.ranking.audiences import Audiences
from altcg_core.ranking.features.base import PairBatch
from altcg_core.ranking.reasons import Reasons
from altcg_core.stages.pools import batch_reader
from altcg_core.stages.ranking import ranker_of
from altcg_core.stages.views import load_view
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import warn_once
from altcg_core.store.lists import StoredLists


@dataclass(frozen=True)
class Explanation:
    """Why one alternative is in a listing's list."""

    sources: dict[str, int]
    """The pair's rank in each source that found it."""
    reasons: list[str]
    """Facts about the pair, the most telling first. A last one that starts with "but" is the main difference."""
    contributions: dict[str, float]
    """What each topic adds to the score, above the average of the listing's pool. Empty with no ranker."""


# A feature belongs to the first topic whose pattern it matches.
TOPICS = {
    "the reference": r"^reference_",
    "your own columns": r"^(candidate_)?own_",
    "shown together": r"shown",
    "co-views": r"^ibknn_|^shared_|^jaccard|_forward$|_backward$",
    "browsing paths": r"^walk_|hops|borrowed|^lent",
    "learned similarity": r"^gnn_|^hotel2vec_",
    "text": r"^text_|^queries_",
    "where travellers go": r"^from_|_to_|_model$|_match$|_gap$",
    "position": r"^nearest_|^distance|^same_(neighborhood|city|region|country)",
    "quality": r"rating|review|premier",
    "likeness": r"^lookalike_|^likeness|^same_|amenit|price|sleeps|rooms|^policy|^misfit",
    "popularity": r"^popular_|^candidate_",
    "other": r"",
}


def topic_of(feature: str) -> str:
    """The topic under which a feature's contribution is summed."""
    return next(topic for topic, pattern in TOPICS.items() if re.search(pattern, feature))


class Explainer:
    """Explains one system's finished lists. Making one loads the fold's view, so keep it for further listings."""

    def __init__(self, project: Project, lists: Artifact) -> None:
        graph, pool = lists.input("graph"), lists.input("pool") if "pool" in lists.inputs else lists
        view = load_view(graph.path)
        self._reasons, self._audiences, self._ranker = Reasons(view.catalog), Audiences.of(view), None
        self._stored = StoredLists(lists.path)
        try:
            self._batch_of = batch_reader(project, pool)
            if "ranker" in lists.inputs:
                steps = {role: lists.input(role) for role in lists.inputs.keys() - {"graph", "pool", "ranker"}}
                self._ranker = ranker_of(project, lists.input("ranker"), graph, steps)
        except AltcgError as error:  # The facts about a pair need no plugin.
            warn_once(f"The explanations lack the sources' ranks and the ranker's account. {error}")
            self._batch_of = lambda rows: PairBatch(self._stored.read(rows), {})

    def explain(self, shown: Candidates) -> list[Explanation]:
        """An explanation for each pair of one listing's list, which may also hold homes from outside its pool."""
        if not len(shown.rows):
            return []
        batch = self._batch_of(shown.references)
        pool = merge([batch.pairs, shown], add=False)[0]
        added = self._contributions(PairBatch(pool, batch.sources), shown)
        ranks = {name: shown.locate_in(lists) + 1 for name, lists in batch.sources.items()}
        behaviour = self._audiences.behaviour(int(pool.references[0]), pool.rows)
        return [
            Explanation(
                dict(sorted(((name, int(r[place])) for name, r in ranks.items() if r[place]), key=lambda s: s[1])),
                reasons,
                {topic: float(values[place]) for topic, values in added.items()},
            )
            for place, reasons in enumerate(self._reasons.of(pool, shown.locate_in(pool), behaviour))
        ]

    def _contributions(self, pool: PairBatch, shown: Candidates) -> dict[str, np.ndarray]:
        if not self._ranker:
            return {}
        by_topic: dict[str, np.ndarray] = {}
        for feature, values in self._ranker.contributions(pool, shown.locate_in(pool.pairs)).items():
            by_topic[topic_of(feature)] = by_topic.get(topic_of(feature), 0) + values
        stored, ranked = self._stored.read(shown.references), self._ranker.score(PairBatch(shown, pool.sources))
        moved = look_up(stored.scores, shown.locate_in(stored), np.nan) - ranked.scores
        return by_topic | {"boosts and slate": np.nan_to_num(moved)}
