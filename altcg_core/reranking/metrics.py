"""How well an order serves requests, and its paired gain over the stored order."""

import numpy as np

from altcg_core.evaluation.intervals import intervals
from altcg_core.lists.candidates import Candidates

NDCG_K = 5
_IDEAL = np.cumsum(1 / np.log2(np.arange(NDCG_K) + 2))
_HALF_PLACE = 10


def ndcg(lists: Candidates, scores: np.ndarray, relevant: Candidates) -> np.ndarray:
    """Each list's NDCG@5 when it is sorted by `scores`.

    The ideal list comes from `relevant`, so a relevant listing that the list lacks counts as a miss.
    """
    top = lists.with_scores(scores).top(NDCG_K)
    gains = top.reduce(np.add, (top.locate_in(relevant) >= 0) / np.log2(top.positions + 2))
    return gains / _IDEAL[relevant.lengths.clip(1, NDCG_K) - 1]


def places_of(lists: Candidates, scores: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The place, from 0, of each list's one `wanted` pair when it is sorted by `scores`. Infinity if it has none."""
    score, row = (lists.each(lists.reduce(np.add, np.where(wanted, values, 0))) for values in (scores, lists.rows))
    ahead = (scores > score) | ((scores == score) & (lists.rows < row))
    return np.where(lists.reduce(np.maximum, wanted), lists.reduce(np.add, ahead), np.inf)


def place_score(places: np.ndarray) -> np.ndarray:
    """1 for the first place, a half for the first beyond the top 10, and so on down to 0.

    It moves with every change of place, so a gain shows on far fewer requests than in a count of hits.
    """
    return _HALF_PLACE / (_HALF_PLACE + places)


def paired_summary(name: str, values: np.ndarray, stored: np.ndarray, travellers: np.ndarray) -> dict[str, float]:
    """An order's mean, under `name`, and its paired gain over the stored order, each with a 95% interval.

    One traveller's requests share their labels, so the bootstrap resamples each traveller's influence on the mean.
    """
    distinct, traveller = np.unique(travellers, return_inverse=True)
    gains, share = values - stored, len(distinct) / len(values)
    influences = np.column_stack(
        [own.mean() + share * np.bincount(traveller, own - own.mean()) for own in (values, gains)]
    )
    (low, gain_low), (high, gain_high) = (bounds.tolist() for bounds in intervals(influences))
    own = {name: float(values.mean()), "low": max(low, 0.0), "high": min(high, 1.0)}
    counts = {"requests": len(values), "travellers": len(distinct)}
    return own | counts | {"gain": float(gains.mean()), "gain_low": gain_low, "gain_high": gain_high}
