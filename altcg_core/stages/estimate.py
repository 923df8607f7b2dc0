"""A rough time and size for a run, from counts alone, so that a long one can say so before it starts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from altcg_core.components import steps_behind
from altcg_core.config.serving import ServingSettings
from altcg_core.config.settings import Settings
from altcg_core.data.references import References
from altcg_core.data.windows import WindowSettings
from altcg_core.reranking.settings import RerankerSettings
from altcg_core.text.settings import EncoderSettings


class _Cost(NamedTuple):
    """Core-seconds on the machine of docs/scale.md, with about 10,000 listings in reach, and bytes on disk."""

    seconds: float
    size: float = 0

    def times(self, count: float) -> "_Cost":
        return _Cost(self.seconds * count, self.size * count)


_READ_EVENT, _FOLD_EVENT, _FOLD_LISTING = _Cost(4e-6), _Cost(1e-6, 12), _Cost(1e-5, 200)
_STEP_LISTING = {"neighbours": _Cost(5e-5, 450)}
_OTHER_STEP_LISTING = _Cost(5e-5, 300)
_ENCODED_LISTING = {"text_embeddings": _Cost(0.03, 2_500), "query_embeddings": _Cost(0.02, 2_500)}
_SOURCE_LIST = {"ibknn": 1e-5, "nearest": 4e-5, "popular": 3e-5, "lookalike": 4e-5, "walk": 8e-5, "queries": 2e-3}
_OTHER_SOURCE_LIST = 2e-4
_POOLED_PAIR, _RANKED_PAIR, _STORED_PAIR, _PUBLISHED_PAIR = _Cost(5e-8), _Cost(8e-7), _Cost(5e-8, 5), _Cost(1e-8, 9)
_TRAINING_PAIR, _TRAINING_PAIRS_PER_LISTING = _Cost(6e-5), 200
_CO_VIEWS_PER_EVENT = 3


def estimated_seconds(
    settings: Settings, systems: Sequence[str], listings: int, events: int, cutoffs: int, references: int = 0
) -> float:
    """With nothing stored yet, and no GPU. It leaves out LLM calls and the training of networks."""
    return (
        sum(cost.seconds for cost in _costs(settings, systems, listings, events, cutoffs, references))
        / settings.threads
    )


def estimated_bytes(
    settings: Settings, systems: Sequence[str], listings: int, events: int, cutoffs: int, references: int = 0
) -> float:
    """Beyond the input, which has been read by then."""
    return sum(cost.size for cost in _costs(settings, systems, listings, events, cutoffs, references))


def _costs(
    settings: Settings, systems: Sequence[str], listings: int, events: int, cutoffs: int, references: int
) -> Iterator[_Cost]:
    """`references` is 0 where the input names none."""
    shared: dict[str, _Cost] = {"input": _READ_EVENT.times(events)}
    for name in systems:
        system, own = settings.systems[name], settings.for_system(name)
        most_folds = own.of(WindowSettings).most_folds(listings)
        folds = 1 + (min(own.rankers[system.ranker].folds, most_folds) if system.ranker else 0)
        for fold in range(folds):
            shared[f"events {fold}"] = _FOLD_EVENT.times(cutoffs * events)
            shared[f"catalog {fold}"] = _FOLD_LISTING.times(cutoffs * listings)
            for step in steps_behind(tuple(step for part in own.components(name) for step in part.needs)):
                if step.name not in _ENCODED_LISTING:
                    cost = _STEP_LISTING.get(step.name, _OTHER_STEP_LISTING)
                    shared[f"{step.name} {fold}"] = cost.times(cutoffs * listings)
                elif own.of(EncoderSettings).enabled:  # Cached across folds and cutoffs.
                    shared[step.name] = _ENCODED_LISTING[step.name].times(listings)
        wanted = min(references or listings, own.of(References).sample or listings)
        yield from _of_lists(own, name, listings, events, cutoffs, wanted)
    yield from shared.values()


def _of_lists(settings: Settings, name: str, listings: int, events: int, cutoffs: int, wanted: int) -> Iterator[_Cost]:
    system, listings = settings.systems[name], max(listings, 1)
    longest = _CO_VIEWS_PER_EVENT * events / listings if system.sources == ("ibknn",) else listings
    pool, depth, k = (min(size, longest) for size in (*system.sizes_for(listings), system.k))
    staged = min(wanted, settings.of(References).staged)
    made_again = wanted if wanted > staged else 0
    if system.ranker:
        recipe = settings.rankers[system.ranker]
        staged += recipe.folds * min(wanted // 2, settings.of(WindowSettings).history_references)
        # A final re-ranker learns from lists that a second ranker, of one fold, has ordered.
        rankers = 1 + (name in settings.of(RerankerSettings).systems) / recipe.folds
        yield _TRAINING_PAIR.times(cutoffs * rankers * min(wanted * _TRAINING_PAIRS_PER_LISTING, recipe.max_pairs))
        yield _RANKED_PAIR.times(cutoffs * wanted * pool)
    for source in system.sources:
        yield _Cost(_SOURCE_LIST.get(source, _OTHER_SOURCE_LIST)).times(cutoffs * (staged + made_again))
    yield _POOLED_PAIR.times(cutoffs * wanted * pool * system.has_pool)
    yield _STORED_PAIR.times(cutoffs * (wanted * k + staged * (pool + depth * len(system.sources) / 2)))
    yield _PUBLISHED_PAIR.times(wanted * min(k, settings.of(ServingSettings).depth))
