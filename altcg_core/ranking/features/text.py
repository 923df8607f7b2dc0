"""The text feature of the long-tail paper's ranker (3.4)."""

from altcg_core.components import FoldContext
from altcg_core.ranking.features.base import Columns, Family, PairBatch
from altcg_core.ranking.features.embeddings import cosines
from altcg_core.search.index import open_index
from altcg_core.text.steps import TEXT_EMBEDDINGS, TEXT_INDEX, has_text, stored_vectors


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
        return {"text_cosine": cosines(self._index, self._described, batch.pairs)}
