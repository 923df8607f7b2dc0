"""All that a re-ranker reads besides the request, as of one cutoff."""

from typing import NamedTuple, Protocol

import numpy as np

from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of, spans
from altcg_core.reranking.journeys import Journeys
from altcg_core.reranking.profiles import Profiles
from altcg_core.reranking.stays import Stays
from altcg_core.reranking.visits import Visits


class ListReader(Protocol):
    """Any listing's stored list."""

    def read(self, references: np.ndarray) -> Candidates:
        """The lists of these rows, in any order."""


class ListTable(NamedTuple):
    """Stored lists by catalog row: that of row `i` is `rows[offsets[i]:offsets[i + 1]]`, and may be empty."""

    offsets: np.ndarray
    rows: np.ndarray
    scores: np.ndarray
    tags: np.ndarray

    @classmethod
    def of(cls, lists: Candidates, listings: int) -> "ListTable":
        """From lists whose references rise."""
        lengths = np.zeros(listings, np.int64)
        lengths[lists.references] = lists.lengths
        return cls(offsets_of(lengths), lists.rows, lists.scores, lists.tags)

    def read(self, references: np.ndarray) -> Candidates:
        """The lists of these rows, in any order."""
        lengths = self.offsets[references + 1] - self.offsets[references]
        pairs = spans(self.offsets[references], lengths)
        return Candidates(references, offsets_of(lengths), self.rows[pairs], self.scores[pairs], self.tags[pairs])


class Knowledge(NamedTuple):
    """The lists, the listings and the travellers' past, from a publication or from a history fold."""

    cutoff: int
    """In microseconds since 1970."""
    lists: ListReader
    profiles: Profiles
    journeys: Journeys
    visits: Visits
    stays: Stays
