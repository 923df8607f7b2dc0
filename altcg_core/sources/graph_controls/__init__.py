"""PyG's LightGCN and GraphSAGE (standing in for PinSage), as controls for the graph network.

They share its loss, negatives, co-view targets and time-aware graph, so that little but the architecture differs.
They propagate over the whole graph at every step, which suits a study but not a large marketplace.
"""

from importlib import import_module

from altcg_core.search import SearchSettings
from altcg_core.sources.graph_controls.settings import GraphSageSettings, LightGcnSettings
from altcg_core.sources.learning.source import LearnedSource, Steps

_MODELS = f"{__name__}.models"


class LightGcn(LearnedSource):
    """LightGCN over users and listings: ids alone, smoothed along the graph."""

    name = "lightgcn"
    on_request = True
    steps = Steps(LightGcnSettings, "LightGCN", lambda: import_module(_MODELS).LightGcnModel)
    uses = (SearchSettings,)
    needs = (steps.embeddings, steps.index)


class GraphSage(LearnedSource):
    """GraphSAGE over users and listings, from the listings' ids and attributes."""

    name = "graphsage"
    on_request = True
    steps = Steps(GraphSageSettings, "GraphSAGE", lambda: import_module(_MODELS).GraphSageModel)
    uses = (SearchSettings,)
    needs = (steps.embeddings, steps.index)
