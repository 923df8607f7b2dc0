"""Item-based nearest neighbours, from the ensemble paper (4.3).

audience   = |users(A) and users(B)| / |users(A) or users(B)|                   (1)
confidence = 1 - exp(-lambda * min(|amenities(A)|, |amenities(B)|))             (2)
score      = audience * (1 + alpha * amenity Jaccard * confidence)              (3)
"""

import numpy as np
from numba import uint32
from pydantic import Field

from altcg_core.candidates import Candidates
from altcg_core.components import Work
from altcg_core.data.amenities import AmenitySets, amenity_jaccard
from altcg_core.gate import Gate, admit
from altcg_core.jit import inner_kernel
from altcg_core.options import Options
from altcg_core.selection import Output, Workspace, keep_best, output, workspace
from altcg_core.sources.base import Source
from altcg_core.sparse import Links, drain, spread


class IbknnSettings(Options):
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

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        settings, view = work.options(IbknnSettings), work.view
        self._graph = view.users.audiences, view.users.members, view.audience
        self._co_visits = view.users.co_visits
        self._amenities = view.catalog.amenities
        confidence = 1 - np.exp(-settings.confidence_rate * self._amenities.sizes)
        self._most_boost = (settings.amenity_boost * confidence).astype(np.float32)

    def retrieve(self, references: np.ndarray, gate: Gate, k: int) -> Candidates:
        listings = len(self.view.catalog)
        most_pairs = int(np.minimum(self._co_visits[references], k).sum())
        out, space = output(len(references), most_pairs), workspace(listings)
        scratch = np.zeros(listings, np.float32), np.empty(listings, np.float32)
        _retrieve(references, *self._graph, self._amenities, self._most_boost, gate, k, *scratch, space, out)
        return Candidates.of(references, out)


@inner_kernel
def _retrieve(
    references: np.ndarray,
    audiences: Links,
    histories: Links,
    audience: np.ndarray,
    amenities: AmenitySets,
    most_boost: np.ndarray,
    gate: Gate,
    k: int,
    shared_users: np.ndarray,
    similarity: np.ndarray,
    space: Workspace,
    out: Output,
) -> None:
    rows, scores, none = space.rows, space.scores, np.int64(0)
    for index, reference in enumerate(references):
        count = spread(reference, audiences, None, histories, None, shared_users, rows, none)
        drain(shared_users, space, count)
        count = admit(gate, reference, space, none, count)
        amenity_jaccard(amenities, reference, rows[:count], similarity)
        own_audience, own_boost = audience[reference], most_boost[reference]
        for i in range(count):
            row = uint32(rows[i])
            overlap = scores[i] / (own_audience + audience[row] - scores[i])
            scores[i] = overlap * (np.float32(1) + min(own_boost, most_boost[row]) * similarity[i])
        keep_best(space, count, k, out, index)
