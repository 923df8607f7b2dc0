"""Paired percentile-bootstrap intervals over listings."""

from functools import lru_cache

import numpy as np
import pandas as pd

RESAMPLES, CONFIDENCE = 2_000, 0.95
FEWEST_JUDGED = 20
"""Below this many listings, a bootstrap interval is too narrow to trust."""
BETTER, WORSE, UNCLEAR, TOO_FEW = "better", "worse", "no clear difference", "too few listings"
_MOST_UNITS = 500


def intervals(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on the mean of each column. All columns share the same resamples of the rows."""
    listings, units = len(values), min(len(values), _MOST_UNITS)
    if units < listings:
        # Random blocks of listings are as independent as the listings, so resampling them is as good, and cheaper.
        block = np.random.default_rng(0).permutation(listings) % units
        values = np.column_stack([np.bincount(block, column, units) for column in values.T])
    draws = _draws(units)
    means = draws @ values / (draws @ np.bincount(np.arange(listings) % units))[:, None]
    low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
    return low, high


def compare(values: pd.DataFrame, reference: str) -> pd.DataFrame:
    """Each column's mean and its paired difference from `reference`, with intervals, over the rows that both fill.

    So a source that has lists for a sample alone takes nothing from the comparison of two systems.
    """
    if values.empty:
        return pd.DataFrame()
    values = values[values[reference].notna()].astype(np.float64)
    alike: dict[bytes, list[str]] = {}
    for name in values.columns[values.notna().any()]:
        alike.setdefault(values[name].notna().to_numpy().tobytes(), []).append(name)
    tables = [_compared(values[names].dropna(), values[reference]) for names in alike.values()]
    if not tables:
        return pd.DataFrame()
    return pd.concat(tables).sort_values("system", key=values.columns.get_indexer).reset_index(drop=True)


def _compared(values: pd.DataFrame, reference: pd.Series) -> pd.DataFrame:
    reference = reference[values.index]
    differences = values.sub(reference, axis=0)
    bounds = intervals(np.hstack([values, differences]))
    (low, difference_low), (high, difference_high) = (np.split(bound, 2) for bound in bounds)
    verdict = np.select([difference_low > 0, difference_high < 0], [BETTER, WORSE], UNCLEAR)
    return pd.DataFrame(
        {
            "system": values.columns,
            "value": values.mean().to_numpy(),
            "low": low,
            "high": high,
            "difference": differences.mean().to_numpy(),
            "difference_low": difference_low,
            "difference_high": difference_high,
            "lift": differences.mean().to_numpy() / (reference.mean() or np.nan),
            "verdict": np.where(
                values.columns == reference.name, "", verdict if len(values) >= FEWEST_JUDGED else TOO_FEW
            ),
            "judged": len(values),
        }
    )


@lru_cache(maxsize=8)
def _draws(units: int) -> np.ndarray:
    """How often each unit is drawn in each resample."""
    drawn = np.random.default_rng(0).integers(units, size=(RESAMPLES, units)) + units * np.arange(RESAMPLES)[:, None]
    return np.bincount(drawn.ravel(), minlength=RESAMPLES * units).reshape(RESAMPLES, units).astype(np.float64)
