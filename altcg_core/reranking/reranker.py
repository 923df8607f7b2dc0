"""Ordering candidates with a trained model of either kind. It needs no torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from altcg_core.lists.candidates import Candidates
from altcg_core.lists.sparse import offsets_of
from altcg_core.reranking.features import inputs_of
from altcg_core.reranking.knowledge import Knowledge
from altcg_core.reranking.network import WEIGHTS_FILE, RerankerNetwork
from altcg_core.reranking.profiles import Profiles, Vocabulary
from altcg_core.reranking.requests import RequestBatch, requests_of
from altcg_core.reranking.signals import Signals, signals_of
from altcg_core.reranking.trees import TreesModel

_BATCH_PAIRS = 16_384  # Few enough for their signals to stay in cache.
_POOLED_LISTS, _POOL_DECAY = 3, 0.35


@dataclass(frozen=True)
class NetworkModel:
    """Scores pairs with the multi-task network."""

    network: RerankerNetwork
    curves: dict[str, list[float]] = field(default_factory=dict)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.network.vocabulary

    def save(self, folder: Path) -> None:
        self.network.save(folder)

    def scores(
        self, profiles: Profiles, requests: RequestBatch, lists: Candidates, signals: Signals, task: str | None
    ) -> np.ndarray:
        """From the head of `task` if it has one, and else from that of its goal."""
        heads = self.network.predict(inputs_of(profiles, requests, lists, signals, self.network.signals))
        scores = heads.get(task or "", heads[self.network.goal])
        return scores[np.arange(scores.shape[1]) < lists.lengths[:, None]]


Model = TreesModel | NetworkModel


def load_model(folder: Path) -> Model:
    """The model that was saved in a folder."""
    return NetworkModel(RerankerNetwork.load(folder)) if (folder / WEIGHTS_FILE).exists() else TreesModel.load(folder)


@dataclass(frozen=True)
class Reranker:
    """A model, with the lists, listings and journeys that it reads."""

    model: Model
    known: Knowledge
    boost: Callable[[Candidates], np.ndarray] | None = None
    """What a system's `boost` adds. The model predicts what travellers do, so by itself it would undo that."""

    def requests(self, references: np.ndarray, viewed: np.ndarray, key: int | None, stay: np.ndarray) -> RequestBatch:
        """One traveller's request at each of `references`. `viewed` is latest first, and `key` is the user's."""
        journeys, each = self.known.journeys, np.zeros(len(references), int)
        traveller = np.array([-1]) if key is None else journeys.find(np.array([key]))
        return requests_of(
            journeys, self.known.cutoff, traveller[each], references, viewed[None][each], stay[None][each]
        )

    def scores(self, requests: RequestBatch, lists: Candidates, task: str | None = None) -> np.ndarray:
        """The log-odds of each pair. Each request has one list: any part of its reference's stored one."""
        scores = np.empty(len(lists.rows), np.float32)
        for first, stop in lists.batches(_BATCH_PAIRS):
            batch, asked = lists.between(first, stop), requests.take(slice(first, stop))
            if len(batch.rows):
                found = self.model.scores(self.known.profiles, asked, batch, signals_of(self.known, asked, batch), task)
                scores[lists.offsets[first] : lists.offsets[stop]] = found
        return scores + self.boost(lists) if self.boost else scores

    def pooled(
        self, viewed: np.ndarray, key: int | None, stay: np.ndarray, passing: Callable[[int], Candidates]
    ) -> Candidates:
        """One list, best first, for a traveller who is on no listing's page. Its reference is the first of `viewed`.

        `viewed` holds distinct listings, latest first, and `passing` gives the part of a listing's stored list that may
        be shown. The latest few each count as the reference in turn. A candidate's score is the logarithm of its chance
        to be opened next, summed over their lists, of which later ones weigh more.
        """
        references = viewed[:_POOLED_LISTS]
        lists = Candidates.join([passing(row) for row in references.tolist()])
        scores = self.scores(self.requests(references, viewed, key, stay), lists)
        odds = np.exp(scores - lists.each(lists.reduce(np.maximum, scores)), dtype=np.float64)
        weights = _POOL_DECAY ** np.arange(len(references))
        chances = odds / lists.each(lists.reduce(np.add, odds)) * lists.each(weights / weights.sum())
        rows, firsts, pooled = np.unique(lists.rows, return_index=True, return_inverse=True)
        summed = np.log(np.bincount(pooled, chances, len(rows))).astype(np.float32)
        pool = Candidates(references[:1], offsets_of(np.array([len(rows)])), rows, summed, lists.tags[firsts])
        return pool.top(len(rows))
