"""Multi-hop walks. With V the co-visit steps and A the look-alikes, a listing's scores are its row of

    S + S @ V + S @ A,    where S = V + A @ V + A + shown,

each term weighted. `A @ V` is borrowed behaviour: where the visitors of similar listings went.
"""

import numpy as np

from altcg_core.candidates import Candidates
from altcg_core.components import Work
from altcg_core.fusion import merge
from altcg_core.gate import Gate
from altcg_core.rules import admitted
from altcg_core.sources.base import Source
from altcg_core.sources.walk.algebra import multiply
from altcg_core.sources.walk.neighbours import NEIGHBOURS, load_neighbours

SEEDS = 100


class Walk(Source):
    """Where travellers go from a listing and from its look-alikes, in one step or several."""

    name = "walk"
    needs = (NEIGHBOURS,)

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        self._graph, self._listings = load_neighbours(work.folder(NEIGHBOURS)), len(work.view.catalog)
        # A listing's own steps count more the more visitors they rest on.
        self._trust = (work.view.audience / (work.view.audience + 5)).astype(np.float32)

    def retrieve(self, references: np.ndarray, gate: Gate, k: int) -> Candidates:
        graph, width = self._graph, self._listings
        visited, alike = graph.visited.take(references), graph.alike.take(references)
        own = visited.with_scores(visited.scores * visited.each(self._trust[references]))
        near = _sum(
            (1, own),
            (0.2, alike),
            (0.3, graph.shown.take(references)),
            (0.3, multiply(alike, graph.visited, width, width)),
        )
        seeds = near.top(SEEDS)
        further = (multiply(seeds, steps, width, width) for steps in (graph.visited, graph.alike))
        return admitted(_sum((1, near), *zip((1, 0.2), further, strict=True)), gate).top(k)


def _sum(*terms: tuple[float, Candidates]) -> Candidates:
    return merge([lists.with_scores(lists.scores * np.float32(weight)) for weight, lists in terms], add=True)[0]
