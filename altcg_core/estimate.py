"""A rough time for a run, from counts alone, so that a long one can say so before it starts."""

from collections.abc import Sequence

from altcg_core.components import steps_behind
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.settings import Settings
from altcg_core.text.settings import EncoderSettings

# Core-seconds on the reference machine of docs/results.md, with about 10,000 listings in reach.
_PER_EVENT = 1e-5
_PER_LISTING = {
    "ibknn": 2e-5,
    "nearest": 1e-4,
    "popular": 6e-5,
    "lookalike": 1e-4,
    "walk": 1e-4,
    "neighbours": 1e-4,
    "queries": 2e-3,
    "text": 4e-4,
}
_PER_LISTING_OTHERWISE = 1e-4
_PER_ENCODED_LISTING = {"text_embeddings": 0.03, "query_embeddings": 0.02}
_PER_POOLED_PAIR, _PER_RANKED_PAIR = 2e-7, 1e-6
_PER_TRAINING_PAIR, _TRAINING_PAIRS_PER_LISTING, _MOST_TRAINING_PAIRS = 7e-5, 200, 1_000_000


def estimated_seconds(settings: Settings, systems: Sequence[str], listings: int, events: int, cutoffs: int) -> float:
    """With nothing stored yet, and no GPU. It leaves out LLM calls and the training of networks."""
    parts: dict[str, float] = {}
    rankers = 0
    for name in systems:
        system, own = settings.systems[name], settings.for_system(name)
        folds = 1 + (own.rankers[system.ranker].folds if system.ranker else 0)
        components = own.components(name)
        for step in steps_behind(tuple(step for component in components for step in component.needs)):
            if step.name not in _PER_ENCODED_LISTING:
                parts[step.name] = max(parts.get(step.name, 0), cutoffs * folds * _cost(step.name))
            elif own.of(EncoderSettings).enabled:  # Cached across folds and cutoffs.
                parts[step.name] = _PER_ENCODED_LISTING[step.name]
        parts |= {source: cutoffs * _cost(source) for source in system.sources}
        per_pair = system.has_pool * _PER_POOLED_PAIR + bool(system.ranker) * _PER_RANKED_PAIR
        # A final re-ranker learns from lists that a second, earlier ranker has ordered.
        rankers += bool(system.ranker) * (1 + (name in settings.of(RerankerSettings).systems))
        parts[f"pool of {name}"] = cutoffs * min(system.pool_size, listings) * per_pair
    training = rankers * min(listings * _TRAINING_PAIRS_PER_LISTING, _MOST_TRAINING_PAIRS) * _PER_TRAINING_PAIR
    return (listings * sum(parts.values()) + cutoffs * (training + events * _PER_EVENT)) / settings.threads


def _cost(name: str) -> float:
    return _PER_LISTING.get(name, _PER_LISTING_OTHERWISE)
