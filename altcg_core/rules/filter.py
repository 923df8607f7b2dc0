"""The hard rules as kernels apply them, before a list is cut."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from altcg_core.lists.geo import squared_chord
from altcg_core.lists.selection import Workspace
from altcg_core.rules.fit import NO_TRAITS, is_misfit
from altcg_core.runtime.jit import inner_kernel, kernel


class RuleFilter(NamedTuple):
    """The rules and the catalog's columns that they read, as arrays that a kernel can take. See `admit`."""

    radius_km: float
    """Searches look no further than this, so `admit` may be stricter but never wider."""
    max_squared_chord: float
    points: np.ndarray
    any_located: bool
    markets: np.ndarray
    cities: np.ndarray
    eligible: np.ndarray
    """The listings that may be shown at all."""
    sleeps: np.ndarray
    min_capacity_ratio: float
    max_capacity_ratio: float
    fit_traits: np.ndarray = NO_TRAITS
    """Where given, misfits are refused too. No rule does that: it lets a source look for homes that fit."""


@inner_kernel
def admit(rule_filter: RuleFilter, reference: int, space: Workspace, start: int, stop: int) -> int:
    """Drop the workspace's candidates in `[start, stop)` that this reference may not list. Returns the new stop."""
    rows, scores, passes = space.rows[start:stop], space.scores[start:stop], space.marks
    points, eligible, own = rule_filter.points, rule_filter.eligible, uint32(reference)
    for i in range(len(rows)):
        row = uint32(rows[i])
        squared = squared_chord(points, own, row)
        near = squared <= rule_filter.max_squared_chord
        if np.isnan(squared):
            near = _in_scope(rule_filter, own, row) if np.isnan(points[own, 0]) else _in_scope(rule_filter, row, own)
        passes[i] = near & eligible[row] & (row != own)
    # Comparisons with NaN are false, so a missing capacity fails nothing.
    fewest, most = (
        rule_filter.sleeps[own] * rule_filter.min_capacity_ratio,
        rule_filter.sleeps[own] * rule_filter.max_capacity_ratio,
    )
    if not (np.isnan(fewest) and np.isnan(most)):
        for i in range(len(rows)):
            sleeps = rule_filter.sleeps[uint32(rows[i])]
            passes[i] &= not ((sleeps < fewest) | (sleeps > most))
    if len(rule_filter.fit_traits):
        for i in range(len(rows)):
            passes[i] &= not is_misfit(rule_filter.fit_traits, own, uint32(rows[i]))
    kept = uint64(0)
    for i in range(len(rows)):
        row, score, passed = rows[i], scores[i], passes[i]
        rows[kept], scores[kept] = row, score
        kept += uint64(passed)
    return start + int(int64(kept))


@kernel(inline="always")
def _in_scope(rule_filter: RuleFilter, unlocated: int, other: int) -> bool:
    """Whether a listing without coordinates may be paired with another: by its market, or else by its city."""
    if rule_filter.markets[unlocated] >= 0:
        return rule_filter.markets[unlocated] == rule_filter.markets[other]
    return not rule_filter.any_located or (
        rule_filter.cities[unlocated] >= 0 and rule_filter.cities[unlocated] == rule_filter.cities[other]
    )
