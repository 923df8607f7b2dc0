"""PyG's LightGCN and GraphSAGE (standing in for PinSage), as controls for the graph network.

They share its loss, negatives, co-view targets and time-aware graph, so that little but the architecture differs.
They propagate over the whole graph at every step, which suits a study but not a large marketplace.
"""

from types import ModuleType

from altcg_core.search import SearchSettings
from altcg_core.sources.graph_controls.settings import GraphSageSettings, LightGcnSettings
from altcg_core.sources.learning.source import EmbeddingSteps, LearnedSource


def _models() -> ModuleType:
    from altcg_core.sources.graph_controls import models

    return models


class LightGcn(LearnedSource):
    """LightGCN over users and listings: ids alone, smoothed along the graph."""

    name = "lightgcn"
    on_request = True
    steps = EmbeddingSteps(LightGcnSettings, "LightGCN", lambda: _models().LightGcnModel)
    uses = (SearchSettings,)
    needs = (steps.embeddings, steps.index)


class GraphSage(LearnedSource):
    """GraphSAGE over users and listings, from the listings' ids and attributes."""

    name = "graphsage"
    on_request = True
    steps = EmbeddingSteps(GraphSageSettings, "GraphSAGE", lambda: _models().GraphSageModel)
    uses = (SearchSettings,)
    needs = (steps.embeddings, steps.index)
