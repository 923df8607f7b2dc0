"""The closest listings. The score is 1 / (1 + km)."""

import numpy as np

from altcg_core.candidates import Candidates
from altcg_core.components import Work
from altcg_core.data.catalog import PLACE_LEVELS
from altcg_core.gate import Gate, admit
from altcg_core.geo import squared_chord, surface_km
from altcg_core.jit import kernel
from altcg_core.regions import Region
from altcg_core.selection import Output, Workspace, keep_best, output, workspace
from altcg_core.sources.base import Source
from altcg_core.sources.popular import PopularityRanking

_STRIDE = 128
_SLACK = 1e-8  # About 6 cm: listings that tie once rounded must all be seen.


class Nearest(Source):
    """The closest listings; without coordinates, the most popular of the same neighborhood, city, region, country."""

    name = "nearest"

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        self._by_place = None if work.view.catalog.located.all() else PopularityRanking(work.view, PLACE_LEVELS)

    def retrieve(self, references: np.ndarray, gate: Gate, k: int) -> Candidates:
        return self.view.regions.each(references, gate.radius_km, lambda region: self._lists(region, gate, k))

    def _lists(self, region: Region, gate: Gate, k: int) -> Candidates:
        if self._by_place and not region.located:
            return self._by_place.lists(region, gate, k)
        k, size = min(k, len(region.reach)), len(region.references)
        centre = gate.points[region.references].mean(axis=0)
        from_centre = np.linalg.norm(gate.points[region.reach] - centre, axis=1)
        outward = np.argsort(from_centre)  # Listings without coordinates come last.
        offsets = np.linalg.norm(gate.points[region.references] - centre, axis=1)
        out, space = output(size, size * k), workspace(len(region.reach))
        _nearest(region.references, offsets, region.reach[outward], from_centre[outward], gate, k, space, out)
        return Candidates.of(region.references, out)


@kernel
def _nearest(
    references: np.ndarray,
    offsets: np.ndarray,
    outward: np.ndarray,
    from_centre: np.ndarray,
    gate: Gate,
    k: int,
    space: Workspace,
    out: Output,
) -> None:
    """Walk outward from the centre until the triangle inequality shows that nothing further can be in the top k."""
    rows, scores, points = space.rows, space.scores, gate.points
    for index, reference in enumerate(references):
        at, count, farthest = 0, 0, 0.0
        while at < len(outward):
            if count >= k and farthest < np.inf and not from_centre[at] <= np.sqrt(farthest) + offsets[index] + _SLACK:
                break
            start, stop = count, min(at + _STRIDE, len(outward))
            for i in range(stop - at):
                rows[start + i] = outward[at + i]
            count = admit(gate, reference, space, start, start + stop - at)
            for i in range(start, count):
                squared = squared_chord(points, reference, rows[i])
                scores[i] = 0 if np.isnan(squared) else 1 / (1 + surface_km(squared))
                if i < k:
                    farthest = np.inf if np.isnan(squared) else max(farthest, squared)
            at = stop
        keep_best(space, count, k, out, index)
