"""Finding session steps in the log. A *step* is a move to a listing that the session has not opened before.

Just before it, the page of the listing in view asked for alternatives. That is the request, and the step is its label.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa

from altcg_core.data.catalog import Catalog
from altcg_core.data.events import DAY
from altcg_core.data.impressions import DEEPEST_PLACE
from altcg_core.data.logs import read_log
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of, run_numbers, spans
from altcg_core.reranking.features import TASK_BITS, TASKS
from altcg_core.reranking.journeys import Journeys, journeys_and_sessions
from altcg_core.reranking.keys import keys_of
from altcg_core.reranking.requests import RequestBatch, at, latest, requests_of

MOST_TURNS, TURN = 5, 16
"""A label holds the bits of `TASKS`, plus `TURN` times a listing's turn among the session's next five, from 1."""
_MOST_LABEL_EVENTS, _MOST_VIEWED_EVENTS = 500, 60
_NEIGHBOURING_ROWS = 128


@dataclass(frozen=True)
class SessionSteps:
    """Some of the steps of a stretch of the log."""

    log: Journeys
    by_session: np.ndarray
    """The log's events in order of session and time."""
    firsts: np.ndarray
    """The places in that order at which a session first opens a listing."""
    sessions: np.ndarray
    """The session of each of those, as rising numbers."""
    steps: np.ndarray
    """Indexes into `firsts`."""

    @classmethod
    def between(cls, tables: Path, catalog: Catalog, start: datetime, stop: datetime) -> "SessionSteps":
        """Every step of `[start, stop)`."""
        log, sessions = journeys_and_sessions(tables, catalog, start, stop)
        by_session = np.argsort(sessions, kind="stable")
        sessions = run_numbers(sessions[by_session]).astype(np.int64)
        firsts = np.sort(np.unique(sessions << 32 | log.rows[by_session], return_index=True)[1])
        return cls(
            log, by_session, firsts, sessions[firsts], np.flatnonzero(np.diff(sessions[firsts], prepend=-1) == 0)
        )

    def __len__(self) -> int:
        return len(self.steps)

    def take(self, which: np.ndarray) -> "SessionSteps":
        return replace(self, steps=self.steps[which])

    @property
    def references(self) -> np.ndarray:
        """The listing in view before each step."""
        return self.log.rows[self._before]

    @property
    def keys(self) -> np.ndarray:
        """The key of each step's traveller."""
        return self.log.keys[self.log.travellers_of(self._before)]

    def sample(self, most: int, most_listings: int, rng: np.random.Generator) -> "SessionSteps":
        """Whole sessions, with up to `most` steps, before which about `most_listings` listings are seen at most.

        Where that gives more steps, the sessions come from a few areas, so that they share their listings.
        """
        openings, sessions = self._rows(self._starts), self.sessions[self.steps]
        areas, of_session = openings // _NEIGHBOURING_ROWS, rng.permutation(sessions.max(initial=0) + 1)[sessions]

        def fitting(order: np.ndarray) -> np.ndarray:
            first_needs = np.unique(self._rows(self.steps[order[:most]] - 1), return_index=True)[1]
            return order[: np.append(np.sort(first_needs), most)[: most_listings + 1][-1]]

        anywhere = fitting(np.argsort(of_session, kind="stable"))
        nearby = fitting(np.lexsort((of_session, rng.permutation(areas.max(initial=0) + 1)[areas])))
        return self.take(np.sort(nearby if len(nearby) > 1.2 * len(anywhere) else anywhere))

    def requests(self, past: Journeys, cutoff: int) -> RequestBatch:
        """What the service would have known before each step. The stay is that of the session's latest event."""
        places = latest(self.firsts[self._starts], self.firsts[self.steps], _MOST_VIEWED_EVENTS)
        viewed, stays = at(self.log.rows, at(self.by_session, places, -1), -1), self.log.stays[self._before]
        stays[:, 2] += self.log.times[self._before] // DAY - cutoff // DAY
        return requests_of(past, cutoff, past.find(self.keys), self.references, viewed, stays)

    def seen(self) -> Candidates:
        """The listings that the session had opened before each step."""
        lengths = self.steps - self._starts
        return self._lists(lengths, self._rows(spans(self._starts, lengths)), 0)

    def labels(self, days: float) -> Candidates:
        """The session's next new listings, and those that went further down the funnel within `days`."""
        stops = np.searchsorted(self.sessions, self.sessions[self.steps], side="right")
        turns = np.minimum(stops - self.steps, MOST_TURNS)
        opened = TASKS["click"] + TURN * spans(np.ones_like(turns), turns)

        travellers, times = self.log.travellers_of(self._before), self.log.times[self._before]
        counts = (self.log.first_from(travellers, times + int(days * DAY)) - self._before - 1).clip(
            0, _MOST_LABEL_EVENTS
        )
        events = spans(self._before + 1, counts)
        deeper = TASK_BITS[self.log.types[events]] & ~np.uint8(TASKS["click"])

        owners = np.append(*(np.arange(len(self)).repeat(lengths) for lengths in (turns, counts)))
        rows, tags = np.append(self._rows(spans(self.steps, turns)), self.log.rows[events]), np.append(opened, deeper)
        labels = self._lists(np.bincount(owners[tags > 0], minlength=len(self)), *_by(owners, tags > 0, rows, tags))
        return _distinct(labels.where(labels.locate_in(self.seen()) < 0))

    def shown(self, tables: Path, catalog: Catalog, start: datetime, stop: datetime) -> Candidates:
        """What the `impressions` table says that the traveller was shown between the last event and each step."""
        table = read_log(tables, "impressions", ["user_id", "listing_id", "timestamp"], start, stop)
        travellers, rows = self.log.find(keys_of(table["user_id"])), catalog.rows_of(table["listing_id"])
        times = table["timestamp"].cast(pa.int64()).to_numpy()
        order = np.lexsort((times, travellers))
        order = order[(travellers[order] >= 0) & (rows[order] >= 0)]
        offsets = offsets_of(np.bincount(travellers[order], minlength=len(self.log.keys)))
        shown, own = self.log._replace(offsets=offsets, times=times[order]), self.log.travellers_of(self._before)
        ends = self._before, self.by_session[self.firsts[self.steps]]
        firsts, stops = (shown.first_from(own, self.log.times[events] + 1) for events in ends)
        lengths = np.minimum(stops - firsts, DEEPEST_PLACE)
        return _distinct(self._lists(lengths, rows[order[spans(stops - lengths, lengths)]], 0))

    @property
    def _before(self) -> np.ndarray:
        return self.by_session[self.firsts[self.steps] - 1]

    @property
    def _starts(self) -> np.ndarray:
        return np.searchsorted(self.sessions, self.sessions[self.steps])

    def _rows(self, firsts: np.ndarray) -> np.ndarray:
        return self.log.rows[self.by_session[self.firsts[firsts]]]

    def _lists(self, lengths: np.ndarray, rows: np.ndarray, tags: np.ndarray | int) -> Candidates:
        tags = np.full(len(rows), tags, np.uint8)
        return Candidates(self.references, offsets_of(lengths), rows, np.ones(len(rows), np.float32), tags)


def _by(owners: np.ndarray, keep: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(owners[keep], kind="stable")
    return [column[keep][order] for column in columns]


def _distinct(lists: Candidates) -> Candidates:
    """Each pair once, with the bits of all its tags."""
    found, tags = lists.locate_in(lists), np.zeros_like(lists.tags)
    np.bitwise_or.at(tags, found, lists.tags)
    return replace(lists, tags=tags).where(found == np.arange(len(found)))
