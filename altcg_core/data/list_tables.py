"""Lists as tables with public ids."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from altcg_core.data.catalog import Catalog
from altcg_core.lists.candidates import Candidates

SHOWN = ("listing_id", "title", "property_type", "neighborhood", "city", "bedrooms", "sleeps", "price", "rating")
"""The columns of a listing that are shown beside it."""
COLUMNS = pa.schema(
    {
        "reference_id": pa.string(),
        "candidate_id": pa.string(),
        "rank": pa.int32(),
        "score": pa.float32(),
        "source": pa.string(),
    }
)


def shown_columns(catalog: Catalog) -> tuple[str, ...]:
    """`SHOWN`, and the team's own columns."""
    return (*SHOWN, *catalog.own_columns)


def as_table(lists: Candidates, catalog: Catalog, sources: Sequence[str]) -> pa.Table:
    """One row for each alternative, with `COLUMNS`. `sources` names the lists' tags."""
    ranks = (lists.positions + 1).astype(np.int32)
    ids, credits = catalog.ids, pa.array(sources, pa.string()).take(lists.tags)
    return pa.table([ids.take(lists.owners), ids.take(lists.rows), ranks, lists.scores, credits], schema=COLUMNS)
