"""The slate: what turns a ranked list into one that a shopper would accept.

Misfits come after the homes that fit, and no host or building takes over the top 10. Both depend on one list alone,
so the service applies them again with `arrange`. `fairness` shares exposure, which depends on all the lists.
"""

import numpy as np
from pydantic import Field

from altcg_core.data.catalog import Catalog
from altcg_core.data.view import AsOfView
from altcg_core.lists.candidates import Candidates, look_up
from altcg_core.rules.fit import misfits
from altcg_core.runtime.jit import kernel
from altcg_core.sections import Section
from altcg_core.sources.walk.covisits import plain_counts

TOP = 10
"""The places that a page shows."""
MISFIT_PENALTY = np.float32(100)
"""In log-odds: more than any other difference between two scores."""
_LEAST_SHARE_CHOSEN = 0.05


class Slate(Section):
    """How the ranked lists of a system with `slate = true` are made fit to show."""

    section = "slate"

    fit: bool = True
    """Put misfits in room type, size or length of stay after every home that fits."""
    chosen_by: int = Field(5, ge=1)
    """A misfit keeps its place if this many travellers, and a twentieth of the listing's own, looked at both."""
    per_host: int = Field(4, ge=1, le=TOP)
    """The most places of a top 10 for one host or one building, while the list has others to offer."""
    exposure: float = Field(0.12, ge=0, le=5)
    """This times `log(1 + the top 10s that a candidate is in)` is taken off its log-odds. 0 leaves hubs alone."""
    tail_weight: float = Field(0.06, ge=0, le=5)
    """How much the recall of new and long-tail listings counts beside overall recall. It sets their bonus."""


class MisfitPenalty:
    """Lowers the scores of misfits below all others, unless many travellers really compared the two homes."""

    def __init__(self, view: AsOfView, slate: Slate) -> None:
        self._view, self._shared = view, plain_counts(view.users)
        self._enough = np.maximum(slate.chosen_by / view.event_weight, _LEAST_SHARE_CHOSEN * view.audience)

    def apply(self, lists: Candidates) -> Candidates:
        """The same pairs in the same order, with new scores."""
        unfit = misfits(self._view.catalog, lists)
        if not unfit.any():
            return lists
        unfit &= self._shared.at(lists) < lists.each(self._enough[lists.references])
        return lists.with_scores(lists.scores - MISFIT_PENALTY * unfit)


def arrange(lists: Candidates, catalog: Catalog, slate: Slate, stored: Candidates | None = None) -> Candidates:
    """Apply fit and variety to ordered lists, such as one that was filtered, re-ranked or refilled.

    `stored` holds the finished lists of the same references. A misfit that stands above a fitting home there keeps its
    place. Scores stay with their places, so that they still fall down each list.
    """
    unfit = misfits(catalog, lists) & slate.fit
    if unfit.any():
        if stored is not None:
            last_fit = stored.reduce(np.maximum, np.where(misfits(catalog, stored), 0, stored.positions))
            unfit &= ~look_up(stored.positions < stored.each(last_fit), lists.locate_in(stored), False)
        order = np.lexsort((unfit, lists.each(np.arange(len(lists.references)))))
        lists = lists.reorder(order).with_scores(lists.scores)
    return vary(lists, catalog, slate.per_host)


def vary(lists: Candidates, catalog: Catalog, most: int) -> Candidates:
    """Fill each top 10 with at most `most` homes of a host or a building. The others move to just below it."""
    order = _vary(lists.offsets, lists.rows, catalog.codes("host_id"), catalog.codes("building_id"), most)
    return lists.reorder(order).with_scores(lists.scores)


def is_varied(rows: np.ndarray, catalog: Catalog, most: int) -> bool:
    """Whether `vary` would leave a list that starts with these rows as it is. They must cover its top 10."""
    return max(_most_alike(catalog.codes("host_id"), rows), _most_alike(catalog.codes("building_id"), rows)) <= most


@kernel
def _most_alike(codes: np.ndarray, rows: np.ndarray) -> int:
    most = 0
    for row in rows[:TOP]:
        alike = 0
        for other in rows[:TOP]:
            alike += codes[row] >= 0 and codes[other] == codes[row]
        most = max(most, alike)
    return most


@kernel
def _vary(offsets: np.ndarray, rows: np.ndarray, hosts: np.ndarray, buildings: np.ndarray, most: int) -> np.ndarray:
    order = np.arange(len(rows))
    for index in range(len(offsets) - 1):
        start = filled = offsets[index]
        for pair in range(start, offsets[index + 1]):
            if filled - start == TOP:
                break
            host, building, of_host, of_building = hosts[rows[pair]], buildings[rows[pair]], 0, 0
            for place in range(start, filled):
                of_host += (host >= 0) & (hosts[rows[order[place]]] == host)
                of_building += (building >= 0) & (buildings[rows[order[place]]] == building)
            if max(of_host, of_building) < most:
                for moved in range(pair, filled, -1):
                    order[moved] = order[moved - 1]
                order[filled] = pair
                filled += 1
    return order
