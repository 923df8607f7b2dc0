"""Which listings get lists. Candidates always come from the whole catalog."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from altcg_core.data.catalog import Catalog
from altcg_core.options import Options


class References(Options):
    """Which listings get lists."""

    section = "references"

    sample: int | None = Field(None, ge=1)
    """Only a seeded sample of this many, to compare costly variants. Unset: all."""

    def rows(self, catalog: Catalog, seed: int) -> np.ndarray:
        if self.sample is None:
            return np.arange(len(catalog), dtype=np.int32)
        return np.sort(np.argsort(draw_by_id(catalog.ids, seed), kind="stable")[: self.sample]).astype(np.int32)


def draw_by_id(ids: pa.Array, seed: int) -> np.ndarray:
    """A number from 0 to 1 for each id, which is the same in every fold."""
    return pd.util.hash_array(ids.to_numpy(zero_copy_only=False), hash_key=f"{seed:016d}", categorize=False) / 2**64
