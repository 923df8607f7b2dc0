"""Item-based nearest neighbours, from the ensemble paper (4.3).

audience   = |users(A) and users(B)| / |users(A) or users(B)|                   (1)
confidence = 1 - exp(-lambda * min(|amenities(A)|, |amenities(B)|))             (2)
score      = audience * (1 + alpha * amenity Jaccard * confidence)              (3)
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64
from pydantic import Field

from altcg_core.components import FoldContext
from altcg_core.data.amenities import AmenitySets, amenity_jaccard
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.scratch import own_workspace, uninitialized, zeros
from altcg_core.lists.selection import OutputBuffer, Workspace, keep_best, output_buffer
from altcg_core.lists.sparse import Adjacency, move_totals
from altcg_core.rules.filter import RuleFilter, admit
from altcg_core.runtime.jit import inner_kernel
from altcg_core.sections import Section
from altcg_core.sources.base import Source

_AXIS, _ROUNDING = np.array([0.6, 0.48, 0.64]), 1e-6


class IbknnSettings(Section):
    """Audience overlap, with a boost for shared amenities."""

    section = "ibknn"

    amenity_boost: float = Field(0.2, ge=0)
    """Alpha: the most that amenities can add to a score. 0 gives plain Jaccard."""
    confidence_rate: float = Field(0.2, gt=0)
    """Lambda: how fast trust in an amenity match grows with the number of amenities."""


class Ibknn(Source):
    """Listings that the same travellers looked at."""

    name = "ibknn"
    uses = (IbknnSettings,)

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        settings, view = context.settings(IbknnSettings), context.view
        # Not `@`: the matrix library's threads would spin on the cores that the kernel needs next.
        along = np.einsum("ij,j->i", view.catalog.points, _AXIS).astype(np.float32)
        self._graph = _Audiences(view.users.audiences, view.users.members, along, along.take(view.users.rows))
        self._co_visits, self._amenities = view.users.co_visits, view.catalog.amenities
        confidence = 1 - np.exp(-settings.confidence_rate * self._amenities.sizes)
        # Side by side, so that one read from memory serves a pair.
        self._weights = np.column_stack([view.audience, settings.amenity_boost * confidence]).astype(np.float32)

    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        listings = len(self.view.catalog)
        scratch = zeros(listings), uninitialized(listings), own_workspace(listings)
        out = output_buffer(len(references), int(np.minimum(self._co_visits[references], k).sum()))
        _retrieve(references, self._graph, self._weights, self._amenities, rule_filter, k, *scratch, out)
        return Candidates.of(references, out)


class _Audiences(NamedTuple):
    users: Adjacency
    histories: Adjacency
    along: np.ndarray
    """Each listing's position along an axis. Two listings are at least as far apart as their positions."""
    along_histories: np.ndarray


@inner_kernel
def _retrieve(
    references: np.ndarray,
    graph: _Audiences,
    weights: np.ndarray,
    amenities: AmenitySets,
    rule_filter: RuleFilter,
    k: int,
    shared_users: np.ndarray,
    similarity: np.ndarray,
    space: Workspace,
    out: OutputBuffer,
) -> None:
    rows, scores, reach = space.rows, space.scores, np.float32(np.sqrt(rule_filter.max_squared_chord) + _ROUNDING)
    for index, reference in enumerate(references):
        count = _count_shared(reference, graph, reach, shared_users, rows)
        move_totals(shared_users, space, count)
        count = admit(rule_filter, reference, space, np.int64(0), count)
        amenity_jaccard(amenities, reference, rows[:count], similarity)
        own_audience, own_boost = weights[reference, 0], weights[reference, 1]
        for i in range(count):
            audience, most_boost = weights[uint32(rows[i]), 0], weights[uint32(rows[i]), 1]
            overlap = scores[i] / (own_audience + audience - scores[i])
            scores[i] = overlap * (np.float32(1) + min(own_boost, most_boost) * similarity[i])
        keep_best(space, count, k, out, index)


@inner_kernel
def _count_shared(reference: int, graph: _Audiences, reach: float, shared: np.ndarray, reached: np.ndarray) -> int:
    """Returns how many rows went to `reached`. Far-off ones are passed over without touching their memory."""
    users, (offsets, listings), along = graph.users, graph.histories, graph.along_histories
    low, high, at = graph.along[reference] - reach, graph.along[reference] + reach, uint64(0)
    for step in range(uint64(users.offsets[reference]), uint64(users.offsets[reference + 1])):
        user = uint64(users.targets[step])
        for edge in range(uint64(offsets[user]), uint64(offsets[user + uint64(1)])):
            if (along[edge] < low) | (along[edge] > high):
                continue
            row = uint32(listings[edge])
            before = shared[row]
            reached[at] = row
            at += uint64(before == 0)
            shared[row] = before + np.float32(1)
    return int(int64(at))
