"""Hotel2Vec, from the ensemble paper (3.1): skip-gram over sessions, with a listing's attributes fused in.

embedding = layer(click, amenity, location and attribute sub-embeddings)
score     = cosine(embedding(A), embedding(B))
"""

from typing import TYPE_CHECKING

from altcg_core.search import SearchSettings
from altcg_core.sources.hotel2vec.settings import Hotel2VecSettings
from altcg_core.sources.learning.source import EmbeddingSteps, LearnedSource

if TYPE_CHECKING:
    from altcg_core.sources.learning.models import EmbeddingModel


def _model_class() -> type["EmbeddingModel"]:
    from altcg_core.sources.hotel2vec.model import Hotel2VecModel

    return Hotel2VecModel


class Hotel2Vec(LearnedSource):
    """Candidates from Hotel2Vec: the listings that lie closest in an embedding of sessions and attributes."""

    name = "hotel2vec"
    steps = EmbeddingSteps(Hotel2VecSettings, "Hotel2Vec", _model_class)
    uses = (SearchSettings,)
    needs = (steps.embeddings, steps.index)
