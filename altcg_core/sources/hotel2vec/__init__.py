"""Hotel2Vec, from the ensemble paper (3.1): skip-gram over sessions, with a listing's attributes fused in.

embedding = layer(click, amenity, location and attribute sub-embeddings)
score     = cosine(embedding(A), embedding(B))
"""

from typing import TYPE_CHECKING

from altcg_core.search import SearchSettings
from altcg_core.sources.hotel2vec.settings import Hotel2VecSettings
from altcg_core.sources.learning.source import LearnedSource, Steps

if TYPE_CHECKING:
    from altcg_core.sources.learning.models import Model


def _model_class() -> type["Model"]:
    from altcg_core.sources.hotel2vec.model import Hotel2VecModel

    return Hotel2VecModel


class Hotel2Vec(LearnedSource):
    """Listings that lie close in an embedding of sessions and attributes."""

    name = "hotel2vec"
    steps = Steps(Hotel2VecSettings, "Hotel2Vec", _model_class)
    uses = (SearchSettings,)
    needs = (steps.embeddings, steps.index)
