"""The hard rules as kernels apply them, before a list is cut."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from altcg_core.lists.geo import squared_chord
from altcg_core.lists.selection import Workspace
from altcg_core.rules.fit import NO_TRAITS, is_misfit
from altcg_core.rules.program import BLOCK, Program, run
from altcg_core.runtime.jit import inner_kernel, kernel


class BlockedPairs(NamedTuple):
    """The rows that listing `i` may not list are `rows[offsets[i]:offsets[i + 1]]`, in rising order."""

    offsets: np.ndarray
    rows: np.ndarray


class PairRules(NamedTuple):
    """The rules that name pairs, or compare their listings."""

    required: Program
    """A pair is refused where this is false. An empty program refuses none."""
    blocked: BlockedPairs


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
    pair_rules: PairRules | None = None
    """Without any, kernels are compiled without the code that applies them."""
    fit_traits: np.ndarray = NO_TRAITS
    """Where given, misfits are refused too. No rule does that: it lets a source look for homes that fit."""


@inner_kernel
def admit(rule_filter: RuleFilter, reference: int, space: Workspace, start: int, stop: int) -> int:
    """Drop the workspace's candidates in `[start, stop)` that this reference may not list. Returns the new stop."""
    stop = _admit_pairs(rule_filter.pair_rules, reference, space, start, stop)
    rows, passes = space.rows[start:stop], space.marks
    points, eligible, own = rule_filter.points, rule_filter.eligible, uint32(reference)
    if np.isnan(points[own, 0]):
        for i in range(len(rows)):
            row = uint32(rows[i])
            passes[i] = _in_scope(rule_filter, own, row) & eligible[row] & (row != own)
    else:
        for i in range(len(rows)):
            row = uint32(rows[i])
            squared = squared_chord(points, own, row)
            near = _in_scope(rule_filter, row, own) if np.isnan(squared) else squared <= rule_filter.max_squared_chord
            passes[i] = near & eligible[row] & (row != own)
    if len(rule_filter.fit_traits):
        for i in range(len(rows)):
            passes[i] &= not is_misfit(rule_filter.fit_traits, own, uint32(rows[i]))
    return _keep_marked(space, start, stop)


@inner_kernel
def _admit_pairs(rules: PairRules | None, reference: int, space: Workspace, start: int, stop: int) -> int:
    if rules is None:
        return stop
    rows, passes, stack = space.rows[start:stop], space.marks, space.stack
    for first in range(0, len(rows), BLOCK):
        block, marks = rows[first : first + BLOCK], passes[first:]
        run(rules.required, reference, block, stack)
        for i in range(len(block)):
            marks[i] = (stack[0, i] != 0) | (len(rules.required.code) == 0)
    blocked = rules.blocked.rows[rules.blocked.offsets[reference] : rules.blocked.offsets[reference + 1]]
    for i in range(len(rows) if len(blocked) else 0):
        low, size = 0, len(blocked)
        while size > 1:
            low, size = low + size // 2 * (blocked[low + size // 2] <= rows[i]), size - size // 2
        passes[i] &= blocked[low] != rows[i]
    return _keep_marked(space, start, stop)


@kernel(inline="always")
def _keep_marked(space: Workspace, start: int, stop: int) -> int:
    rows, scores, passes, kept = space.rows[start:stop], space.scores[start:stop], space.marks, uint64(0)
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
