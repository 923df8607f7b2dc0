"""Faults that no list may have."""

import numpy as np

from altcg_core.lists.candidates import Candidates
from altcg_core.rules.filter import RuleFilter
from altcg_core.rules.hard import admitted


def faults(lists: Candidates, rule_filter: RuleFilter) -> dict[str, int]:
    """Count the pairs that are their own listing, repeated, out of order, or against a rule."""
    own = lists.rows == lists.owners
    rising = (np.diff(lists.scores) > 0) & (lists.positions[1:] > 0)
    return {
        "own_listing": int(own.sum()),
        "repeated": int((lists.locate_in(lists) != np.arange(len(lists.rows))).sum()),
        "out_of_order": int(rising.sum() + np.isnan(lists.scores).sum()),
        "breaks_a_rule": int((~own).sum()) - len(admitted(lists, rule_filter).rows),
    }
