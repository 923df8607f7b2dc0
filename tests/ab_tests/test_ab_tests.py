"""Assignment, the join of lists to events, and the statistics of a readout."""

from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from altcg_core.ab_tests.design import AbTest
from altcg_core.ab_tests.outcomes import MOST_LISTS, NO_OUTCOMES, outcomes_of
from altcg_core.ab_tests.readout import read_out
from altcg_core.config.settings import Settings
from altcg_core.data.reading.database import connect
from altcg_core.data.schema import EVENTS
from altcg_core.data.served_log import SERVED
from altcg_core.errors import AltcgError

START, USERS = datetime(2025, 10, 1), [f"user-{number}" for number in range(4_000)]


def ab_test(shares=(0.5, 0.5), **more):
    names = ("control", "new", "third")
    return AbTest(arms={name: {"system": name, "share": s} for name, s in zip(names, shares, strict=False)}, **more)


def arms_of(test, name="autumn"):
    return pd.Series([test.arm_of(name, user) for user in USERS])


def test_arms_follow_their_shares_and_nobody_moves_when_a_test_is_widened():
    narrow, wide = arms_of(ab_test((0.1, 0.3))), arms_of(ab_test((0.25, 0.75)))
    assert narrow.value_counts(normalize=True, dropna=False).tolist() == pytest.approx([0.6, 0.3, 0.1], abs=0.025)
    assert wide.notna().all() and (narrow.dropna() == wide[narrow.notna()]).all()
    assert wide.equals(arms_of(AbTest(arms=dict(reversed(ab_test((0.25, 0.75)).arms.items())))))
    assert (arms_of(ab_test()) == arms_of(ab_test(), "winter")).mean() == pytest.approx(0.5, abs=0.025)
    # Running tests depend on these very arms, so no release may change them.
    assert "".join(arm[0] for arm in arms_of(ab_test())[:16]) == "ccnncnncnnnncnnn"


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        ({"a": {"control": "old"}}, "no control arm `old`"),
        ({"a": {"arms": {name: {"system": "best", "share": 0.6} for name in ("control", "new")}}}, "more than 1"),
        ({"a": {"end": "2025-10-05"}, "b": {"start": "2025-10-04"}}, "a and b overlap"),
        ({"../a": {}}, "may hold up to 64 letters"),
    ],
)
def test_a_faulty_test_is_refused(tests, message):
    usual = ab_test().model_dump(mode="json")
    with pytest.raises(AltcgError, match=message):
        Settings({"serving": {"ab_tests": {name: usual | own for name, own in tests.items()}}})


def test_outcomes_are_those_of_a_plain_join(tmp_path):
    rng, until = np.random.default_rng(0), START + timedelta(days=3)

    def moments(count):
        return [START + timedelta(seconds=int(second)) for second in rng.choice(4 * 86_400, count, replace=False)]

    lists = pd.DataFrame({"user_id": rng.choice([*USERS[:30], *["crawler"] * 30], 800), "timestamp": moments(800)})
    lists = lists.assign(list_id=lists.index.astype(str), test=rng.choice(["t", "t", "t", "t", None], 800))
    lists["arm"] = np.where(lists.user_id.str.len() % 2 ^ (rng.random(800) < 0.02), "control", "new")
    lists["listing_id"] = [rng.choice(list("abcdef"), rng.integers(4), replace=False) for _ in range(800)]
    events = pd.DataFrame({"user_id": rng.choice(USERS[:40], 900), "listing_id": rng.choice(list("abcdef"), 900)})
    events = events.assign(timestamp=moments(900), event_type=rng.choice([0, 1, 2, 4], 900, p=[0.5, 0.3, 0.1, 0.1]))
    for name, table, schema in (("served", lists.explode("listing_id"), SERVED), ("events.parquet", events, EVENTS)):
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        pq.write_table(pa.Table.from_pylist(rows, schema), tmp_path / name)
    test, twice = ab_test(click_minutes=300, booking_days=1), [tmp_path / "served"] * 2
    found = outcomes_of(connect(tmp_path, 1, 1), "t", test, twice, tmp_path, until)

    expected = []
    for user, own in lists.query("test == 't' and timestamp <= @until").sort_values("timestamp").groupby("user_id"):
        did, first, clicked = events[events.user_id == user], own.timestamp.min(), set()
        for look in did[did.event_type <= 1].itertuples():
            recent = own[own.timestamp.between(look.timestamp - timedelta(minutes=300), look.timestamp)]
            clicked |= set([row.list_id for row in recent.itertuples() if look.listing_id in row.listing_id][-1:])
        booked = did[did.event_type == 4].timestamp.between(first, first + timedelta(days=1)).any()
        counted = own.list_id[:MOST_LISTS]
        expected.append((own.arm.iloc[0], own.arm.nunique(), first, len(counted), counted.isin(clicked).sum(), booked))
    assert list(found.drop(columns="traveller").itertuples(index=False, name=None)) == sorted(expected)
    assert found.lists.max() == MOST_LISTS and found.clicked.sum() > 20 and found.booked.any() and found.arms.max() == 2


def outcomes(rng, travellers, lift=0.0, shares=(0.5, 0.5), days=10):
    """Travellers differ widely in how much they browse and click, which is what misleads an interval by list."""
    arm = rng.choice(["control", "new", "third"][: len(shares)], travellers, p=shares)
    lists, keenness = rng.geometric(0.1, travellers), rng.beta(1, 6, travellers) * np.where(arm == "new", 1 + lift, 1)
    first = START + pd.to_timedelta(rng.uniform(0, days, travellers), "D")
    did = {"clicked": rng.binomial(lists, keenness.clip(max=1)), "booked": rng.random(travellers) < keenness}
    return pd.DataFrame({"arm": arm, "arms": 1, "first": first, "lists": lists, **did})


def read(table, test=None, days=10):
    return read_out("t", test or ab_test(), table, START + timedelta(days))


def test_about_one_in_twenty_aa_tests_raises_a_false_alarm_and_intervals_hold_the_true_rate():
    rng = np.random.default_rng(0)
    readouts = [read(outcomes(rng, 1_000)) for _ in range(200)]
    for place in (1, 3):  # The second arm's two rates.
        rates = [readout.rates[place] for readout in readouts]
        assert 0.02 <= np.mean([rate.verdict in ("better", "worse") for rate in rates]) <= 0.085
        assert 0.915 <= np.mean([rate.low <= 1 / 7 <= rate.high for rate in rates]) <= 0.985
    assert sum(readout.state != "running" for readout in readouts) <= 1


def test_a_test_of_the_size_that_it_asks_for_finds_the_difference_four_times_in_five():
    rng, test = np.random.default_rng(1), ab_test(min_lift=0.2)
    early = read(outcomes(rng, 1_000), test)
    assert (
        early.days_left == pytest.approx((early.needed - 1_000) / 100, abs=1.5) and "more days" in early.sentences[-1]
    )
    verdicts = [read(outcomes(rng, early.needed, lift=0.2), test).rates[1].verdict for _ in range(60)]
    assert 0.6 <= verdicts.count("better") / 60 <= 0.92
    large = read(outcomes(rng, 2 * early.needed, lift=0.2), test)
    assert (large.state, large.days_left) == ("decided", 0) and "new is better than control by" in large.headline


def test_a_split_that_does_not_fit_the_shares_voids_the_test():
    table = outcomes(np.random.default_rng(2), 4_000, lift=0.5, shares=(0.3, 0.3, 0.4))
    assert read(table, ab_test((0.15, 0.15, 0.2))).state != "invalid"
    void = read(table, ab_test((0.3, 0.3, 0.3)))
    assert (void.state, void.headline) == ("invalid", "The split is off, so the rates cannot be trusted.")


@pytest.mark.parametrize("travellers", [0, 1, 15])
def test_too_few_travellers_get_no_verdict(travellers):
    table = outcomes(np.random.default_rng(3), travellers, lift=5) if travellers else NO_OUTCOMES
    readout = read(table, ab_test(start=date(2025, 10, 1)))
    assert (readout.headline, readout.needed) == ("There are too few travellers to say anything yet.", None)
    assert all(0 <= rate.low <= rate.value <= rate.high <= 1 for rate in readout.rates)
