"""Sampling training batches: references from one district and one span of time, their targets, and shared negatives.

A *district* is a run of catalog rows, which are neighbours on the map. A *target* is a listing that was visited with
the reference, and so should score highly for it. Times are in ticks, as `visits` defines them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from altcg_core.data.catalog import Catalog
from altcg_core.sources.learning.sampling import NeighbourSampler, TimeBound, seeded_generator, sum_by, uniform
from altcg_core.sources.learning.settings import LearningSettings
from altcg_core.sources.learning.shapes import random_subset, unique_with_inverse
from altcg_core.sources.learning.visits import END_TICK, TICK_BITS

MIN_PERIODS = 5
EXCLUDED = -1e4
"""The logit of what cannot be chosen."""
_GOLDEN = (np.sqrt(5) - 1) / 2
_MOST_SEEDS = 100_000
_TARGETS_PER_VISIT = 8
_PERIODS_PER_EPOCH = 4


class BatchOrigin(NamedTuple):
    """Where a batch is drawn from: the ticks `[anchor, until)`, and the district that starts at row `low`."""

    anchor: TimeBound
    until: TimeBound
    low: int | Tensor


class TrainingBatch(NamedTuple):
    """The examples of one training step. Every reference is scored against every candidate."""

    anchor: TimeBound
    """The targets, and the visits that they come from, are no earlier than this tick."""
    references: Tensor
    candidates: Tensor
    """Rows in rising order: the references, their targets and the negatives."""
    offsets: Tensor
    """What is added to each candidate's logit: the logQ correction, or `EXCLUDED` for padding."""
    own_columns: Tensor
    """Where each reference is among the candidates."""
    owners: Tensor
    """For each target, an index into the references."""
    columns: Tensor
    """For each target, an index into the candidates."""
    weights: Tensor
    """Each target's weight in the loss. They sum to 1 for each reference that has targets."""
    random: torch.Generator


class TargetRelation(NamedTuple):
    """A relation from which targets are drawn, the weight of its targets, and the skip-gram window if any."""

    sampler: NeighbourSampler
    weight: float = 1.0
    window: int | None = None


def period_ticks(days: float, logged_days: float) -> int:
    """A number of days in ticks, cut to a fifth of the log if it is longer than that."""
    return max(1, int(END_TICK * min(days / logged_days, 1 / MIN_PERIODS)))


class BatchSampler:
    """Draws training batches. A batch depends only on its number, so training can resume at any step."""

    def __init__(
        self,
        catalog: Catalog,
        logged_days: float,
        relations: Sequence[TargetRelation],
        settings: LearningSettings,
        seed: int,
    ) -> None:
        self._relations, self._settings, self._seed, self._listings = relations, settings, seed, len(catalog)
        self._size = min(settings.district, len(catalog))
        keys = [part.sampler.entry_keys for part in relations]
        self.device, stride = keys[0].device, sum(map(len, keys)) // _MOST_SEEDS + 1
        seeds = torch.cat([part[::stride] for part in keys]).cpu().numpy()
        self._seeds = seeds[np.argsort(seeds % END_TICK, kind="stable")]
        self._seed_ticks = self._seeds % END_TICK
        listed = END_TICK * (1 - np.nan_to_num(catalog.number("age_days"), nan=np.inf) / logged_days)
        self._listed_at = torch.from_numpy(listed).to(self.device)

    def has_visits_in(self, start: int, stop: int) -> bool:
        """Whether a batch can be drawn from the ticks `[start, stop)`."""
        return bool(np.diff(np.searchsorted(self._seed_ticks, [start, stop]))[0])

    def epoch_size(self, period: int) -> int:
        """The examples in an epoch: each listing's periods that have a visit, up to four a listing."""
        keys = max((part.sampler.entry_keys for part in self._relations), key=len)
        periods = len(torch.unique_consecutive(keys - keys % END_TICK % period))
        return min(periods, _PERIODS_PER_EPOCH * len(torch.unique_consecutive(keys >> TICK_BITS)))

    def batch(self, number: int, start: int, stop: int, period: int, every_negative: bool = False) -> TrainingBatch:
        """Batch `number`, from `period` ticks within `[start, stop)`. `every_negative` takes a whole district."""
        origin, random = self.origin(number, start, stop, period)
        if self.device.type != "cpu":
            random = seeded_generator(self.device, random.initial_seed())
        return self.sample(origin, random, every_negative)

    def origin(self, number: int, start: int, stop: int, period: int) -> tuple[BatchOrigin, torch.Generator]:
        """Choose the period and district of batch `number`. Successive numbers spread evenly over the visits."""
        random = seeded_generator(torch.device("cpu"), self._seed, number, start, stop)
        first, last = np.searchsorted(self._seed_ticks, [start, stop])
        seed = int(self._seeds[first + int((number + self._seed) * _GOLDEN % 1 * (last - first))])
        lead, side = uniform(2, random).tolist()
        period = min(period, stop - start)
        anchor = min(max(seed % END_TICK - int(lead * period), start), stop - period)
        low = min(max((seed >> TICK_BITS) - int(side * self._size), 0), self._listings - self._size)
        return BatchOrigin(anchor, anchor + period, low), random

    def sample(self, origin: BatchOrigin, random: torch.Generator, every_negative: bool = False) -> TrainingBatch:
        """Draw the references, targets and negatives of a batch from that origin."""
        (anchor, until, low), settings, size = origin, self._settings, self._size
        district = torch.arange(size, device=self.device) + low
        visits = self._visits(district, anchor, until)
        references, valid = random_subset(district, visits > 0, settings.batch_size, random)
        # A row past the end has no visits.
        owners, targets, weights = self._targets(references.where(valid, self._listings), anchor, until, random)
        near = size if every_negative else min(settings.district_negatives, size)
        anywhere = (uniform(settings.catalog_negatives, random).double() * self._listings).long()
        negatives = torch.cat([random_subset(district, district >= 0, near, random)[0], anywhere])
        # What is left out becomes a reference, which is a candidate already.
        negatives = negatives.where(self._listed_at[negatives] < until, references[:1])
        targets = targets.where(weights > 0, references[:1])
        candidates, columns = unique_with_inverse(self._listings, references, targets, negatives)

        offsets = torch.zeros(len(candidates), device=self.device)
        if settings.logq_correction:
            inside = (candidates >= low) & (candidates < low + size)
            linked = self._visits(candidates, anchor, until) / visits.sum() * ((weights > 0).sum() + valid.sum())
            missed = (1 - inside * near / size) * torch.exp(-linked - len(anywhere) / self._listings)
            offsets = -torch.log((1 - missed).clamp(min=1 / size))
        offsets.masked_fill_(torch.arange(len(candidates), device=self.device) > torch.cat(columns).max(), EXCLUDED)
        return TrainingBatch(anchor, references, candidates, offsets, columns[0], owners, columns[1], weights, random)

    def _visits(self, rows: Tensor, start: TimeBound, stop: TimeBound) -> Tensor:
        return torch.stack([part.sampler.count(rows, start, stop) for part in self._relations]).sum(0)

    def _targets(
        self, references: Tensor, start: TimeBound, stop: TimeBound, random: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each target's reference index, row and weight. Padding weighs 0."""
        parts, size = [], len(references)
        for sampler, weight, window in self._relations:
            most = self._settings.targets_per_reference
            links = sampler.draw(references, start, stop, most, _TARGETS_PER_VISIT, random, window)
            links = links.without_self_loops(references)
            shares = _normalized(links.owners, (links.choices * links.valid).sqrt(), size)
            parts.append((links.owners, links.rows, weight * shares))
        owners, rows, weights = (torch.cat(values) for values in zip(*parts, strict=True))
        return owners, rows, _normalized(owners, weights, size)


def _normalized(owners: Tensor, weights: Tensor, size: int) -> Tensor:
    return (weights / sum_by(owners, weights, size)[owners]).nan_to_num()
