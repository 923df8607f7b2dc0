"""What an asset shows of the lists that it stored."""

from collections.abc import Sequence

import numpy as np

from altcg_core.data.catalog import Catalog
from altcg_core.data.list_tables import as_table
from altcg_core.store.artifacts import BuildResult
from altcg_core.store.lists import StoredLists

PREVIEW_ROWS = 8


def describe_lists(stored: StoredLists, catalog: Catalog, sources: Sequence[str] | None) -> BuildResult:
    """Counts and a few rows of stored lists. `sources` names the tags, and is None for a truth."""
    filled = stored.references[stored.lengths > 0]
    summary = {"rows": int(stored.lengths.sum()), "references": len(stored.references), "with_a_list": len(filled)}
    lists = stored.read(filled[:2]).head(PREVIEW_ROWS // 2)
    table = as_table(lists, catalog, sources or [""] * (np.iinfo(np.uint8).max + 1))
    preview = (table if sources else table.drop_columns(["rank", "source"])).to_pylist()
    return BuildResult(summary | ({"sources": list(sources)} if sources else {}), preview=preview)
