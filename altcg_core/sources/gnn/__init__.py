"""The heterogeneous graph neural network (GNN) of the ensemble paper (3.2, 5.4).

score(A, B) = reference(A) . candidate(B)

A reference's embedding gathers messages from its label and interaction neighbours. It is trained to predict the
listing's alternatives over the days after an anchor time, from what happened before that time.
"""

from typing import TYPE_CHECKING

from altcg_core.search import SearchSettings
from altcg_core.sources.gnn.settings import GnnSettings
from altcg_core.sources.learning.source import EmbeddingSteps, LearnedSource

if TYPE_CHECKING:
    from altcg_core.sources.learning.models import EmbeddingModel


def _model_class() -> type["EmbeddingModel"]:
    from altcg_core.sources.gnn.model import GnnModel

    return GnnModel


class Gnn(LearnedSource):
    """Candidates from the GNN: the listings that a graph neural network expects travellers to turn to next."""

    name = "gnn"
    steps = EmbeddingSteps(GnnSettings, "GNN", _model_class)
    uses = (SearchSettings,)
    needs = (steps.embeddings, steps.index)
