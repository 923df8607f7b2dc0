"""Why each alternative is in a list, in plain words."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.config.project import Project
from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.features.base import PairBatch
from altcg_core.ranking.features.table import PairFeatures
from altcg_core.stages.pools import batch_reader
from altcg_core.stages.ranking import ranker_of
from altcg_core.stages.views import load_view
from altcg_core.store.artifacts import Artifact

MOST_REASONS = 3
_SMALLEST_SHARE = 0.05

Facts = Mapping[str, float]


@dataclass(frozen=True)
class Explanation:
    """Why one alternative is in a listing's list."""

    sources: dict[str, int]
    """The pair's rank in each source that found it."""
    reasons: list[str]
    """The strongest first."""
    contributions: dict[str, float]
    """What each topic adds to the ranker's score, above the average of the listing's pool. Empty with no ranker."""


def _co_viewed(facts: Facts) -> str | None:
    users = int(facts["shared_users"])
    return f"{users:,} traveller{'' if users == 1 else 's'} looked at both" if users else None


def _close(facts: Facts) -> str | None:
    if facts.get("distance_km", np.nan) >= 0:
        return f"it is {facts['distance_km']:.1f} km away"
    places = [level for level in ("neighborhood", "city", "region", "country") if facts.get(f"same_{level}") == 1]
    return f"it is in the same {places[0]}" if places else None


def _alike(facts: Facts) -> str | None:
    matches = {
        "the same type": facts.get("same_property_type") == 1,
        "a similar price": 0.8 <= facts.get("price_ratio", 0) <= 1.25,
        "a similar size": 0.75 <= facts.get("sleeps_ratio", 0) <= 1.34,
        "many of the same amenities": facts.get("amenity_overlap", 0) >= 0.5,
        "the same host": facts.get("same_host_id") == 1,
    }
    *first, last = [name for name, holds in matches.items() if holds] or [""]
    return f"it has {', '.join(first)}{' and ' if first else ''}{last}" if last else None


def _popular(facts: Facts) -> str | None:
    times = facts.get("candidate_events_90d", 0)
    return f"it gets {times:.1f} times the average listing's attention" if times > 1 else None


def _always(sentence: str) -> Callable[[Facts], str]:
    return lambda _facts: sentence


# A feature belongs to the first topic whose pattern it matches. A sentence is given only where the facts bear it out.
TOPICS: dict[str, tuple[str, Callable[[Facts], str | None]]] = {
    "the reference": (r"^reference_", lambda _facts: None),
    "shown together": (r"shown", _always("it tends to be shown in the same result lists")),
    "co-views": (r"^ibknn_|^shared_|^jaccard|_forward$|_backward$", _co_viewed),
    "browsing paths": (
        r"^walk_|hops|borrowed|^lent",
        _always("browsing from here or from look-alikes leads to it"),
    ),
    "learned similarity": (r"^gnn_|^hotel2vec_", _always("a model of travellers' browsing places it close")),
    "text": (r"^text_|^queries_", _always("its description matches this listing's")),
    "where travellers go": (
        r"^from_|_to_|_model$|_match$",
        _always("travellers from such listings favour its area or type"),
    ),
    "position": (r"^nearest_|^distance|^same_(neighborhood|city|region|country)", _close),
    "quality": (r"rating|review|premier", _always("its ratings and reviews help")),
    "likeness": (r"^lookalike_|^likeness|^same_|amenit|price|sleeps|rooms|^policy", _alike),
    "popularity": (r"^popular_|^candidate_", _popular),
    "other": (r"", lambda _facts: None),
}


def topic_of(feature: str) -> str:
    return next(topic for topic, (pattern, _) in TOPICS.items() if re.search(pattern, feature))


class Explainer:
    """Explains one system's finished lists. Making one loads the fold's view, so keep it for further listings."""

    def __init__(self, project: Project, lists: Artifact) -> None:
        graph, pool = lists.input("graph"), lists.input("pool") if "pool" in lists.inputs else lists
        self._facts = PairFeatures(("pairwise", "demand", "covisits"), FoldContext(load_view(graph.path)))
        self._ranker = None
        if "ranker" in lists.inputs:
            steps = {role: lists.input(role) for role in lists.inputs.keys() - {"graph", "pool", "ranker"}}
            self._ranker = ranker_of(project, lists.input("ranker"), graph, steps)
        self._batch_of = batch_reader(project, pool)

    def explain(self, shown: Candidates) -> list[Explanation]:
        """An explanation for each pair of one listing's list."""
        batch = self._batch_of(shown.references)
        facts, contributions = self._facts.columns(PairBatch(shown, {})), self._contributions(batch, shown)
        ranks = {name: shown.locate_in(lists) + 1 for name, lists in batch.sources.items()}
        explanations = []
        for pair in range(len(shown.rows)):
            sources = dict(sorted(((name, int(r[pair])) for name, r in ranks.items() if r[pair]), key=lambda s: s[1]))
            added = {topic: float(values[pair]) for topic, values in contributions.items()}
            gain = sum(value for value in added.values() if value > 0)
            strongest = sorted((t for t in added if added[t] > _SMALLEST_SHARE * gain), key=lambda t: -added[t])
            own = {name: float(values[pair]) for name, values in facts.items()}
            reasons = _sentences(strongest, own) or _sentences(self._topics_of(sources, own), own)
            explanations.append(Explanation(sources, reasons, added))
        return explanations

    def _contributions(self, batch: PairBatch, shown: Candidates) -> dict[str, np.ndarray]:
        by_topic: dict[str, np.ndarray] = {}
        if self._ranker and len(shown.rows):
            for feature, values in self._ranker.contributions(batch, shown.locate_in(batch.pairs)).items():
                by_topic[topic_of(feature)] = by_topic.get(topic_of(feature), 0) + values
        return by_topic

    @staticmethod
    def _topics_of(sources: Mapping[str, int], facts: Facts) -> list[str]:
        """With no ranker to ask, the sources speak. A walk through a catalog without events follows look-alikes."""
        named = [name for name in sources if name != "walk" or "candidate_events_90d" in facts]
        return list(dict.fromkeys([*(topic_of(f"{name}_score") for name in named), "likeness", "position"]))


def _sentences(topics: list[str], facts: Facts) -> list[str]:
    return [sentence for topic in topics if (sentence := TOPICS[topic][1](facts))][:MOST_REASONS]
