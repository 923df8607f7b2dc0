"""Hotel2Vec's network, and what it is trained on."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from altcg_core.sources.hotel2vec.settings import Hotel2VecSettings
from altcg_core.sources.learning.batches import BatchSampler, TargetRelation, TrainingBatch, period_ticks
from altcg_core.sources.learning.layers import FeatureTensors, SparseEmbedding
from altcg_core.sources.learning.models import EmbeddingModel, ModelSpec
from altcg_core.sources.learning.sampling import uniform
from altcg_core.sources.learning.training import TrainingPlan
from altcg_core.sources.learning.visits import END_TICK

_SUB_WIDTH = 32
_CLICK_DEVIATION = 0.02
_CATEGORY_DEVIATION = 0.3


class Hotel2VecNetwork(nn.Module):
    """Fuses a listing's click, amenity, location and attribute sub-embeddings into one unit vector."""

    def __init__(self, spec: ModelSpec, dimensions: int) -> None:
        super().__init__()
        encoding = spec.encoding
        self.clicks = SparseEmbedding(spec.ids, dimensions, _CLICK_DEVIATION)
        self.categories = SparseEmbedding(encoding.token_count, dimensions, _CATEGORY_DEVIATION)
        # A constant input stands in for a bias, and keeps a group that the catalog lacks from being empty.
        self.dense = nn.ModuleList(nn.Linear(width + 1, _SUB_WIDTH, bias=False) for width in encoding.widths)
        self.fusion = nn.Linear(2 * dimensions + 3 * _SUB_WIDTH, dimensions)

    def parts(self, listings: FeatureTensors) -> tuple[Tensor, Tensor]:
        """The click sub-embeddings, and all the others."""
        dense = (listings.numbers, listings.waves, listings.amenities)
        subs = [layer(functional.pad(values, (0, 1), value=1)) for layer, values in zip(self.dense, dense, strict=True)]
        attributes = torch.cat([functional.gelu(torch.cat(subs, 1)), self.categories.sums(listings.tokens)], 1)
        return self.clicks(listings.ids), attributes

    def forward(self, clicks: Tensor, attributes: Tensor) -> Tensor:
        return functional.normalize(self.fusion(torch.cat([clicks, attributes], 1)))


class Hotel2VecModel(EmbeddingModel):
    """Hotel2Vec on one fold. It learns to predict the listings that are visited near each other in a session."""

    section = Hotel2VecSettings
    settings: Hotel2VecSettings
    network: Hotel2VecNetwork

    def new_network(self) -> Hotel2VecNetwork:
        return Hotel2VecNetwork(self.spec, self.settings.dimensions)

    def plan(self) -> tuple[TrainingPlan, list[str]]:
        contexts = TargetRelation(self.samplers.sessions, window=self.settings.window)
        batches = BatchSampler(self.catalog, self.graph.days, [contexts], self.settings, self.seed)
        return TrainingPlan(batches, END_TICK, period_ticks(self.settings.held_out_days, self.graph.days)), []

    def vectors(self, batch: TrainingBatch, prepared: None) -> tuple[Tensor, Tensor]:
        clicks, attributes = self.network.parts(self.listings.take(batch.candidates))
        contexts, own = self.network(clicks, attributes), batch.own_columns
        if not self.network.training:
            return contexts[own], contexts
        remembered = uniform(len(own), batch.random) >= self.settings.history_dropout
        centres = self.network(clicks.index_select(0, own) * remembered[:, None], attributes.index_select(0, own))
        return centres / self.settings.temperature, contexts

    def embed(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        vectors = self.network(*self.network.parts(self.listings.take(rows)))
        return vectors, vectors
