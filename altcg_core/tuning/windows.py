"""Which days a search is judged on, and which it never sees."""

from dataclasses import dataclass
from datetime import date, timedelta

from altcg_core.data.windows import Timeline
from altcg_core.errors import AltcgError


@dataclass(frozen=True)
class TuningWindows:
    """Test windows of one length that follow each other. The last is kept for the confirmation."""

    search: list[date]
    """The cutoffs that judge the trials, the latest first."""
    confirmation: date
    test_days: int

    @classmethod
    def of(cls, days: Timeline, most: int, confirmation: date | None = None) -> "TuningWindows":
        """Up to `most` search cutoffs. Each has at least a test window's length of the log before it."""
        first, end, confirmation = days.first.date(), days.end.date(), confirmation or days.evaluation_cutoff()
        if confirmation and confirmation < end:
            length = round(days.window(confirmation).test_days)
            count = min(most, (confirmation - first).days // length - 1)
            if count > 0:
                return cls([confirmation - timedelta(length * n) for n in range(1, count + 1)], confirmation, length)
        raise AltcgError(
            f"The log, from {first} up to {end}, must hold three windows: to learn from, to search on and to confirm "
            "on. Give fewer --test-days, or another --cutoff."
        )
