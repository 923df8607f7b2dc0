from dataclasses import replace

import numpy as np
import pandas as pd

from altcg_core.ranking.audiences import Audiences
from altcg_core.ranking.reasons import Reasons
from tests.builders import KM, catalog_of, lists_of, random_view, view_of


def reasons(view):
    pool = lists_of(dict.fromkeys(range(1, len(view.catalog)), 1))
    return Reasons(view.catalog).of(pool, np.arange(len(pool.rows)), Audiences.of(view).behaviour(0, pool.rows))


def test_reasons_are_facts_of_the_pair_and_end_with_the_main_difference():
    catalog = catalog_of(
        "abcd",
        latitude=1 + KM * np.array([0, 0.01, 2, 12]),
        longitude=[1] * 4,
        sleeps=[4, 4, 2, 4],
        price=[100, 300, 105, 100],
        room_type=["entire", "entire", "private", "entire"],
    )
    view = view_of(catalog, [(1, "a"), (1, "d"), (2, "d"), (2, "a"), (1, "d", "booking"), (3, "d", "booking")])
    next_door, room, far = reasons(view)
    assert next_door == ["it is less than 100 m away", "both sleep 4", "but it costs 200% more, 300 against 100"]
    assert set(room[:2]) == {"it is 2.0 km away", "its price is close, 105 against 100"}
    assert room[2:] == ["but it is a private room, not a whole home"]
    assert (far[0], far[-1]) == ("2 travellers looked at both, and 1 then booked it", "but it is 12 km away")


def test_reviews_are_called_reviews_and_nothing_is_said_that_the_data_does_not_hold():
    view = replace(view_of(catalog_of("abcd"), [(1, "a"), (1, "b"), (2, "c")]), events_are_reviews=True)
    assert reasons(view) == [["1 guest reviewed both"], ["1 guest reviewed it in 30 days"], []]


def test_the_counts_of_a_pair_are_those_of_the_log():
    view = random_view(0, listings=30)
    events, rows = pd.DataFrame(vars(view.events)), np.arange(30, dtype=np.int32)
    for reference in range(0, 30, 7):
        own = events[events.rows == reference]
        theirs = events[events.users.isin(own.users)]
        first_look = theirs.users.map(own[own.types <= 1].groupby("users").times.min())
        after = theirs[(theirs.types == 4) & (theirs.times > first_look)]
        found = Audiences.of(view).behaviour(reference, rows)
        for counts, log in ((found.shared, theirs), (found.booked, after), (found.audience, events)):
            assert counts.tolist() == log.groupby("rows").users.nunique().reindex(rows, fill_value=0).tolist()
