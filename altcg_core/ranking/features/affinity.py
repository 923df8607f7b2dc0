"""Where travellers go, by place and property type. Groups have behaviour even where their listings have none."""

from dataclasses import replace

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.data.catalog import Catalog
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.geo import CURVE_BITS, curve_positions
from altcg_core.lists.sparse import dense_ranks
from altcg_core.ranking.features.base import Columns, Family, PairBatch
from altcg_core.sources.walk.algebra import multiply, one_hot, product_at, shares, transposed
from altcg_core.sources.walk.neighbours import NEIGHBOURS, load_neighbours

_CELL_BITS = 15  # About 1 km wide.
_MOST_LISTINGS, _MOST_GROUPS = 1_000, 500


class Affinity(Family):
    """Co-visit steps summed over each neighborhood, city, country, map cell and property type."""

    name = "affinity"
    needs = (NEIGHBOURS,)

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        self._visited, audience = load_neighbours(context.folder(NEIGHBOURS)).visited, context.view.audience
        flows = self._visited.with_scores(self._visited.scores * self._visited.each(np.sqrt(audience)))
        groupings = {name: codes for name, codes in _groupings(context.view.catalog).items() if codes.max() > 0}
        self._groups = {name: _Groups(codes, flows, audience) for name, codes in groupings.items()}

    def columns(self, batch: PairBatch) -> Columns:
        visited = self._visited.take(batch.pairs.references)
        return {
            pattern.format(name): values
            for name, groups in self._groups.items()
            for pattern, values in groups.columns(batch.pairs, visited).items()
        }


class _Groups:
    def __init__(self, codes: np.ndarray, flows: Candidates, audience: np.ndarray) -> None:
        self._codes = codes + 1  # Listings of no known group make up group 0.
        self._members, self._sizes = one_hot(self._codes), np.bincount(self._codes).astype(np.float32)
        listings, groups = len(codes), len(self._sizes)
        to_listings = multiply(transposed(self._members, groups), flows, listings, listings)
        self._to_listings = shares(to_listings).head(_MOST_LISTINGS)
        self._to_groups = shares(multiply(to_listings, self._members, groups, _MOST_GROUPS))
        self._share_of_group = ((audience + 0.5) / np.bincount(self._codes, audience + 0.5)[self._codes]).astype(
            np.float32
        )

    def columns(self, pairs: Candidates, visited: Candidates) -> Columns:
        grouped, groups = replace(pairs, rows=pairs.at(self._codes)), len(self._sizes)
        own = one_hot(self._codes[pairs.references])
        from_listing = product_at(visited, self._members, groups, grouped)
        from_group = product_at(own, self._to_groups, groups, grouped)
        return {
            "{0}_to_{0}": from_group / grouped.at(self._sizes),
            # The chance of going to the candidate's group, and then of choosing it there.
            "{0}_model": (from_listing + from_group) * pairs.at(self._share_of_group),
            "from_{0}": product_at(own, self._to_listings, len(self._codes), pairs),
        }


def _groupings(catalog: Catalog) -> dict[str, np.ndarray]:
    coordinates = (np.nan_to_num(catalog.table[name].to_numpy()) for name in ("latitude", "longitude"))
    cells = dense_ranks(curve_positions(*coordinates) >> 2 * (CURVE_BITS - _CELL_BITS))
    places = {level: catalog.place(level) for level in ("neighborhood", "city", "country")}
    return places | {
        "cell": np.where(catalog.located, cells, -1).astype(np.int32),
        "type": catalog.codes("property_type"),
    }
