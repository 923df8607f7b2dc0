"""What the final re-ranker may see, how its lists are labelled, and how it is judged."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

from altcg_core.data.schema import EVENTS, IMPRESSIONS, EventType
from altcg_core.reranking.features import inputs_of
from altcg_core.reranking.journeys import journeys_between
from altcg_core.reranking.lists import SAMPLED_CANDIDATES, labelled_union, training_batches
from altcg_core.reranking.metrics import ndcg, ndcg_summary
from altcg_core.reranking.profiles import profiles_of
from altcg_core.reranking.request_log import TASKS, RequestPeriod, from_impressions, from_sessions
from altcg_core.reranking.requests import logged_requests
from tests.builders import CUTOFF, as_dicts, catalog_of, lists_of, plain_distances, random_view

PERIOD = RequestPeriod(CUTOFF, CUTOFF + timedelta(days=30), 7)
NOON, SECOND, DAY = CUTOFF + timedelta(hours=36), timedelta(seconds=1), timedelta(days=1)
CATALOG = catalog_of("abcdefgh")  # Its rows are in this order.
A, B, C, D, E, F, G, H = range(8)


def journeys_of(folder, events, catalog=CATALOG):
    rows = [
        {"user_id": user, "listing_id": listing, "timestamp": time, "event_type": EventType[kind], **dict(*more)}
        for user, listing, time, kind, *more in events
    ]
    pq.write_table(pa.Table.from_pylist(rows, EVENTS), folder / "events.parquet")
    return journeys_between(folder, catalog, CUTOFF - 30 * DAY, PERIOD.end)


def test_a_shown_list_sees_what_came_strictly_before_and_is_labelled_from_its_own_time(tmp_path):
    stay = {"guests": 3, "check_in": (NOON + 10 * DAY).date(), "check_out": (NOON + 14 * DAY).date()}
    events = [
        ("u", "d", NOON, "CLICK", {"guests": 9}),
        ("u", "a", NOON - 3 * DAY, "BOOKING"),
        ("u", "b", NOON - 3 * SECOND, "VIEW"),
        ("u", "b", NOON - 2 * SECOND, "VIEW"),
        ("u", "c", NOON - SECOND, "VIEW", stay),
        ("u", "e", NOON + DAY, "PAYMENT"),
        ("u", "e", NOON + 7 * DAY - SECOND, "BOOKING"),
        ("u", "f", NOON + 7 * DAY, "BOOKING"),
        ("other", "g", NOON, "CLICK"),
    ]
    journeys = journeys_of(tmp_path, events)
    shown = [
        {"list_id": "1", "user_id": user, "timestamp": NOON, "listing_id": listing, "position": position}
        for user, listing, position in [("u", "h", 3), ("u", "unknown", 1), ("u", "d", 2), ("idle", "a", 1)]
    ]
    pq.write_table(pa.Table.from_pylist(shown, IMPRESSIONS), tmp_path / "impressions.parquet")
    moments = from_impressions(tmp_path, CATALOG, journeys, PERIOD)
    assert (moments.references.tolist(), moments.shown.rows.tolist()) == ([C], [D, H])

    requests = moments.requests(journeys)
    assert (requests.viewed[0, :2].tolist(), requests.earlier[0, :2].tolist()) == ([B, -1], [A, -1])
    assert (requests.earlier_types[0, 0], requests.earlier_days[0, 0]) == (EventType.BOOKING, 2.5)
    assert requests.stays.tolist() == [[3, 4, 10]]

    labels = moments.labels(journeys, PERIOD.horizon)
    assert (labels.rows.tolist(), labels.tags.tolist()) == ([D, E], [1, TASKS["funnel"] | TASKS["booking"]])
    lists = labelled_union(lists_of({G: 0, H: 1}), moments.shown, labels)
    assert (lists.rows.tolist(), lists.tags.tolist()) == ([G, H, D], [0, 0, 1])  # E was booked, but is not added.
    np.testing.assert_equal(lists.scores, [0, 1, np.nan])


def test_session_requests_leave_room_for_their_labels_before_the_end(tmp_path):
    times = [CUTOFF - SECOND, CUTOFF, CUTOFF + 23 * DAY - SECOND, CUTOFF + 23 * DAY]
    journeys = journeys_of(tmp_path, [("u", name, time, "VIEW") for name, time in zip("abcd", times, strict=True)])
    moments = from_sessions(journeys, PERIOD)
    assert moments.references.tolist() == [B, C]
    assert as_dicts(moments.labels(journeys, PERIOD.horizon)) == [{}, {D: 1}]
    assert RequestPeriod(CUTOFF, CUTOFF + DAY, 7).horizon == timedelta(hours=8)


def test_a_crawler_has_no_journey(tmp_path):
    events = [("crawler", str(i), NOON, "VIEW") for i in range(1_001)] + [("u", "1", NOON, "VIEW")]
    assert journeys_of(tmp_path, events, catalog_of(range(1_001))).offsets.tolist() == [0, 1]


def test_comparisons_equal_plain_ones_and_a_sample_stands_for_its_whole_list(tmp_path):
    view = random_view(0, located=1)
    ids, profiles = view.catalog.ids.to_pylist(), profiles_of(view)[0]
    journeys = journeys_of(tmp_path, [("u", ids[row], NOON + row * SECOND, "VIEW") for row in (1, 2)], view.catalog)
    times = np.full(500, journeys.times[-1] + 1)
    requests = logged_requests(journeys, np.zeros(500, int), times, np.zeros(500, np.int32))
    stored = lists_of(*[{row: row - 1 for row in range(1, 301)}] * 500)

    pair = inputs_of(profiles, requests.take(slice(1)), stored.between(0, 1))["pair"][0]
    closeness, price = 3 / (1 + plain_distances(view.catalog)[1:301]), np.log1p(view.catalog.number("price"))
    np.testing.assert_allclose(pair[:, -24], price[1:301] - price[0], atol=1e-5)
    np.testing.assert_allclose(pair[:, -13], (closeness[:, 2] + 0.9 * closeness[:, 1]) / 1.9, rtol=1e-4)

    booked = lists_of(*[{250: 1}] * 500)
    booked.tags[:] = TASKS["booking"]
    shown = lists_of(*[{}] * 500)
    batches = training_batches(
        profiles, requests, labelled_union(stored, shown, booked), shown, np.random.default_rng(0)
    )
    labels, counts = (np.vstack([getattr(batch, name) for batch in batches]) for name in ("labels", "log_counts"))
    assert labels.shape == (500, SAMPLED_CANDIDATES) and (labels.sum(axis=1) == TASKS["booking"]).all()
    assert np.exp(counts).sum(axis=1).mean() == pytest.approx(300, rel=0.02)


def test_a_booking_that_the_pool_missed_is_a_miss():
    lists = lists_of({1: 3, 2: 2}, {1: 3, 2: 2}, {}, {row: -row for row in range(9)})
    values = ndcg(lists, lists.scores, lists_of({2: 1}, {1: 1, 7: 1}, {1: 1}, {5: 1}))
    np.testing.assert_allclose(values, [1 / np.log2(3), 1 / (1 + 1 / np.log2(3)), 0, 0])


def test_repeating_a_travellers_request_does_not_narrow_the_interval():
    values = np.random.default_rng(0).random(300)
    row = ndcg_summary(values.repeat(5), values.repeat(5) - 0.1, np.arange(300).repeat(5))
    np.testing.assert_allclose(
        [row["low"], row["high"]], stats.ttest_1samp(values, 0).confidence_interval(), atol=0.003
    )
    np.testing.assert_allclose([row["gain_low"], row["gain"], row["gain_high"]], 0.1)
