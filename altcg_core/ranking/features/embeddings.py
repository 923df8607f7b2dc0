"""The cosine of two listings' vectors as a feature."""

from functools import cache
from typing import ClassVar

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.lists.candidates import Candidates
from altcg_core.ranking.features.base import Family, PairBatch, PairColumns
from altcg_core.ranking.features.own import Own
from altcg_core.search.vectors import StoredVectors, as_float32, pair_products
from altcg_core.sources.own_vectors import index_step, stored_index

_PAIRS_AT_ONCE = 2**17


class OwnWithCosines(Own):
    """The team's own columns, and the cosine in each of its tables of embeddings."""

    tables: ClassVar[tuple[str, ...]]

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        self._indexes = {name: stored_index(context, index_step(name)) for name in self.tables}

    def columns(self, batch: PairBatch) -> PairColumns:
        found = {f"own_{name}_cosine": cosines(*index, batch.pairs) for name, index in self._indexes.items()}
        return {**super().columns(batch), **found}


@cache
def with_cosines(tables: tuple[str, ...]) -> type[Family]:
    """The family `own`, where there are these tables of embeddings."""
    fields = {"tables": tables, "needs": tuple(map(index_step, tables)), "__module__": __name__}
    return type("Own", (OwnWithCosines,), fields)


def cosines(vectors: StoredVectors, stated: np.ndarray, pairs: Candidates) -> np.ndarray:
    """The product of each pair's unit vectors. It is missing where either listing's is not `stated`."""
    products = np.empty(len(pairs.rows), np.float32)
    for first, stop in pairs.batches(_PAIRS_AT_ONCE):
        # Neighbouring listings share most candidates, so each vector is decoded once for many pairs.
        part = pairs.between(first, stop)
        rows, indexes = np.unique(np.concatenate([part.references, part.rows]), return_inverse=True)
        own, theirs = np.split(indexes, [len(part.references)])
        decoded = as_float32(vectors[rows])
        products[pairs.offsets[first] : pairs.offsets[stop]] = pair_products(decoded, part.each(own), theirs)
    return np.where(stated[pairs.owners] & stated[pairs.rows], products, np.nan)
