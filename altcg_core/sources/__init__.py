"""Candidate sources: each is one way to retrieve alternatives for a listing.

To add one, write its module and name its class here. It may use `text`, `search`, `components`, `rules`, `data` and
the packages below those. Importing it loads neither torch nor FAISS.
"""

from altcg_core.sources.gnn import Gnn
from altcg_core.sources.graph_controls import GraphSage, LightGcn
from altcg_core.sources.hotel2vec import Hotel2Vec
from altcg_core.sources.ibknn import Ibknn
from altcg_core.sources.lookalike import Lookalike
from altcg_core.sources.nearest import Nearest
from altcg_core.sources.own_lists import Production
from altcg_core.sources.popular import Popular
from altcg_core.sources.queries import Queries
from altcg_core.sources.text import Text
from altcg_core.sources.walk import Walk

__all__ = [  # noqa: RUF022  (The order in which they are shown.)
    "Ibknn",
    "Hotel2Vec",
    "Gnn",
    "Queries",
    "Nearest",
    "Popular",
    "Text",
    "Lookalike",
    "Walk",
    "Production",
    "LightGcn",
    "GraphSage",
]
