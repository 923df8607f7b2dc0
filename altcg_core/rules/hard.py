"""The hard constraints of the ensemble paper (4.4), a block list, and the team's own rules."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field, field_validator

from altcg_core.data.catalog import Catalog
from altcg_core.data.overrides import BLOCKED, overridden
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.geo import chord
from altcg_core.lists.selection import OutputBuffer, Workspace, output_buffer, workspace
from altcg_core.rules.filter import BlockedPairs, PairRules, RuleFilter, admit
from altcg_core.rules.program import Program
from altcg_core.runtime.jit import kernel
from altcg_core.sections import Section

if TYPE_CHECKING:
    from altcg_core.rules.expressions import Expression


class Rules(Section):
    """What a candidate must pass. A missing value never fails a rule, but without coordinates a listing is matched
    within its market or city."""

    section = "rules"

    radius_km: float = Field(40.0, gt=0)
    """The greatest distance between a listing and its alternatives."""
    require_active: bool = True
    """Leave out listings whose `active` is false."""
    min_open_days: int = Field(1, ge=0)
    """Where a calendar covers a listing, the fewest open dates that it needs in the year after the cutoff."""
    min_rating: float = Field(0.0, ge=0, le=5)
    """The lowest guest rating, out of 5."""
    min_reviews: int = Field(0, ge=0)
    """The fewest reviews."""
    review_grace_days: int = Field(0, ge=0)
    """When above 0, listings younger than this, or of unknown age, need no reviews."""
    min_capacity_ratio: float | None = Field(None, gt=0)
    """The lowest `sleeps` of a candidate, as a multiple of the reference's."""
    max_capacity_ratio: float | None = Field(None, gt=0)
    """The highest `sleeps` of a candidate, as a multiple of the reference's."""
    require: tuple[str, ...] = ()
    """Your own rules, in SQL, such as `candidate.brand = reference.brand`. A pair is refused where one is false."""
    blocked: tuple[str, ...] = ()
    """Ids of listings that are never shown."""
    max_per_host: int | None = Field(None, ge=1)
    """The most units of one host in a top 10. Further units move down, just below it."""

    operational = frozenset({"max_per_host"})  # Applied to finished lists alone, whose key names it.

    @field_validator("require", mode="before")
    @classmethod
    def _as_list(cls, rules: object) -> object:
        return [rules] if isinstance(rules, str) else rules

    @property
    def expressions(self) -> list[str]:
        """`require`, and the settings that are short for an expression."""
        grace = f" OR candidate.age_days < {self.review_grace_days}" if self.review_grace_days else ""
        shorthands = [
            (self.min_rating, f"candidate.rating >= {self.min_rating}"),
            (self.min_reviews, f"candidate.review_count >= {self.min_reviews}{grace}"),
            (self.min_capacity_ratio, f"candidate.sleeps >= {self.min_capacity_ratio} * reference.sleeps"),
            (self.max_capacity_ratio, f"candidate.sleeps <= {self.max_capacity_ratio} * reference.sleeps"),
        ]
        return [*(text for value, text in shorthands if value), *self.require]

    def filter_for(self, catalog: Catalog) -> RuleFilter:
        """These rules, prepared for the listings of one catalog."""
        # These two are on by default, so they go without the cost of loading the parser.
        refused = (catalog.number("open_days") < self.min_open_days) | (
            self.require_active & (catalog.number("active") == 0)
        )
        blocked = catalog.rows_of(self.blocked)
        refused[blocked[blocked >= 0]] = True
        passes, pair_rules = catalog.remembered(f"rules {self.expressions}", partial(_prepared, self.expressions))
        return RuleFilter(
            radius_km=self.radius_km,
            max_squared_chord=chord(self.radius_km) ** 2,
            points=catalog.points,
            any_located=bool(catalog.located.any()),
            markets=catalog.codes("market"),
            cities=catalog.place("city"),
            eligible=passes & ~refused,
            pair_rules=pair_rules,
        )

    def idle_rules(self, catalog: Catalog) -> list[str]:
        """A notice for each of `require` that reads a column in which this catalog has no value."""
        return [
            f"The rule `{text}` reads `{name}`, which no listing has at this cutoff. A missing value fails no rule."
            for text, rule in zip(self.require, _compiled(self.require, catalog), strict=True)
            for name in sorted(rule.columns)
            if catalog.any_column(name).null_count == len(catalog)
        ]


def _compiled(texts: Sequence[str], catalog: Catalog) -> list["Expression"]:
    if not texts:
        return []
    from altcg_core.rules.expressions import expression_of

    return [expression_of(text, catalog.own_columns, is_rule=True) for text in texts]


def _prepared(texts: Sequence[str], catalog: Catalog) -> tuple[np.ndarray, PairRules | None]:
    """Which listings pass the rules that read the candidate alone, and the other rules with the blocked pairs."""
    rules, passes, blocked = _compiled(texts, catalog), np.ones(len(catalog), bool), overridden(catalog, BLOCKED)
    for rule in rules:
        if rule.reads_candidate_alone:
            passes &= rule.program(catalog).columns[0] != 0
    others = [rule for rule in rules if not rule.reads_candidate_alone]
    if not others and blocked is None:
        return passes, None
    nothing = Program(np.empty((0, 3), np.int64), np.empty(0), np.empty((0, 0)), catalog.points)
    required = others[0].all_of(others).program(catalog) if others else nothing
    blocked = blocked or Candidates.empty(np.arange(len(catalog), dtype=np.int32))
    rising = blocked.rows[np.lexsort((blocked.rows, blocked.owners))]
    return passes, PairRules(required, BlockedPairs(blocked.offsets, rising))


def admitted(lists: Candidates, rule_filter: RuleFilter) -> Candidates:
    """The candidates that pass the rules, in the same order and without tags."""
    out, space = output_buffer(len(lists.references), len(lists.rows)), workspace(int(lists.lengths.max(initial=0)))
    _admitted(lists.references, lists.offsets, lists.rows, lists.scores, rule_filter, space, out)
    return Candidates.of(lists.references, out)


@kernel
def _admitted(
    references: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
    rule_filter: RuleFilter,
    space: Workspace,
    out: OutputBuffer,
) -> None:
    for index, reference in enumerate(references):
        start, count, written = offsets[index], offsets[index + 1] - offsets[index], out.offsets[index]
        for i in range(count):
            space.rows[i], space.scores[i] = rows[start + i], scores[start + i]
        count = admit(rule_filter, reference, space, np.int64(0), count)
        for i in range(count):
            out.rows[written + i], out.scores[written + i] = space.rows[i], space.scores[i]
        out.offsets[index + 1] = written + count
