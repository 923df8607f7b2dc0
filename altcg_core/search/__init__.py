"""Exact nearest-neighbour search by inner product, under the hard rules, for every source that has embeddings.

`save_index` writes a flat FAISS index, and `VectorSearch` searches it. It may use `components`, `rules`, `data` and the
packages below those. Only `cuda` loads torch.
"""

from altcg_core.search.index import save_index
from altcg_core.search.searcher import SearchSettings, VectorSearch

__all__ = ["SearchSettings", "VectorSearch", "save_index"]
