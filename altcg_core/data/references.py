"""Which listings get lists. Candidates always come from the whole catalog."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from altcg_core.data.catalog import Catalog
from altcg_core.data.view import AsOfView
from altcg_core.sections import Section

_MOST_GROWTH, _MOST_JUDGED = 4, 20_000


class References(Section):
    """Which listings get lists: all, or those that the input's `references` table names."""

    section = "references"

    sample: int | None = Field(None, ge=1)
    """Only a seeded sample of this many, to compare costly variants. Unset: all."""
    staged: int = Field(2_000, ge=1)
    """The size of the sample whose source lists and pools are stored, so that those stages can be judged. The finished
    lists do not depend on it."""
    backtest: int = Field(10_000, ge=1)
    """The size of the sample that gets lists in the backtest of a `run` with no `--cutoff`."""

    operational = frozenset({"staged", "backtest"})

    def rows(self, catalog: Catalog, seed: int) -> np.ndarray:
        """The catalog's rows that get lists, in rising order."""
        return sampled(catalog, catalog.references, self.sample, seed)


def sampled(catalog: Catalog, rows: np.ndarray, most: int | None, seed: int) -> np.ndarray:
    """A seeded sample of at most `most` of these rows, in rising order.

    A smaller sample lies within a larger one, and a listing tends to stay in it from cutoff to cutoff.
    """
    if most is None or len(rows) <= most:
        return rows
    draws = catalog.remembered(f"draws of {seed}", lambda own: draw_by_id(own.ids, seed))
    return np.sort(rows[np.argpartition(draws[rows], most)[:most]])


def sampled_to_judge(view: AsOfView, rows: np.ndarray, size: int, seed: int) -> np.ndarray:
    """A seeded sample of these rows that is likely to hold enough listings with a truth.

    It has at least `size` rows. Where few listings are browsed, it grows until it should hold `size` that shared a
    session with another, but not beyond four times `size`, or 20,000.
    """
    browsed = int(np.count_nonzero(view.sessions.co_visits[rows])) if len(rows) > size else 0
    grown = min(size * len(rows) // browsed, _MOST_GROWTH * size, _MOST_JUDGED) if browsed else size
    return sampled(view.catalog, rows, max(size, grown), seed)


def draw_by_id(ids: pa.Array, seed: int) -> np.ndarray:
    """A number from 0 to 1 for each id, which is the same in every fold."""
    return pd.util.hash_array(ids.to_numpy(zero_copy_only=False), hash_key=f"{seed:016d}", categorize=False) / 2**64
