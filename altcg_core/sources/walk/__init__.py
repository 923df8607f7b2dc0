"""Sparse walks over co-visits and look-alikes. The ranker's behaviour features are built from the same parts.

It may use `lookalike`, `rules` and the packages before that.
"""

from altcg_core.sources.walk.source import Walk

__all__ = ["Walk"]
