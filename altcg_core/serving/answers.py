"""From a stored list to the list for one request: live filters, the final re-ranker, and the rules on order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from altcg_core.data.events import DAY
from altcg_core.data.reading import InputSettings
from altcg_core.errors import AltcgError
from altcg_core.lists.candidates import Candidates
from altcg_core.publishing.availability import Availability, passing
from altcg_core.publishing.publication import Publication
from altcg_core.ranking.slate import TOP
from altcg_core.reranking.keys import key_of
from altcg_core.reranking.reranker import Reranker
from altcg_core.serving.queries import Filters, Query
from altcg_core.serving.replies import Order

_NO_ROWS = np.empty(0, np.int32)


class NotFoundError(AltcgError):
    """A listing or a system that is not published."""


class UnavailableError(AltcgError):
    """A system that is published, but whose files cannot be read."""


class Choice(NamedTuple):
    """The listings of one reply, by catalog row."""

    reference: int
    rows: np.ndarray
    scores: np.ndarray
    tags: np.ndarray
    order: Order
    is_drained: bool
    """Whether the request's filters left fewer than `k` listings."""


def one_list(reference: int, rows: np.ndarray, scores: np.ndarray, tags: np.ndarray | None = None) -> Candidates:
    """A single listing's candidates, as the type that holds many lists."""
    tags = np.zeros(len(rows), np.uint8) if tags is None else tags
    return Candidates(np.array([reference], np.int32), np.array([0, len(rows)]), rows, scores, tags)


@dataclass(frozen=True)
class ServedSystem:
    """One system as it is served now. A request takes one of these and nothing else, so no reply mixes versions."""

    publication: Publication
    availability: Availability
    input: InputSettings
    """How the catalog is read, and so a new listing too."""
    version: str = ""
    """Any process that serves the same publication, catalog files and blocks has the same one."""

    def reranks(self, query: Query) -> bool:
        return query.is_personal and bool(self.publication.reranker)

    def choose(self, listing_id: str, query: Query) -> Choice:
        published = self.publication
        if (reference := published.ids.row_of(listing_id)) < 0:
            raise NotFoundError(
                f"The publication of {published.cutoff} has no listing {listing_id[:100]!r}. "
                "POST /alternatives answers for a new listing."
            )
        whole = self.stored(reference)
        reranker, k, stored = published.reranker if query.is_personal else None, query.k, whole.rows
        places = self.passing(stored, query, len(stored) if reranker else max(k, TOP))
        if is_upset := not (reranker or published.keeps_order_rules(stored[places])):
            places = self.passing(stored, query, len(stored))
        rows, scores, tags = stored[places], whole.scores[places], whole.tags[places]
        if reranker or (is_upset and len(places) < len(stored)):
            lists = one_list(reference, rows, scores, tags)
            if reranker:
                requests = reranker.requests(lists.references, self._rows_of(query.viewed)[::-1], *self._asked(query))
                lists = lists.with_scores(reranker.scores(requests, lists)).top(len(rows))
            # Filters alone move no misfit above a home that fits.
            lists = published.with_order_rules(lists, whole if reranker else None)
            rows, scores, tags = lists.rows, lists.scores, lists.tags
        # Only a request's own filters call for a refill, so that an unfiltered list is always the exported one.
        is_drained = len(rows) < k and len(places) < self.availability.active[stored].sum()
        order: Order = "reranker" if reranker else "stored"
        return Choice(reference, rows[:k], scores[:k], tags[:k], order, bool(is_drained))

    def choose_among(self, reranker: Reranker, seen: np.ndarray, query: Query) -> Choice:
        """The re-ranker's choice from the lists of the latest listings `seen`, which come latest first."""

        def passed(row: int) -> Candidates:
            stored = self.stored(row)
            places = self.passing(stored.rows, query, len(stored.rows))
            return one_list(row, stored.rows[places], stored.scores[places], stored.tags[places])

        pool = reranker.pooled(seen, *self._asked(query), passed)
        best = self.publication.with_order_rules(pool, self.stored(seen[0])).head(query.k)
        return Choice(int(seen[0]), best.rows, best.scores, best.tags, "reranker", len(best.rows) < query.k)

    def stored(self, reference: int) -> Candidates:
        """A listing's published list, with no filter."""
        return self.publication.lists.read(np.array([reference], np.int32))

    def passing(self, rows: np.ndarray, filters: Filters, most: int) -> np.ndarray:
        """The places of the first `most` of these rows that pass the live filters."""
        known = *self.availability[2:], self.publication.listings.sleeps
        asked = self._rows_of(filters.left_out), filters.guests or 0, *filters.stay, filters.max_total_price or np.inf
        return passing(rows, *known, *asked, most)

    def _asked(self, query: Query) -> tuple[int | None, np.ndarray]:
        """The user's key and the stay, as the re-ranker takes them."""
        (check_in, check_out), today = query.stay, self.publication.midnight // DAY
        dates = [check_out - check_in, check_in - today] if query.check_in else [np.nan] * 2
        key = key_of(query.user_id.encode(errors="replace")) if query.user_id else None
        return key, np.array([query.guests or np.nan, *dates])

    def _rows_of(self, ids: Sequence[str]) -> np.ndarray:
        return self.publication.ids.rows_of(ids) if ids else _NO_ROWS
