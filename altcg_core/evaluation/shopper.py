"""Top 10s as a shopper would read them. None of these measures needs a truth."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from altcg_core.data.catalog import Catalog
from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.slate import TOP
from altcg_core.rules.fit import misfits

MOST_OF_A_HOST = 4
OF_ALL_LISTS = ("biggest_hub", "share_shown", "catalog_coverage", "gini")
"""Measures that grow or shrink with the number of lists, so that a sample says nothing about them."""


class TopTenTally(NamedTuple):
    """What the top 10s of one shard hold."""

    counts: dict[str, int]
    rows: np.ndarray


def top_tens(lists: Candidates, catalog: Catalog) -> TopTenTally:
    """Count the lists, their misfits, and those that one host or building dominates."""
    top = lists.head(TOP)
    crowded = np.logical_or(*(_most_alike(top, catalog.codes(n)) > MOST_OF_A_HOST for n in ("host_id", "building_id")))
    counts = {"lists": (top.lengths > 0).sum(), "misfits": misfits(catalog, top).sum(), "crowded": crowded.sum()}
    return TopTenTally({name: int(count) for name, count in counts.items()}, top.rows)


def shopper_measures(parts: Iterable[TopTenTally], listings: int) -> tuple[dict[str, float], np.ndarray]:
    """The four measures over all shards, and the number of top 10s that each listing is in.

    - `misfit_share`: the share of top-10 places that go to misfits.
    - `host_concentration`: the share of top 10s in which one host or building holds more than 4 places.
    - `biggest_hub`: the most top 10s that one listing is in.
    - `share_shown`: the share of the catalog that is in some top 10.
    """
    totals, rows = Counter[str](), [np.empty(0, np.int32)]
    for part in parts:
        totals.update(part.counts)
        rows.append(part.rows)
    shown = np.bincount(np.concatenate(rows), minlength=listings)
    return {
        "misfit_share": totals["misfits"] / max(int(shown.sum()), 1),
        "host_concentration": totals["crowded"] / max(totals["lists"], 1),
        "biggest_hub": int(shown.max(initial=0)),
        "share_shown": np.count_nonzero(shown) / max(listings, 1),
    }, shown


def _most_alike(top: Candidates, codes: np.ndarray) -> np.ndarray:
    """For each list, the most places that share one known code."""
    grid = np.full((len(top.references), TOP), -1, np.int32)
    grid[top.each(np.arange(len(grid))), top.positions] = codes[top.rows]
    return ((grid[:, :, None] == grid[:, None, :]) & (grid[:, :, None] >= 0)).sum(axis=2).max(axis=1, initial=0)
