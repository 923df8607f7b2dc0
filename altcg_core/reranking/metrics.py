"""How well an order serves requests: NDCG@5, with confidence intervals."""

import numpy as np

from altcg_core.evaluation.intervals import intervals
from altcg_core.lists.candidates import Candidates

NDCG_K = 5
_IDEAL = np.cumsum(1 / np.log2(np.arange(NDCG_K) + 2))


def ndcg(lists: Candidates, scores: np.ndarray, relevant: Candidates) -> np.ndarray:
    """Each list's NDCG@5 when it is sorted by `scores`.

    The ideal list comes from `relevant`, so a relevant listing that the list lacks counts as a miss.
    """
    top = lists.with_scores(scores).top(NDCG_K)
    gains = top.reduce(np.add, (top.locate_in(relevant) >= 0) / np.log2(top.positions + 2))
    return gains / _IDEAL[relevant.lengths.clip(1, NDCG_K) - 1]


def ndcg_summary(values: np.ndarray, stored: np.ndarray, travellers: np.ndarray) -> dict[str, float]:
    """An order's NDCG@5 and its paired gain over the stored order, each with a 95% interval.

    One traveller's requests share their labels, so the bootstrap resamples each traveller's influence on the mean.
    """
    distinct, traveller = np.unique(travellers, return_inverse=True)
    gains, share = values - stored, len(distinct) / len(values)
    influences = np.column_stack(
        [own.mean() + share * np.bincount(traveller, own - own.mean()) for own in (values, gains)]
    )
    (low, gain_low), (high, gain_high) = (bounds.tolist() for bounds in intervals(influences))
    own = {"ndcg@5": float(values.mean()), "low": max(low, 0.0), "high": min(high, 1.0)}
    counts = {"requests": len(values), "travellers": len(distinct)}
    return own | counts | {"gain": float(gains.mean()), "gain_low": gain_low, "gain_high": gain_high}
