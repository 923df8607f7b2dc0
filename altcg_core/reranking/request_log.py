"""Finding past requests in the log (the moments at which a list was wanted), and labelling them by what came next."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from altcg_core.data.catalog import Catalog
from altcg_core.data.events import microseconds
from altcg_core.data.impressions import DEEPEST_PLACE
from altcg_core.data.schema import EventType
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of, spans
from altcg_core.reranking.journeys import Journeys, read_window
from altcg_core.reranking.keys import keys_of
from altcg_core.reranking.requests import RequestBatch, logged_requests

# In the order of the funnel. A label is a set of these bits.
TASKS = {"click": 1, "funnel": 2, "booking": 4, "cancellation": 8}
_TASK_OF_TYPE = {
    EventType.VIEW: "click",
    EventType.CLICK: "click",
    EventType.AVAILABILITY_CHECK: "funnel",
    EventType.PAYMENT: "funnel",
    EventType.BOOKING: "booking",
    EventType.CANCELLATION: "cancellation",
}
TASK_BITS = np.array([TASKS[_TASK_OF_TYPE[kind]] for kind in EventType], np.uint8)
_MOST_LABEL_EVENTS = 500


@dataclass(frozen=True)
class RequestPeriod:
    """The time from which requests are taken: `[start, last_request)`, so that every label is before `end`."""

    start: datetime
    end: datetime
    label_days: float

    @property
    def horizon(self) -> timedelta:
        """How long after a request its labels may happen."""
        return min(timedelta(days=self.label_days), (self.end - self.start) / 3)

    @property
    def last_request(self) -> datetime:
        return self.end - self.horizon


@dataclass(frozen=True)
class RequestLog:
    """Past requests: who asked, when, and what they were shown."""

    travellers: np.ndarray
    times: np.ndarray
    shown: Candidates
    """What the site showed, in its order. A reference is the listing being looked at, or -1."""

    def __len__(self) -> int:
        return len(self.times)

    @property
    def references(self) -> np.ndarray:
        return self.shown.references

    def take(self, which: np.ndarray) -> "RequestLog":
        """The requests at these indexes."""
        return RequestLog(self.travellers[which], self.times[which], self.shown.take(which))

    def sample(self, among: np.ndarray, most: int, rng: np.random.Generator) -> "RequestLog":
        """Up to `most` of the requests that the mask `among` marks, in random order."""
        return self.take(rng.permutation(np.flatnonzero(among))[:most])

    def concatenate(self, other: "RequestLog") -> "RequestLog":
        travellers, times = np.append(self.travellers, other.travellers), np.append(self.times, other.times)
        return RequestLog(travellers, times, Candidates.join([self.shown, other.shown]))

    def requests(self, journeys: Journeys) -> RequestBatch:
        """What the service would have known of each request."""
        return logged_requests(journeys, self.travellers, self.times, self.references)

    def labels(self, journeys: Journeys, horizon: timedelta) -> Candidates:
        """The listings that each traveller touched from the moment on, with the bits of `TASKS` as tags."""
        starts = journeys.first_from(self.travellers, self.times)
        stops = journeys.first_from(self.travellers, self.times + horizon // timedelta(microseconds=1))
        lengths = np.minimum(stops - starts, _MOST_LABEL_EVENTS)
        events, owners = spans(starts, lengths), np.repeat(np.arange(len(self)), lengths)
        pairs, pair_of_event = np.unique(owners << 32 | journeys.rows[events], return_inverse=True)
        tags = np.zeros(len(pairs), np.uint8)
        np.bitwise_or.at(tags, pair_of_event, TASK_BITS[journeys.types[events]])
        offsets = offsets_of(np.bincount(pairs >> 32, minlength=len(self)))
        return Candidates(self.references, offsets, pairs.astype(np.int32), np.ones(len(pairs), np.float32), tags)


def from_sessions(journeys: Journeys, period: RequestPeriod) -> RequestLog:
    """A request just after each opening of a listing, which is when its page asks for alternatives."""
    opened = journeys.types <= EventType.CLICK
    within = (journeys.times >= microseconds(period.start)) & (journeys.times < microseconds(period.last_request))
    events = np.flatnonzero(within & opened if opened.any() else within)
    travellers = np.searchsorted(journeys.offsets, events, side="right") - 1
    return RequestLog(travellers, journeys.times[events] + 1, Candidates.empty(journeys.rows[events]))


def from_impressions(tables: Path, catalog: Catalog, journeys: Journeys, period: RequestPeriod) -> RequestLog:
    """A request for each list in the `impressions` table.

    A list that names no reference takes the listing that its traveller touched last.
    """
    columns = ["list_id", "position", "reference_id"]
    table = read_window(tables / "impressions.parquet", period.start, period.last_request, columns)
    travellers, lists = journeys.find(keys_of(table["user_id"])), keys_of(table["list_id"])
    rows, times = catalog.rows_of(table["listing_id"]), table["timestamp"].cast(pa.int64()).to_numpy()
    order = np.lexsort((table["position"].to_numpy(), lists, travellers))
    order = order[(travellers[order] >= 0) & (rows[order] >= 0)]
    starts = np.flatnonzero((np.diff(travellers[order], prepend=-1) != 0) | (np.diff(lists[order], prepend=0) != 0))
    travellers, times = travellers[order[starts]], np.minimum.reduceat(times[order], starts)

    last = journeys.first_from(travellers, times) - 1
    touched = np.where(last >= journeys.offsets[travellers], journeys.rows[last], -1)
    named = catalog.rows_of(table["reference_id"].take(order[starts]))
    references, offsets = np.where(named >= 0, named, touched), np.append(starts, len(order))
    shown = Candidates(references, offsets, rows[order], np.empty(len(order)), np.zeros(len(order), np.uint8))
    shown = replace(shown, scores=-shown.positions.astype(np.float32)).head(DEEPEST_PLACE)
    return RequestLog(travellers, times, shown.where(shown.locate_in(shown) == np.arange(len(shown.rows))))


def relevant_for(labels: Candidates, task: str) -> Candidates:
    """The listings that are labelled for a task, other than the reference itself."""
    return labels.where((labels.tags & TASKS[task] > 0) & (labels.rows != labels.owners))
