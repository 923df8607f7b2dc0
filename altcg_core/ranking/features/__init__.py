"""The families of features that a ranker's recipe can name. To add one, write its module and name its class here.

A family may use `sources` and the packages before that.
"""

from altcg_core.ranking.features.activity import Activity
from altcg_core.ranking.features.affinity import Affinity
from altcg_core.ranking.features.base import Family
from altcg_core.ranking.features.covisits import CoVisitCounts
from altcg_core.ranking.features.papers import Demand, Pairwise, Properties, Retrieval, Segments
from altcg_core.ranking.features.sequences import Sequences
from altcg_core.ranking.features.text import TextCosine
from altcg_core.ranking.features.trips import Trips
from altcg_core.ranking.features.walks import Walks

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Retrieval,
        Properties,
        Pairwise,
        Demand,
        Segments,
        TextCosine,
        CoVisitCounts,
        Activity,
        Walks,
        Affinity,
        Sequences,
        Trips,
    )
}
