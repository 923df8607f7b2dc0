"""Shrinking a region's reach by the rules on pairs, before a source scans it.

A rule such as "same brand" refuses the same listings for all references of one brand. Such references form a class,
and the rule is applied to the reach once for each class. Sources still apply every rule, so this changes only the time.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from altcg_core.data.regions import Region, Regions
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.selection import OutputBuffer
from altcg_core.lists.sparse import dense_ranks
from altcg_core.rules.filter import RuleFilter
from altcg_core.rules.program import Op, Program, conjuncts, values_of

_CALL_IN_LISTINGS = 4_000  # One more call of a source costs about as much as testing this many listings.

Scan = Callable[[Region, RuleFilter, int], Candidates]
"""Finds, for each reference of a region, the best `k` listings of its reach that pass the rules."""


def scanned(regions: Regions, references: np.ndarray, rule_filter: RuleFilter, k: int, scan: Scan) -> Candidates:
    """The lists that `scan` makes for these references: a region at a time, or a class where that is cheaper."""
    rules = conjuncts(rule_filter.pair_rules.required) if rule_filter.pair_rules else []
    return regions.each(references, rule_filter.radius_km, lambda own: _by_class(own, rules, rule_filter, k, scan))


def _by_class(region: Region, required: list[Program], rule_filter: RuleFilter, k: int, scan: Scan) -> Candidates:
    affordable = len(region.references) * k // (len(region.reach) + _CALL_IN_LISTINGS)
    classes, rules = _classes(required, region.references, affordable)
    if not rules:
        return scan(region, rule_filter, k)
    parts = []
    for number in range(classes.max() + 1):
        members, reach = region.references[classes == number], region.reach
        for rule in rules:
            pairs = Candidates.of(members[:1], OutputBuffer(np.array([0, len(reach)]), reach, np.empty(len(reach))))
            reach = reach[values_of(rule, pairs) != 0]
        narrowed = replace(region, references=members, reach=reach, narrowing=object())
        parts.append(scan(narrowed, rule_filter, k) if len(reach) else Candidates.empty(members))
    return Candidates.join(parts).take(np.argsort(np.argsort(classes, kind="stable")))


def _classes(required: list[Program], references: np.ndarray, most: int) -> tuple[np.ndarray, list[Program]]:
    """Each reference's class, and the rules that treat a class alike. One that needs too many is left out."""
    classes, rules = np.zeros(len(references), np.int64), list[Program]()
    for rule in required:
        ops, _, columns = rule.code.T
        finer = classes
        for column in columns[ops == Op.REFERENCE]:
            finer = dense_ranks(finer * len(references) + dense_ranks(rule.columns[column, references].view(np.int64)))
        if finer.max() < most and Op.DISTANCE not in ops:
            classes, rules = finer, [*rules, rule]
    return classes, rules
