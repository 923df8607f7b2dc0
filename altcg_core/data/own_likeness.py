"""How much each of a team's own columns says about whether two listings are alternatives.

Travellers' steps from one listing to the next are compared with steps to some other listing beside the one that they
chose. A column counts as far as the real steps keep it more alike, so one that is noise counts for nothing.
"""

from collections.abc import Mapping

import numpy as np

from altcg_core.data.catalog import Catalog
from altcg_core.data.events import Events
from altcg_core.data.transitions import transitions

_PRIOR_COST, _PRIOR_WEIGHT, _HIGHEST_COST = 0.2, 25.0, 3.0
_STEPS_TO_JUDGE_BY, _STANDARD_ERRORS = 2_000, 4.0
_BESIDE, _MOST_STEPS, _NEWTON_STEPS = 50, 200_000, 4


def own_costs(catalog: Catalog, events: Events) -> dict[str, float]:
    """For each own column: what a mismatch costs in log-likeness, or each unit between two numbers' `arcsinh`."""
    steps, rng = transitions(events, len(catalog)), np.random.default_rng(0)
    chosen = rng.permutation(len(steps.rows))[:_MOST_STEPS]
    starts, ends = steps.owners[chosen], steps.rows[chosen]
    others = (ends + rng.integers(1, _BESIDE, len(ends)) * rng.choice([-1, 1], len(ends))) % len(catalog)
    starts, ends, others = (rows[others != starts] for rows in (starts, ends, others))
    numbers, codes = compared_columns(catalog, dict.fromkeys(catalog.own_columns, 1.0))
    costs = {}
    for name, values in numbers.items():
        if spread := float(values.std()):
            gains = np.abs(values[starts] - values[others]) - np.abs(values[starts] - values[ends])
            costs[name] = _cost(gains / spread) / spread
    for name, values in codes.items():
        is_stated = np.minimum(values[starts], np.minimum(values[ends], values[others])) >= 0
        gains = (values[starts] != values[others]).astype(float) - (values[starts] != values[ends])
        costs[name] = _cost(gains[is_stated])
    return costs


def compared_columns(
    catalog: Catalog, costs: Mapping[str, float]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The own columns that cost anything: numbers times their cost, with the median where missing, and codes."""
    numbers, codes = {}, {}
    for name, kind in catalog.own_columns.items():
        if not costs.get(name) or catalog.table[name].null_count == len(catalog):
            continue
        if kind == "number":
            values = np.arcsinh(catalog.number(name))
            numbers[name] = np.nan_to_num(values, nan=np.nanmedian(values)) * np.float32(costs[name])
        else:
            codes[name] = catalog.codes(name)
    return numbers, codes


def _cost(gains: np.ndarray) -> float:
    """A logistic fit with one weight. `gains` say how much more alike each real step's ends are.

    Without clear evidence for a column, it has a small cost that fades as the steps grow in number.
    """
    cost = usual = _PRIOR_COST * max(0, 1 - len(gains) / _STEPS_TO_JUDGE_BY)
    for _ in range(_NEWTON_STEPS):
        missed = (1 - np.tanh(cost * gains / 2)) / 2
        curvature = (gains**2 * missed * (1 - missed)).sum() + _PRIOR_WEIGHT
        cost += ((gains * missed).sum() - _PRIOR_WEIGHT * (cost - usual)) / curvature
    return float(min(cost, _HIGHEST_COST)) if (cost - usual) * np.sqrt(curvature) > _STANDARD_ERRORS else usual
