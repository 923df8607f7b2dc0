"""Scoring lists with a trained network, without torch."""

from collections.abc import Sequence

import numpy as np

from altcg_core.lists.candidates import Candidates
from altcg_core.reranking.features import inputs_of
from altcg_core.reranking.network import RerankerNetwork
from altcg_core.reranking.profiles import Profiles
from altcg_core.reranking.requests import RequestBatch

_BATCH_PAIRS = 4_096  # Few enough for their features to stay in cache.


def scores_of(
    networks: Sequence[RerankerNetwork],
    profiles: Profiles,
    requests: RequestBatch,
    lists: Candidates,
    task: str | None = None,
) -> np.ndarray:
    """Each network's score for each pair of `lists`, as networks by pairs.

    A score is from the head of `task`, or else of the network's own goal. The networks must share a vocabulary.
    """
    scores = np.empty((len(networks), len(lists.rows)), np.float32)
    for first, stop in lists.batches(_BATCH_PAIRS) if len(lists.rows) else ():
        batch = lists.between(first, stop)
        inputs = inputs_of(profiles, requests.take(slice(first, stop)), batch)
        filled = np.arange(inputs["candidates"].shape[1]) < batch.lengths[:, None]
        for own, network in zip(scores, networks, strict=True):
            own[lists.offsets[first] : lists.offsets[stop]] = network.predict(inputs)[task or network.goal][filled]
    return scores
