"""Sparse walks over co-visits and look-alikes. The ranker's behaviour features are built from the same parts."""

from altcg_core.sources.walk.source import Walk

__all__ = ["Walk"]
