"""The pairs that a team pins or blocks. They are columns of the catalog, so they go wherever it goes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from altcg_core.data.catalog import Catalog
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of

PINNED, BLOCKED = "pinned_ids", "blocked_ids"


def with_overrides(listings: pa.Table, overrides: pa.Table) -> pa.Table:
    """Adds the ids that each listing pins, and those that it blocks, where the table has any."""
    for action, column in (("pin", PINNED), ("block", BLOCKED)):
        if chosen := overrides.filter(pc.field("action") == action):
            grouped = chosen.group_by("reference_id", use_threads=False).aggregate([("candidate_id", "list")])
            places = pc.index_in(listings["listing_id"], grouped["reference_id"].combine_chunks())
            listings = listings.append_column(column, grouped["candidate_id_list"].take(places))
    return listings


def overridden(catalog: Catalog, column: str) -> Candidates | None:
    """For each listing, the others that it has in `PINNED` or `BLOCKED`, in order. None where the catalog has none."""
    if column not in catalog.table.column_names:
        return None
    ids = catalog.table[column].combine_chunks()
    offsets, rows = offsets_of(pc.list_value_length(ids).fill_null(0).to_numpy()), catalog.rows_of(ids.flatten())
    everyone, zeros = np.arange(len(catalog), dtype=np.int32), np.zeros(len(rows), np.float32)
    pairs = Candidates(everyone, offsets, rows, zeros, zeros.astype(np.uint8))
    return pairs.where((rows >= 0) & (rows != pairs.owners))


def blocked_by(catalog: Catalog, rows: list[int]) -> list[str]:
    """The ids that any of these listings blocks."""
    if BLOCKED not in catalog.table.column_names:
        return []
    return pc.list_flatten(catalog.table[BLOCKED].take(rows)).to_pylist()
