"""Which of a team's own columns say anything that a ranker's other features do not.

Trees would fit the noise in the rest, and lose recall. This is a score test: where a column is noise, the errors of a
ranker without it cancel out within each band of its values.
"""

import re
from collections.abc import Mapping

import numpy as np

from altcg_core.lists.candidates import Candidates

_OWN = re.compile(r"(?:reference_|candidate_)?own_(.+?)(?:_difference|_apart|_same|_cosine)?")
_BOUNDS, _STANDARD_ERRORS = (0.1, 0.3, 0.5, 0.7, 0.9), 4.0


def own_column(feature: str) -> str | None:
    """The own column or table of embeddings that a feature is made from."""
    return (found := _OWN.fullmatch(feature)) and found[1]


def idle_features(columns: Mapping[str, np.ndarray], pairs: Candidates, errors: np.ndarray) -> list[str]:
    """The features of each own column for which none explains the `errors` of the pairs."""
    own = {name: column for name in columns if (column := own_column(name))}
    telling = {own[name] for name in own if _explains(columns[name], pairs, errors)}
    return [name for name in own if own[name] not in telling]


def _explains(values: np.ndarray, pairs: Candidates, errors: np.ndarray) -> bool:
    is_missing = np.isnan(values)
    bounds = np.empty(0) if is_missing.all() else np.unique(np.nanquantile(values, _BOUNDS))
    for band in (is_missing, *(side for bound in bounds for side in (values > bound, values < bound))):
        parts = errors * (band - band.mean())
        # Pairs that share a listing err together, so the spread is that of each listing's total.
        variance = sum((np.bincount(rows, parts) ** 2).sum() for rows in (pairs.owners, pairs.rows))
        if parts.sum() ** 2 > _STANDARD_ERRORS**2 * variance > 0:
            return True
    return False
