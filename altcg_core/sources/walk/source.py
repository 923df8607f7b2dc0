"""Multi-hop walks. With V the co-visit steps and A the look-alikes, a listing's scores are its row of

    S + S @ V + S @ A,    where S = V + A @ V + A + shown,

each term weighted. `A @ V` is borrowed behaviour: where the visitors of similar listings went.
"""

import numpy as np
from numba import uint32

from altcg_core.components import FoldContext
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.scratch import own_workspace, zeros
from altcg_core.lists.selection import OutputBuffer, Workspace, keep_best, output_buffer
from altcg_core.lists.sparse import move_totals
from altcg_core.rules.filter import RuleFilter, admit
from altcg_core.runtime.jit import inner_kernel
from altcg_core.sources.base import Source
from altcg_core.sources.walk.algebra import CsrArrays, add_row, csr_arrays
from altcg_core.sources.walk.neighbours import NEIGHBOURS, load_neighbours

SEEDS = 100
_ALIKE, _SHOWN, _BORROWED = np.float32(0.2), np.float32(0.3), np.float32(0.3)


class Walk(Source):
    """Where travellers go from a listing and from its look-alikes, in one step or several."""

    name = "walk"
    needs = (NEIGHBOURS,)

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        self._graph, self._listings = load_neighbours(context.folder(NEIGHBOURS)), len(context.view.catalog)
        # A listing's own steps count more the more visitors they rest on.
        self._trust = (context.view.audience / (context.view.audience + 5)).astype(np.float32)

    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        graph, width = self._graph, self._listings
        out, scratch = (
            output_buffer(len(references), len(references) * min(k, width)),
            (zeros(width), own_workspace(width)),
        )
        steps = map(csr_arrays, (graph.visited, graph.alike, graph.shown))
        _walk(references, *steps, self._trust, rule_filter, k, *scratch, output_buffer(1, SEEDS), out)
        return Candidates.of(references, out)


@inner_kernel
def _walk(
    references: np.ndarray,
    visited: CsrArrays,
    alike: CsrArrays,
    shown: CsrArrays,
    trust: np.ndarray,
    rule_filter: RuleFilter,
    k: int,
    totals: np.ndarray,
    space: Workspace,
    seeds: OutputBuffer,
    out: OutputBuffer,
) -> None:
    rows = space.rows
    for index, reference in enumerate(references):
        count = add_row(visited, reference, trust[reference], totals, rows, 0)
        count = add_row(alike, reference, _ALIKE, totals, rows, count)
        count = add_row(shown, reference, _SHOWN, totals, rows, count)
        for step in range(alike[0][reference], alike[0][reference + 1]):
            count = add_row(visited, alike[1][step], _BORROWED * alike[2][step], totals, rows, count)
        for i in range(count):
            space.scores[i] = totals[uint32(rows[i])]
        keep_best(space, count, SEEDS, seeds, 0)
        for seed in range(seeds.offsets[1]):
            count = add_row(visited, seeds.rows[seed], seeds.scores[seed], totals, rows, count)
            count = add_row(alike, seeds.rows[seed], _ALIKE * seeds.scores[seed], totals, rows, count)
        move_totals(totals, space, count)
        keep_best(space, admit(rule_filter, reference, space, np.int64(0), count), k, out, index)
