"""Weights that correct recall for how often each listing was shown."""

import numpy as np

from altcg_core.data.impressions import Impressions

_MOST_WEIGHT = 10


def inverse_propensities(shown: Impressions, listings: int) -> np.ndarray:
    """A weight for each listing: 1 for those shown most, and up to 10 for those hardly shown.

    The propensity is the square root of a listing's exposure, which tempers the weights' variance.
    """
    exposure = np.bincount(shown.rows, 1 / np.sqrt(shown.places + 1), listings)
    return 1 / np.sqrt(exposure / exposure.max()).clip(1 / _MOST_WEIGHT)
