"""All that a plugin imports. A plugin is a module of sources, feature families, fusions or metrics.

The `Simple…` classes work on pandas tables. The others are the contracts that altcg's own parts keep, for a plugin
that needs their speed. `altcg_core.plugins.contract` has the tests for both.
"""

from altcg_core.components import FoldContext, Step
from altcg_core.evaluation.metrics import Judged, Metric
from altcg_core.lists.candidates import Candidates
from altcg_core.lists.fusion import Fusion, merge
from altcg_core.plugins.simple import Side, SimpleFeatures, SimpleFusion, SimpleMetric, SimpleSource
from altcg_core.ranking.features.base import Family, PairBatch
from altcg_core.rules.filter import RuleFilter
from altcg_core.rules.hard import admitted
from altcg_core.sections import Section
from altcg_core.sources.base import Source
from altcg_core.store.artifacts import BuildResult

__all__ = [
    "BuildResult",
    "Candidates",
    "Family",
    "FoldContext",
    "Fusion",
    "Judged",
    "Metric",
    "PairBatch",
    "RuleFilter",
    "Section",
    "Side",
    "SimpleFeatures",
    "SimpleFusion",
    "SimpleMetric",
    "SimpleSource",
    "Source",
    "Step",
    "admitted",
    "merge",
]
