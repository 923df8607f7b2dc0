"""Which listings get lists. Candidates always come from the whole catalog."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from altcg_core.data.catalog import Catalog
from altcg_core.sections import Section


class References(Section):
    """Which listings get lists: all, or those that the input's `references` table names."""

    section = "references"

    sample: int | None = Field(None, ge=1)
    """Only a seeded sample of this many, to compare costly variants. Unset: all."""
    staged: int = Field(20_000, ge=1)
    """The most listings whose source lists and pools are stored, so that those stages can be judged. The finished
    lists do not depend on it."""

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


def draw_by_id(ids: pa.Array, seed: int) -> np.ndarray:
    """A number from 0 to 1 for each id, which is the same in every fold."""
    return pd.util.hash_array(ids.to_numpy(zero_copy_only=False), hash_key=f"{seed:016d}", categorize=False) / 2**64
