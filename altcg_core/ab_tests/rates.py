"""Rates with intervals in which the traveller is the unit, since one traveller's lists are not independent."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

ALPHA, POWER = 0.05, 0.8
FEWEST = 10
"""An arm needs this many travellers who did the thing, and as many who did not always, for a normal interval."""


def critical(alpha: float) -> float:
    """The two-sided critical value of a standard normal."""
    return NormalDist().inv_cdf(1 - alpha / 2)


@dataclass(frozen=True)
class Estimate:
    """A rate `sum(successes) / sum(trials)`, with the delta method's variance over travellers."""

    value: float
    variance: float
    travellers: int
    is_enough: bool

    @classmethod
    def of(cls, successes: np.ndarray, trials: np.ndarray) -> "Estimate":
        count, total = len(trials), max(trials.sum(), 1)
        value = float(successes.sum() / total)
        variance = float(((successes - value * trials) ** 2).sum() / total**2 * count / max(count - 1, 1))
        return cls(value, variance, count, bool(min((successes > 0).sum(), (successes < trials).sum()) >= FEWEST))

    def interval(self) -> tuple[float, float]:
        """Wilson's, for the number of independent trials that would give this variance. It stays within 0 and 1."""
        if not self.travellers:
            return 0, 1
        spread, z = self.value * (1 - self.value), critical(ALPHA)
        trials = spread / self.variance if self.variance > 1e-15 else self.travellers
        centre, half = self.value + z**2 / (2 * trials), z * (spread / trials + z**2 / (4 * trials**2)) ** 0.5
        return max(0, (centre - half) / (1 + z**2 / trials)), min(1, (centre + half) / (1 + z**2 / trials))


def share_of_needed(control: Estimate, other: Estimate, lift: float, alpha: float) -> float:
    """The travellers so far, over those that it takes to find this relative change with a chance of `POWER`."""
    variance = control.variance * (1 + control.travellers / other.travellers)
    return (lift * control.value / (critical(alpha) + NormalDist().inv_cdf(POWER))) ** 2 / max(variance, 1e-15)
