"""The control for `queries`: the same encoder and index, with no queries. The score is the cosine."""

import numpy as np

from altcg_core.components import FoldContext
from altcg_core.lists.candidates import Candidates
from altcg_core.rules.filter import RuleFilter
from altcg_core.search import SearchSettings, VectorSearch
from altcg_core.sources.base import Source
from altcg_core.text.steps import TEXT_EMBEDDINGS, TEXT_INDEX, stored_vectors


class Text(Source):
    """Candidates by text similarity: the listings whose text embedding is nearest to this one's."""

    name = "text"
    uses = (SearchSettings,)
    needs = (TEXT_EMBEDDINGS, TEXT_INDEX)

    def __init__(self, context: FoldContext) -> None:
        super().__init__(context)
        self._vectors = stored_vectors(context.folder(TEXT_EMBEDDINGS))
        if self._vectors is not None:
            self._search = VectorSearch(context, context.folder(TEXT_INDEX))

    def retrieve(self, references: np.ndarray, rule_filter: RuleFilter, k: int) -> Candidates:
        if self._vectors is None:
            return Candidates.empty(references)
        return self._search.search(references, self._vectors[references], rule_filter, k)
