"""What travellers did with each pair of listings after a cutoff. It judges lists, and labels the history folds."""

from enum import IntFlag
from typing import NamedTuple

import numpy as np

from altcg_core.data.catalog import Catalog
from altcg_core.data.events import Events
from altcg_core.data.graph import Graph
from altcg_core.data.schema import EventType
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.geo import chord, squared_chord
from altcg_core.lists.scratch import own_workspace, zeros
from altcg_core.lists.sparse import Adjacency
from altcg_core.runtime.jit import kernel

BOOKED_RADIUS_KM = 40.0
_NEVER = np.iinfo(np.int64).max


class Outcome(IntFlag):
    """What travellers did with a pair of listings, as the bits of a truth's tags."""

    CO_SESSION = 1
    """The two listings share a session."""
    LATER = 2
    """In a shared session, the candidate was touched after the reference."""
    BOOKED_IN_SESSION = 4
    """The candidate was booked in a shared session."""
    BOOKED = 8
    """A user viewed or clicked the reference and later booked the candidate, within 40 km."""


TRUTHS = {"co_session": Outcome.CO_SESSION, "booked": Outcome.BOOKED}
_CO_SESSION, _LATER, _BOOKED_IN_SESSION, _BOOKED = (int(outcome) for outcome in Outcome)


class _Visits(NamedTuple):
    """For each edge of a graph: when it opens a pair as the reference, and when it closes one as the candidate."""

    edges: Adjacency
    groups: np.ndarray
    members: Adjacency
    opens: np.ndarray
    closes: np.ndarray
    booked: np.ndarray


class Truth:
    """The pairs of listings that these events link, found for a few references at a time."""

    def __init__(self, catalog: Catalog, events: Events) -> None:
        self._points = catalog.points
        times, booking, looking = events.times, events.types == EventType.BOOKING, events.types <= EventType.CLICK
        self._sessions = _visits(Graph.of(events.sessions, events.rows, len(catalog)), times, times, booking)
        self._users = _visits(
            Graph.of(events.users, events.rows, len(catalog)),
            np.where(looking, times, _NEVER),
            np.where(booking, times, -_NEVER),
            booking,
        )

    def of(self, references: np.ndarray) -> Candidates:
        """Each reference's linked listings. A score counts shared sessions, and a tag holds `Outcome` bits."""
        listings = len(self._points)
        scratch = zeros(listings, np.uint8), zeros(listings), own_workspace(listings).rows
        limit = chord(BOOKED_RADIUS_KM) ** 2
        offsets, rows, scores, tags = _outcomes(references, self._sessions, self._users, self._points, limit, *scratch)
        return Candidates(references, offsets, rows, scores, tags)


def _visits(graph: Graph, opens: np.ndarray, closes: np.ndarray, booking: np.ndarray) -> _Visits:
    return _Visits(
        graph.edges,
        graph.groups,
        graph.members,
        graph.per_edge(np.minimum, opens, _NEVER),
        graph.per_edge(np.maximum, closes, -_NEVER),
        graph.per_edge(np.maximum, booking.view(np.uint8), 0),
    )


@kernel
def _doubled(values: np.ndarray) -> np.ndarray:
    longer = np.empty(2 * len(values), values.dtype)
    for i in range(len(values)):
        longer[i] = values[i]
    return longer


@kernel
def _outcomes(
    references: np.ndarray,
    sessions: _Visits,
    users: _Visits,
    points: np.ndarray,
    limit: float,
    bits: np.ndarray,
    shared: np.ndarray,
    reached: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    offsets = np.zeros(len(references) + 1, np.int64)
    rows, scores, tags = np.empty(1024, np.int32), np.empty(1024, np.float32), np.empty(1024, np.uint8)
    for index, reference in enumerate(references):
        count = 0
        for visits, by_session in ((sessions, True), (users, False)):
            edges, groups, members, opens, closes, booked = visits
            for own in edges.targets[edges.offsets[reference] : edges.offsets[reference + 1]]:
                for other in range(members.offsets[groups[own]], members.offsets[groups[own] + 1]):
                    row, later = members.targets[other], closes[other] > opens[own]
                    if by_session:
                        found = _CO_SESSION | _LATER * later | _BOOKED_IN_SESSION * (booked[other] > 0)
                    else:
                        found = _BOOKED * (later and not squared_chord(points, reference, row) > limit)
                    if found and row != reference:
                        reached[count] = row
                        count += bits[row] == 0
                        bits[row] |= found
                        shared[row] += by_session
        start = offsets[index]
        while start + count > len(rows):
            rows, scores, tags = _doubled(rows), _doubled(scores), _doubled(tags)
        for i, row in enumerate(reached[:count]):
            rows[start + i], scores[start + i], tags[start + i] = row, shared[row], bits[row]
            shared[row] = bits[row] = 0
        offsets[index + 1] = start + count
    return offsets, rows[: offsets[-1]], scores[: offsets[-1]], tags[: offsets[-1]]
