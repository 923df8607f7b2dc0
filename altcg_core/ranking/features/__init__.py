"""The families of features that a ranker's recipe can name. To add one, write its module and name its class here.

A family may use `sources` and the packages before that.
"""

from altcg_core.ranking.features.activity import Activity
from altcg_core.ranking.features.affinity import Affinity
from altcg_core.ranking.features.covisits import CoVisitCounts
from altcg_core.ranking.features.own import Own
from altcg_core.ranking.features.papers import Demand, Pairwise, Properties, Retrieval, Segments
from altcg_core.ranking.features.sequences import Sequences
from altcg_core.ranking.features.text import TextCosine
from altcg_core.ranking.features.trips import Trips
from altcg_core.ranking.features.walks import Walks

__all__ = [  # noqa: RUF022  (The order in which they are shown.)
    "Retrieval",
    "Properties",
    "Pairwise",
    "Demand",
    "Segments",
    "TextCosine",
    "CoVisitCounts",
    "Activity",
    "Walks",
    "Affinity",
    "Sequences",
    "Trips",
    "Own",
]
