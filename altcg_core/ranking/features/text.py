"""The text feature of the long-tail paper's ranker (3.4)."""

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.ranking.features.base import Columns, Family, PairBatch
from altcg_core.search.index import open_index
from altcg_core.search.vectors import as_float32, pair_products
from altcg_core.text.steps import TEXT_EMBEDDINGS, TEXT_INDEX, has_text, stored_vectors

_PAIRS_AT_ONCE = 2**17


class TextCosine(Family):
    """The cosine similarity of the two listings' text embeddings. It is missing where either has no text."""

    name = "text"
    needs = (TEXT_EMBEDDINGS, TEXT_INDEX)

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        self._index = None
        if stored_vectors(context.folder(TEXT_EMBEDDINGS)) is not None:
            self._index = open_index(context.folder(TEXT_INDEX), len(context.view.catalog))
            self._described = has_text(context.folder(TEXT_EMBEDDINGS))

    def columns(self, batch: PairBatch) -> Columns:
        if self._index is None:
            return {}
        pairs, cosines = batch.pairs, np.empty(len(batch.pairs.rows), np.float32)
        for first, stop in pairs.batches(_PAIRS_AT_ONCE):
            # Neighbouring listings share most candidates, so each vector is decoded once for many pairs.
            part = pairs.between(first, stop)
            rows, indexes = np.unique(np.concatenate([part.references, part.rows]), return_inverse=True)
            own, theirs = np.split(indexes, [len(part.references)])
            vectors = as_float32(self._index[rows])
            cosines[pairs.offsets[first] : pairs.offsets[stop]] = pair_products(vectors, part.each(own), theirs)
        return {"text_cosine": np.where(self._described[pairs.owners] & self._described[pairs.rows], cosines, np.nan)}
