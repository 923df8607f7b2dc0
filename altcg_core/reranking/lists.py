"""Training lists: a stored list joined with what was shown, labelled, and thinned out."""

from dataclasses import dataclass, replace

import numpy as np

from altcg_core.lists.candidates import Candidates, look_up
from altcg_core.lists.fusion import merge
from altcg_core.lists.sparse import offsets_of
from altcg_core.reranking.features import NetworkInputs, inputs_of, padded
from altcg_core.reranking.profiles import Profiles
from altcg_core.reranking.requests import RequestBatch
from altcg_core.store.lists import StoredLists

SAMPLED_CANDIDATES, BATCH_LISTS = 40, 128
_MOST_POSITIVES = 12
_CERTAIN = 1e12


@dataclass(frozen=True)
class ListBatch:
    """A batch of labelled training lists. `labels`, `shown` and `log_counts` are requests by candidates."""

    inputs: NetworkInputs
    labels: np.ndarray
    shown: np.ndarray
    log_counts: np.ndarray
    """The logarithm of how many candidates each one stands for, and minus infinity past the end of a list."""


def read_stored(stored: StoredLists, references: np.ndarray, depth: int) -> Candidates:
    """The top `depth` of each reference's stored list, with ranks as scores. It is empty where none is stored."""
    held = np.isin(references, stored.references)
    distinct, index = np.unique(references[held], return_inverse=True)
    lists, lengths = stored.read(distinct).head(depth).take(index), np.zeros(len(references), np.int64)
    lengths[held] = lists.lengths
    tags = np.zeros(len(lists.rows), np.uint8)
    return Candidates(references, offsets_of(lengths), lists.rows, lists.positions.astype(np.float32), tags)


def large_enough(lists: Candidates, profiles: Profiles, requests: RequestBatch) -> Candidates:
    """The lists without the homes that sleep fewer than the request's guests.

    The service drops those, so no order gets credit for doing that.
    """
    return lists.where(~(profiles.sleeps[lists.rows] < lists.each(requests.stays[:, 0])))


def with_stored_ranks(lists: Candidates, stored: Candidates) -> Candidates:
    """`lists` with each pair's rank in `stored` as its score, or NaN where `stored` lacks it."""
    return lists.with_scores(look_up(stored.scores, lists.locate_in(stored), np.nan))


def labelled_union(stored: Candidates, shown: Candidates, labels: Candidates) -> Candidates:
    """The union of the stored and the shown lists, with stored ranks as scores and labels as tags.

    A labelled listing that neither list holds is not added.
    """
    lists = with_stored_ranks(merge([stored, shown], add=False)[0], stored)
    return replace(lists, tags=look_up(labels.tags, lists.locate_in(labels), 0))


def training_batches(
    profiles: Profiles, requests: RequestBatch, lists: Candidates, shown: Candidates, rng: np.random.Generator
) -> list[ListBatch]:
    """Batches of the lists from `labelled_union` that have a label, each cut to a sample of its candidates."""
    labelled = np.flatnonzero(lists.reduce(np.maximum, lists.tags))
    parts = [labelled[start : start + BATCH_LISTS] for start in range(0, len(labelled), BATCH_LISTS)]
    return [_sampled_batch(profiles, requests.take(p), lists.take(p), shown.take(p), rng) for p in parts]


def _sampled_batch(
    profiles: Profiles, requests: RequestBatch, lists: Candidates, shown: Candidates, rng: np.random.Generator
) -> ListBatch:
    """Priority sampling (Duffield, Lund and Thorup): the weighted sample estimates the whole list's softmax."""
    was_shown, positives = lists.locate_in(shown) >= 0, lists.each(lists.reduce(np.add, lists.tags > 0))
    history = np.hstack([requests.viewed, requests.earlier]).repeat(lists.lengths, axis=0)
    familiar = (history == lists.rows[:, None]).any(axis=1)
    weights = np.where(was_shown | familiar, 10, 1 / np.sqrt(1 + np.nan_to_num(lists.scores)))
    # A list with many clicks keeps only some, which leaves room for negatives. Deeper labels are always kept.
    certain = (lists.tags > 1) | ((lists.tags > 0) & (rng.random(len(weights)) * positives < _MOST_POSITIVES))
    weights = np.where(certain, _CERTAIN, weights)
    priorities = (weights / (1 - rng.random(len(weights)))).astype(np.float32)
    best = replace(lists, scores=priorities, tags=np.zeros_like(lists.tags)).top(SAMPLED_CANDIDATES + 1)
    threshold = lists.each(np.where(best.lengths > SAMPLED_CANDIDATES, best.reduce(np.minimum, best.scores), 0))
    kept = priorities > threshold
    sample, log_counts = lists.where(kept), np.log(np.maximum(threshold / weights, 1), dtype=np.float32)
    return ListBatch(
        inputs_of(profiles, requests, sample),
        padded(sample, np.where(certain, lists.tags, 0)[kept], 0),
        padded(sample, was_shown[kept].astype(np.float32), 0),
        padded(sample, log_counts[kept], -np.inf),
    )
