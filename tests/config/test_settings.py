from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from altcg_core.config.edits import edits_between, with_edits
from altcg_core.config.settings import Settings, read_assignments
from altcg_core.errors import AltcgError
from altcg_core.rules.hard import Rules

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("rules.radius=3", "Did you mean `rules.radius_km`"),
        ("slate.blocked=[1]", "`blocked` goes under `\\[rules]`"),
        ("blocked=[1]", "`blocked` goes under `\\[rules]`"),
        ("slate.rules.blocked=[1]", "as a table of its own: `\\[rules]`"),
        ("rules.threads=1", "`threads` goes above the first table"),
        ("rule.radius_km=3", "Did you mean `rules`"),
        ("rules.radius_km=-1", "`rules.radius_km`.*greater than 0.*-1"),
        ("rules=3", "is a table"),
        ("systems.mine.sources=['ibkn']", "Did you mean `ibknn`"),
        ("systems.best.ranker=ensembel", "Did you mean `ensemble`"),
        ("systems.best.set.windows.train_days=3", "shared by all systems"),
        ("rankers.long_tail.label_gain=[0,1]", "need 5 values"),
        ("radius", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(AltcgError, match=message):
        _ = Settings(read_assignments([assignment])).systems


def test_a_system_can_change_settings_for_itself():
    settings = Settings(
        read_assignments(["rules.radius_km=30", "rules.min_reviews=2", "systems.best.set.rules.radius_km=5"])
    )
    assert settings.for_system("best").of(Rules) == Rules(radius_km=5, min_reviews=2)
    assert settings.for_system("ibknn").of(Rules).radius_km == 30


TABLES = st.recursive(
    st.integers(0, 2), lambda inner: st.dictionaries(st.sampled_from(["a", "b.c"]), inner, min_size=1)
)


@given(before=st.fixed_dictionaries({"x": TABLES}), after=st.fixed_dictionaries({"x": TABLES}))
def test_edits_turn_one_file_into_another_and_leave_other_settings(before, after):
    assert with_edits(before | {"own": 1}, edits_between(before, after)) == after | {"own": 1}
