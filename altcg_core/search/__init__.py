"""Exact inner-product search under the rules, for every source that has embeddings."""

from altcg_core.search.index import save_index
from altcg_core.search.searcher import SearchSettings, VectorSearch

__all__ = ["SearchSettings", "VectorSearch", "save_index"]
