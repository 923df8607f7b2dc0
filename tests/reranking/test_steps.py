"""Which steps are found in a log, what their requests may see, and how they are labelled."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from altcg_core.data.events import microseconds
from altcg_core.data.reading import InputSettings, read_input
from altcg_core.data.schema import EventType
from altcg_core.reranking.features import TASKS
from altcg_core.reranking.journeys import journeys_between
from altcg_core.reranking.steps import TURN, SessionSteps
from tests.builders import CUTOFF, as_dicts, catalog_of, write_data

NOON, SECOND, DAY = CUTOFF + timedelta(hours=36), timedelta(seconds=1), timedelta(days=1)
END, CATALOG = CUTOFF + 30 * DAY, catalog_of("abcdefgh")  # Its rows are in this order.
A, B, C, D, E, F, G, H = range(8)


def tables_of(folder, events, catalog=CATALOG, **others):
    """From (user, session, listing, time[, event type[, more columns]])."""
    names = ("user_id", "session_id", "listing_id", "timestamp", "event_type")
    rows = [{"event_type": "view"} | dict(zip(names, own, strict=False)) | dict(*own[5:]) for own in events]
    data = write_data(folder / "data", listings={"listing_id": catalog.ids.to_pylist()}, events=rows, **others)
    (folder / "tables").mkdir()
    read_input(data, InputSettings(), folder / "tables", threads=1)
    return folder / "tables"


def tags_of(lists):
    return as_dicts(lists.with_scores(lists.tags))


def test_a_step_sees_its_session_and_the_events_before_the_cutoff_and_is_labelled_by_what_is_new(tmp_path):
    stay = {"guests": 3, "check_in": (NOON + 10 * DAY).date(), "check_out": (NOON + 14 * DAY).date()}
    events = [
        ("u", 1, "a", CUTOFF - 2.5 * DAY, "booking"),
        ("u", 2, "h", CUTOFF),
        ("u", 3, "b", NOON),
        ("u", 3, "c", NOON + SECOND),
        ("u", 3, "b", NOON + 2 * SECOND, "click", stay),
        ("u", 4, "g", NOON + 3 * SECOND),  # In another tab.
        ("u", 3, "d", NOON + 4 * SECOND, "click", {"guests": 9}),
        ("u", 3, "c", NOON + 5 * SECOND, "booking"),
        ("u", 5, "e", NOON + DAY, "payment"),
        ("u", 5, "e", NOON + 7 * DAY - SECOND, "booking"),
        ("u", 6, "f", NOON + 8 * DAY, "booking"),
        ("other", 3, "g", NOON),
    ]
    listed = [("u", "a", NOON + 4 * SECOND), ("u", "f", NOON + 5 * SECOND), ("other", "h", NOON + 3 * SECOND)]
    shown = pd.DataFrame(listed, columns=["user_id", "listing_id", "timestamp"]).assign(list_id=[1, 2, 3], position=1)
    tables = tables_of(tmp_path, events, impressions=shown)
    steps = SessionSteps.between(tables, CATALOG, CUTOFF, END)
    requests = steps.requests(journeys_between(tables, CATALOG, CUTOFF - 30 * DAY, CUTOFF), microseconds(CUTOFF))

    assert requests.references.tolist() == [B, B] and requests.viewed[:, :2].tolist() == [[-1, -1], [C, -1]]
    assert requests.earlier[:, :2].tolist() == [[A, -1]] * 2
    assert (requests.earlier_types[1, 0], requests.earlier_days[1, 0]) == (EventType.BOOKING, 2.5)
    np.testing.assert_equal(requests.stays, [[np.nan] * 3, [3, 4, 11]])
    assert [list(own) for own in as_dicts(steps.seen())] == [[B], [B, C]]
    assert [list(own) for own in as_dicts(steps.shown(tables, CATALOG, CUTOFF, END))] == [[], [A]]
    click, booked = TASKS["click"], TASKS["funnel"] + TASKS["booking"]
    assert tags_of(steps.labels(7)) == [
        {C: click + TURN + TASKS["booking"], D: click + 2 * TURN, E: booked},
        {D: click + TURN, E: booked},
    ]


def test_a_crawler_makes_no_steps(tmp_path):
    events = [("crawler", 1, i, NOON + i * SECOND) for i in range(1_001)] + [("u", 1, i, NOON) for i in (1, 2)]
    catalog = catalog_of(range(1_001))
    assert len(SessionSteps.between(tables_of(tmp_path, events, catalog), catalog, CUTOFF, END)) == 1


@pytest.mark.parametrize("seed", range(2))
def test_steps_equal_plain_ones_and_a_sample_keeps_to_its_limits(tmp_path, seed):
    rng, catalog = np.random.default_rng(seed), catalog_of(f"{row:04}" for row in range(2_000))
    sessions = [(user % 400, user, rng.integers(1_990) + rng.integers(6, size=5)) for user in range(1_200)]
    events = [
        (user, session, f"{row:04}", NOON + (turn + 9 * session) * SECOND)
        for user, session, rows in sessions
        for turn, row in enumerate(rows)
    ]
    steps = SessionSteps.between(tables_of(tmp_path, events, catalog), catalog, CUTOFF, END)
    nexts = [row for own in tags_of(steps.labels(7)) for row, tag in own.items() if tag // TURN == 1]
    found = zip(steps.references.tolist(), map(sorted, as_dicts(steps.seen())), nexts, strict=True)
    plain = [
        (rows[turn - 1], sorted(set(rows[:turn])), rows[turn])
        for *_, rows in sessions
        for turn in range(1, 5)
        if rows[turn] not in rows[:turn]
    ]
    assert sorted(found) == sorted(plain)

    assert len(steps.sample(10_000, 10_000, rng)) == len(steps) and len(steps.sample(500, 10_000, rng)) == 500
    few = steps.sample(10_000, 300, rng)
    assert 295 < len(np.unique(few.seen().rows)) <= 300 and len(few) > 400  # Sessions from anywhere give about 330.
