from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from altcg_core.evaluation.audit import faults
from altcg_core.ranking.boosts import Boosts
from altcg_core.ranking.hosts import cap_hosts
from altcg_core.rules.hard import Rules
from altcg_core.sources.popular import Popular
from tests.builders import as_dicts, by_id, catalog_of, lists_of, retrieve, view_of


def shown(rules, **columns):
    """The candidates of listing `a`, among a, b, c and d."""
    catalog = catalog_of("abcd", **columns)
    return "".join(sorted(by_id(retrieve(Popular, view_of(catalog), rules=rules), catalog)["a"]))


@pytest.mark.parametrize(
    ("rules", "columns", "expected"),
    [
        ({}, {"active": [False, False, True, None]}, "cd"),
        ({"require_active": False}, {"active": [False] * 4}, "bcd"),
        ({}, {"open_days": [9, 0, 1, None]}, "cd"),
        ({"min_open_days": 5}, {"open_days": [9, 4, 5, None]}, "cd"),
        ({}, {"rating": [5, 1, None, None], "review_count": [9, 1, 0, None]}, "bcd"),
        ({"min_rating": 4.1}, {"rating": [5, 4, 4.1, None]}, "cd"),
        ({"min_reviews": 2}, {"review_count": [9, 1, 2, None]}, "cd"),
        ({"min_reviews": 2, "review_grace_days": 30}, {"review_count": [0] * 4, "age_days": [1, 99, 3, None]}, "cd"),
        ({"min_capacity_ratio": 0.5}, {"sleeps": [6, 2, 3, None]}, "cd"),
        ({"max_capacity_ratio": 2}, {"sleeps": [2, 5, 4, None]}, "cd"),
        ({"min_capacity_ratio": 1, "max_capacity_ratio": 1}, {"sleeps": [None, 5, 4, 1]}, "bcd"),
        ({"blocked": ["b", "no such listing"]}, {}, "cd"),
    ],
)
def test_each_rule_and_that_missing_values_pass(rules, columns, expected):
    assert shown(rules, **columns) == expected


@given(st.lists(st.sampled_from(["x", "y", "z", None]), min_size=1, max_size=40), st.integers(1, 4))
def test_the_host_cap_holds_and_otherwise_keeps_the_order(hosts, most):
    catalog = catalog_of([f"{row:02}" for row in range(len(hosts))], host_id=hosts)
    (capped,) = as_dicts(cap_hosts(lists_of({row: -row for row in range(len(hosts))}), catalog, most))
    top, rest, used = [], [], Counter()
    for row, host in enumerate(hosts):
        used[host] += 1
        (top if len(top) < 10 and (host is None or used[host] <= most) else rest).append(row)
    assert list(capped) == (top + rest if len(top) == 10 else top)
    assert list(capped.values()) == sorted(capped.values(), reverse=True)


def test_each_boost_multiplies():
    catalog = catalog_of(
        "abcdef",
        pets_allowed=[True, False, True, False, False, None],
        neighborhood=["z", "y", "y", "z", "y", "y"],
        premier=[False, False, False, False, True, False],
    )
    boosts = Boosts(multi_source=2, same_policies=3, same_neighborhood=5, premier=7, high_conversion=11)
    rows = catalog.rows_of(list("abcdef"))
    pool = lists_of(*[dict.fromkeys(rows[1:].tolist(), 1.0)] * 6).take(rows[:1])
    factors = boosts.factors(view_of(catalog, [(1, "f", "booking")]))(pool, np.array([2, 1, 1, 1, 1]))
    assert factors.tolist() == [2, 3, 5, 7, 11]


def test_the_audit_counts_each_fault():
    rule_filter = Rules().filter_for(catalog_of("abcd", active=[True, True, True, False]))
    lists = lists_of({0: 3, 1: 2, 2: 2.5, 3: 1}, {0: 2, 2: 1})
    lists.rows[-1] = 0
    assert faults(lists, rule_filter) == {"own_listing": 1, "repeated": 1, "out_of_order": 1, "breaks_a_rule": 1}
