"""Where travellers went next: the steps from one listing to another within a session."""

import numpy as np
import scipy.sparse as sp

from altcg_core.data.events import Events
from altcg_core.lists.candidates import Candidates


def transitions(events: Events, listings: int, weights: np.ndarray | None = None) -> Candidates:
    """A list for every listing, of those opened straight after it. A score counts the steps, or sums their weights.

    `weights` has one value an event, and a step takes that of the event that it arrives at.
    """
    arrives = np.flatnonzero((np.diff(events.sessions) == 0) & (np.diff(events.rows) != 0)) + 1
    values = np.ones(len(arrives), np.float32) if weights is None else weights[arrives].astype(np.float32)
    steps = sp.csr_array((values, (events.rows[arrives - 1], events.rows[arrives])), shape=(listings, listings))
    everyone, offsets = np.arange(listings, dtype=np.int32), steps.indptr.astype(np.int64)
    return Candidates(everyone, offsets, steps.indices.astype(np.int32), steps.data, np.zeros(steps.nnz, np.uint8))
