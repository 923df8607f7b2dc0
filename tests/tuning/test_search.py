"""The search space, the windows and the search itself, without building any list."""

from datetime import date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from altcg_core.config.settings import Settings
from altcg_core.data.windows import Timeline, WindowSettings
from altcg_core.errors import AltcgError
from altcg_core.tuning.search import Budget, UnusableError, search
from altcg_core.tuning.space import Range, present_values, search_space
from altcg_core.tuning.windows import TuningWindows

FIRST = datetime(2025, 1, 1)
PRESENT = {date(2025, 3, 1): 0.0, date(2025, 2, 1): 0.0}


def test_a_range_is_whole_only_where_its_setting_is():
    written = ["walk.halvings=0..8", "walk.neighbours = 30..300:log", 'systems.best.fusion=["rrf", "union"]']
    space = search_space(settings := Settings(), ["best"], [*written, "rankers.best.lightgbm.lambda_l2=1..9"])
    assert [repr(values.low) for values in space.values() if isinstance(values, Range)] == ["0.0", "30", "1.0"]
    assert space["walk", "neighbours"].is_log and space["systems", "best", "fusion"] == ("rrf", "union")
    assert list(present_values(settings, "best", space).values()) == [2, 100, "rrf", 10]


@pytest.mark.parametrize("system", ["best", "hybrid", "rrf", "graphsage"])
def test_the_default_space_holds_the_present_values_and_no_business_rule(system):
    space = search_space(Settings(), [system])
    assert not {key[0] for key in space} & {"rules", "slate", "boosts", "windows"}
    present = present_values(Settings(), system, space)
    assert present and all(
        space[k].low <= v <= space[k].high for k, v in present.items() if isinstance(space[k], Range)
    )


def test_a_value_is_set_where_it_reaches_just_the_tuned_system():
    own = Settings({"systems": {"mine": {"like": "walk", "set": {"walk": {"halvings": 1}}}}})
    for settings, systems in ((Settings(), ["walk", "best"]), (own, ["mine"])):
        assert list(search_space(settings, systems, ["walk.halvings=0..8"])) == [
            ("systems", systems[0], "set", "walk", "halvings")
        ]
    assert list(search_space(Settings(), ["walk", "best"], ["windows.train_days=9..99"])) == [("windows", "train_days")]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ([], "Name some with --search"),
        (["rules.radius_km"], "gives no values"),
        (["rules.radius_km=9..1"], "gives no values"),
        (["rules.radius_km=0..9:log"], "above 0"),
        (["rules.radius_km=-5..5"], "greater than 0"),
        (["rules.radius=1..9"], "Did you mean `rules.radius_km`"),
        (["gnn.dropout=0..0.5"], "changes the lists of nearest"),
        (["windows.test_days=1..9"], "same test"),
        (["systems.nearest.set.references.sample=[100]"], "same test"),
    ],
)
def test_a_mistake_in_the_space_is_named(written, message):
    with pytest.raises(AltcgError, match=message):
        search_space(Settings(), ["nearest"], written)


@given(st.integers(0, 400), st.none() | st.integers(1, 60), st.none() | st.integers(0, 420), st.integers(1, 4))
def test_no_search_window_reaches_the_confirmation(length, test_days, day, most):
    days = Timeline(FIRST, FIRST + timedelta(length), WindowSettings(test_days=test_days))
    try:
        windows = TuningWindows.of(days, most, day and FIRST.date() + timedelta(day))
    except AltcgError:
        assert day or length < max(4, 3 * (test_days or 0))
        return
    step, cutoffs = timedelta(windows.test_days), [windows.confirmation, *windows.search]
    assert [cutoff + step for cutoff in windows.search] == cutoffs[:-1] and 1 <= len(windows.search) <= most
    assert cutoffs[-1] - step >= FIRST.date() and windows.confirmation < days.end.date()


def peak(values, _cutoff):
    if values["b",] == "refused":
        raise UnusableError("No.")
    return -((values["a",] - 0.7) ** 2)


def test_the_search_climbs_stops_poor_trials_early_and_repeats_itself():
    space = {("a",): Range(0.0, 1.0, False), ("b",): ("fine", "refused")}
    trials = list(search(space, peak, PRESENT, Budget(30), seed=0))
    whole = [trial for trial in trials if not trial.cut_short]
    assert max(whole, key=lambda trial: trial.score).values["a",] == pytest.approx(0.7, abs=0.03)
    assert {len(trial.scores) for trial in trials} == {0, 1, 2} and all(len(trial.scores) == 2 for trial in whole)
    assert [t.values for t in search(space, peak, PRESENT, Budget(5), seed=0)] == [t.values for t in trials[:5]]
    assert len(list(search(space | {("a",): (0.1, 0.2)}, peak, PRESENT, Budget(30), seed=0))) == 4
    assert not list(search(space, peak, PRESENT, Budget(30, minutes=1e-12), seed=0))
