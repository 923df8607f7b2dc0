"""What each source adds to the others, and what each way of fusing them makes of it."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np
import pandas as pd

from altcg_core.lists.candidates import Candidates


def hits_in_top(lists: Candidates, truth: Candidates, k: int) -> np.ndarray:
    """For each pair of the truth, whether it is in the top `k`."""
    return truth.locate_in(lists.head(k)) >= 0


def recall_of(found: np.ndarray, truth: Candidates) -> np.ndarray:
    """Each listing's share of hits among its truth, which must not be empty."""
    return truth.reduce(np.add, found) / truth.lengths


def overlaps(sources: Mapping[str, Candidates], k: int) -> pd.DataFrame:
    """The mean share of one source's top `k` that another's holds too, over the listings that have a list."""
    heads, rows = {name: lists.head(k) for name, lists in sources.items()}, []
    for (name, own), (other, theirs) in permutations(heads.items(), 2):
        if (filled := own.lengths > 0).any():
            shared = own.reduce(np.add, own.locate_in(theirs) >= 0)[filled] / own.lengths[filled]
            rows.append({"source": name, "other": other, "share": shared.mean()})
    return pd.DataFrame(rows)


def unique_hits(sources: Mapping[str, Candidates], truth: Candidates, k: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two tables by listing: the recall of each source and of their union, and the recall that one source alone has."""
    found = {name: hits_in_top(lists, truth, k) for name, lists in sources.items()}
    finders = np.sum(list(found.values()), axis=0)
    recall = {name: recall_of(hits, truth) for name, hits in (found | {"oracle union": finders > 0}).items()}
    return pd.DataFrame(recall), pd.DataFrame({n: recall_of(hits & (finders == 1), truth) for n, hits in found.items()})
