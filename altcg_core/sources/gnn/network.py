"""The layers of the graph network."""

import torch
from torch import Tensor, nn

from altcg_core.sources.gnn.aggregation import aggregate
from altcg_core.sources.gnn.neighbourhoods import ACTIVITY_WIDTH, EDGE_TYPES, PATH_KINDS, Messages
from altcg_core.sources.gnn.settings import AGGREGATIONS, GnnSettings
from altcg_core.sources.learning.features import FeatureEncoder
from altcg_core.sources.learning.layers import FeatureTensors, SparseEmbedding
from altcg_core.sources.learning.models import ModelSpec

# Starting sizes, which make the untrained network rank by shared neighbours, place, attributes and popularity.
_EMBEDDING_GAIN = 10.0
_CATEGORY_DEVIATION = 0.3
_ID_DEVIATION = 0.05
_PLACE_GAIN = 2.7
_HEAD_GAIN = 0.1


class GnnNetwork(nn.Module):
    """The two towers of the GNN, which share the listings' hidden states.

    A candidate's embedding is the leading channels of its state, and one more value for its appeal to anyone.

    A reference's is a blend of its own state and its neighbours' means, plus a free term. The layer that reads all
    the aggregations sets the blend, channel by channel.
    """

    def __init__(self, spec: ModelSpec, settings: GnnSettings) -> None:
        super().__init__()
        encoding, hidden, width = spec.encoding, settings.hidden_channels, settings.dimensions - 1
        self._width, self._scale = width, (_EMBEDDING_GAIN / width) ** 0.5
        self.aggregate = aggregate
        self._chosen = [AGGREGATIONS.index(name) for name in settings.aggregations]
        self._most_messages = max(settings.label_neighbours, settings.interaction_neighbours, 1)

        self.ids = SparseEmbedding(spec.ids, hidden, _ID_DEVIATION)
        self.categories = SparseEmbedding(encoding.token_count, hidden, _CATEGORY_DEVIATION)
        self.attributes = nn.Parameter(_initial_attribute_weights(encoding, hidden, self._scale))
        self.categories.vectors[:, : encoding.widths[1]] = 0
        self.activity = nn.Parameter(torch.zeros(ACTIVITY_WIDTH, hidden))
        self.paths = nn.Parameter(torch.zeros(PATH_KINDS, hidden))
        self.update = nn.Sequential(
            nn.Linear(hidden * (1 + EDGE_TYPES * len(self._chosen)) + ACTIVITY_WIDTH, hidden),
            nn.LayerNorm(hidden) if settings.layer_norm else nn.Identity(),
            nn.GELU() if settings.activation == "gelu" else nn.ReLU(),
        )
        self.gates = _zeroed(nn.Linear(hidden, (1 + EDGE_TYPES) * width))
        self.head = _zeroed(nn.Linear(hidden, width + 1))
        self.appeal = _zeroed(nn.Linear(hidden, 1))
        self.popularity = nn.Parameter(torch.full((ACTIVITY_WIDTH, 1), 1 / ACTIVITY_WIDTH))

    def states(self, listings: FeatureTensors, activity: Tensor) -> tuple[Tensor, Tensor]:
        """Each listing's hidden state: from its attributes alone, and with its id and visit counts added."""
        dense = torch.cat([listings.numbers, listings.waves, listings.amenities], 1)
        bare = torch.addmm(self.categories.sums(listings.tokens), dense, self.attributes.T)
        visited = activity[:, 0] > 0
        return bare, torch.addmm(bare + self.ids(listings.ids * visited), activity, self.activity)

    def candidates(self, states: Tensor, activity: Tensor) -> Tensor:
        """The candidate tower: each listing's embedding as an alternative."""
        return torch.cat([states[:, : self._width] * self._scale, self.appeal(states) + activity @ self.popularity], 1)

    def references(
        self, own: Tensor, activity: Tensor, states: Tensor, messages: Messages, dropout_mask: Tensor
    ) -> Tensor:
        """The reference tower: embeddings from `own` states and the messages, whose rows index `states`."""
        combined = self.aggregate(states, self.paths, messages, len(own) * EDGE_TYPES).unbind(1)
        total, mean, *others = (values.reshape(len(own), -1) for values in combined)
        read = [total / self._most_messages, mean, *others]
        hidden = self.update(torch.cat([own, activity, *(read[index] for index in self._chosen)], 1)) * dropout_mask
        sources = torch.cat([own, mean], 1).view(len(own), 1 + EDGE_TYPES, -1)[:, :, : self._width]
        blend = ((1 + self.gates(hidden).view(sources.shape)) * sources).sum(1) * self._scale
        return nn.functional.pad(blend, (0, 1), value=1) + _HEAD_GAIN * self.head(hidden)


def _initial_attribute_weights(encoding: FeatureEncoder, hidden: int, scale: float) -> Tensor:
    """The leading channels start as the position alone, and the others as a random mix of the other attributes."""
    (numbers, waves, _), inputs = encoding.widths, sum(encoding.widths)
    weights = torch.randn(hidden, inputs) / (3 * inputs + 1) ** 0.5
    weights[:waves] = weights[:, numbers : numbers + waves] = 0
    weights[:waves, numbers : numbers + waves] = torch.eye(waves) * (2 * _PLACE_GAIN / max(waves, 1)) ** 0.5 / scale
    return weights


def _zeroed(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
