"""The hard constraints of the ensemble paper (4.4), and a block list."""

import numpy as np
from pydantic import Field

from altcg_core.data.catalog import Catalog
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.geo import chord
from altcg_core.lists.selection import OutputBuffer, Workspace, output_buffer, workspace
from altcg_core.rules.filter import RuleFilter, admit
from altcg_core.runtime.jit import kernel
from altcg_core.sections import Section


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
    blocked: tuple[str, ...] = ()
    """Ids of listings that are never shown."""
    max_per_host: int | None = Field(None, ge=1)
    """The most units of one host in a top 10. Further units move down, just below it."""

    operational = frozenset({"max_per_host"})  # Applied to finished lists alone, whose key names it.

    def filter_for(self, catalog: Catalog) -> RuleFilter:
        """These rules, prepared for the listings of one catalog."""
        too_few_reviews = catalog.number("review_count") < self.min_reviews
        if self.review_grace_days:
            too_few_reviews &= catalog.number("age_days") >= self.review_grace_days
        refused = (
            too_few_reviews
            | (catalog.number("rating") < self.min_rating)
            | (catalog.number("open_days") < self.min_open_days)
            | (self.require_active & (catalog.number("active") == 0))
        )
        blocked = catalog.rows_of(self.blocked)
        refused[blocked[blocked >= 0]] = True
        return RuleFilter(
            radius_km=self.radius_km,
            max_squared_chord=chord(self.radius_km) ** 2,
            points=catalog.points,
            any_located=bool(catalog.located.any()),
            markets=catalog.codes("market"),
            cities=catalog.place("city"),
            eligible=~refused,
            sleeps=catalog.number("sleeps"),
            min_capacity_ratio=self.min_capacity_ratio or np.nan,
            max_capacity_ratio=self.max_capacity_ratio or np.nan,
        )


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
