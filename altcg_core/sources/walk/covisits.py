"""Weighted co-visits: the sum, over groups g, of `weight(g) * strength(A, g) * strength(B, g)`."""

import numpy as np

from altcg_core.data.graph import Graph
from altcg_core.data.view import AsOfView
from altcg_core.lists.candidates import Candidates
from altcg_core.sources.walk.algebra import matrix, multiply, product_at


class CoVisits:
    """A listing-by-listing matrix of weighted co-visits, kept as its two sparse factors."""

    def __init__(self, graph: Graph, strength: np.ndarray, group_weights: np.ndarray) -> None:
        self._listings = graph.listings
        outward = strength * group_weights[graph.groups]
        self._left, self._right = matrix(graph.audiences, outward[graph.edges.targets]), matrix(graph.members, strength)
        others = np.bincount(graph.groups, strength)[graph.groups] - strength
        self.mass = np.bincount(graph.rows, outward * others, graph.listings).astype(np.float32)
        """Each listing's co-visits with all others."""

    def at(self, pairs: Candidates) -> np.ndarray:
        """The co-visit weight of each pair."""
        return product_at(self._left.take(pairs.references), self._right, self._listings, pairs)

    def top(self, references: np.ndarray, k: int, scale: np.ndarray | None = None) -> Candidates:
        """Each reference's `k` strongest co-visits, after multiplying each candidate's by its `scale`."""
        lists = multiply(self._left.take(references), self._right, self._listings, k + 1, scale)
        return lists.where(lists.rows != lists.owners).head(k)


def recency(view: AsOfView, days_ago: np.ndarray, halvings: float) -> np.ndarray:
    """A weight that halves this many times over the training window, so that no length of log is special."""
    return np.exp2(-halvings * days_ago / np.float32(view.window.train_days or 1))


def plain_counts(graph: Graph) -> CoVisits:
    """Co-visits that count the users, or the sessions, that two listings share."""
    return CoVisits(graph, np.ones(len(graph.rows), np.float32), np.ones(len(graph.members.offsets) - 1))


def by_session(view: AsOfView, halvings: float) -> CoVisits:
    """Co-visits as one step of a random walk: a session's weight is shared among its listings."""
    graph = view.sessions
    strength = np.sqrt(graph.per_edge(np.maximum, recency(view, view.days_ago, halvings), 0))
    return CoVisits(graph, strength, 1 / np.maximum(graph.members.degrees() - 1, 1))


def by_user(view: AsOfView, halvings: float) -> CoVisits:
    """Co-visits by user, in which a listing counts more the more often, and the more lately, the user returned."""
    graph = view.users
    strength = graph.per_edge(np.add, recency(view, view.days_ago, halvings), 0)
    return CoVisits(graph, strength, 1 / np.bincount(graph.groups, strength))


def shown_together(view: AsOfView, halvings: float) -> CoVisits:
    """Co-occurrence in one list of impressions, where higher places count more."""
    shown = view.impressions
    graph = Graph.of(shown.lists, shown.rows, len(view.catalog))
    strength = graph.per_edge(np.maximum, impression_weights(view, halvings), 0)
    return CoVisits(graph, strength, 1 / np.bincount(graph.groups, strength))


def impression_weights(view: AsOfView, halvings: float) -> np.ndarray:
    """A weight for each impression, which falls with its age and with its place in the list."""
    shown = view.impressions
    return recency(view, view.age_of(shown.times), halvings) / np.sqrt(shown.places + 1, dtype=np.float32)
