"""Training examples: references from one district and one span of time, their targets, and shared negatives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from altcg_core.data.catalog import Catalog
from altcg_core.sources.learning.sampling import Sampler, Tick, generator, sum_by, uniform
from altcg_core.sources.learning.settings import LearningSettings
from altcg_core.sources.learning.shapes import distinct, some
from altcg_core.sources.learning.visits import END, TICK_BITS

MIN_PERIODS = 5
EXCLUDED = -1e4
"""The logit of what cannot be chosen."""
_GOLDEN = (np.sqrt(5) - 1) / 2
_MOST_SEEDS = 100_000
_TARGETS_PER_VISIT = 8
_PERIODS_PER_EPOCH = 4


class Place(NamedTuple):
    """Where a batch comes from: a span of time, and the first row of a district."""

    anchor: Tick
    until: Tick
    low: int | Tensor


class Batch(NamedTuple):
    anchor: Tick
    """The targets, and the visits that they come from, are no earlier than this tick."""
    references: Tensor
    candidates: Tensor
    """Rows in rising order: the references, their targets and the negatives."""
    offsets: Tensor
    """What is added to each candidate's logit."""
    own_columns: Tensor
    """Where each reference is among the candidates."""
    owners: Tensor
    """For each target, an index into the references."""
    columns: Tensor
    """For each target, an index into the candidates."""
    weights: Tensor
    """They sum to 1 for each reference that has targets."""
    random: torch.Generator


class Supervision(NamedTuple):
    sampler: Sampler
    weight: float = 1.0
    window: int | None = None


def period_of(days: float, logged_days: float) -> int:
    """These days in ticks, but so few that the log holds several such periods."""
    return max(1, int(END * min(days / logged_days, 1 / MIN_PERIODS)))


class Examples:
    """A batch depends only on its number, so that training can resume at any step."""

    def __init__(
        self,
        catalog: Catalog,
        logged_days: float,
        supervision: Sequence[Supervision],
        settings: LearningSettings,
        seed: int,
    ) -> None:
        self._supervision, self._settings, self._seed, self._listings = supervision, settings, seed, len(catalog)
        self._size = min(settings.district, len(catalog))
        keys = [part.sampler.entry_keys for part in supervision]
        self.device, stride = keys[0].device, sum(map(len, keys)) // _MOST_SEEDS + 1
        seeds = torch.cat([part[::stride] for part in keys]).cpu().numpy()
        self._seeds = seeds[np.argsort(seeds % END, kind="stable")]
        self._seed_ticks = self._seeds % END
        listed = END * (1 - np.nan_to_num(catalog.number("age_days"), nan=np.inf) / logged_days)
        self._listed = torch.from_numpy(listed).to(self.device)

    def any_in(self, start: int, stop: int) -> bool:
        return bool(np.diff(np.searchsorted(self._seed_ticks, [start, stop]))[0])

    def count(self, period: int) -> int:
        """The examples in an epoch: each listing's periods that have something to learn from, up to a limit."""
        keys = max((part.sampler.entry_keys for part in self._supervision), key=len)
        periods = len(torch.unique_consecutive(keys - keys % END % period))
        return min(periods, _PERIODS_PER_EPOCH * len(torch.unique_consecutive(keys >> TICK_BITS)))

    def batch(self, number: int, start: int, stop: int, period: int, every_negative: bool = False) -> Batch:
        place, random = self.place(number, start, stop, period)
        if self.device.type != "cpu":
            random = generator(self.device, random.initial_seed())
        return self.drawn(place, random, every_negative)

    def place(self, number: int, start: int, stop: int, period: int) -> tuple[Place, torch.Generator]:
        """One period within `[start, stop)`. Successive numbers spread evenly over the visits."""
        random = generator(torch.device("cpu"), self._seed, number, start, stop)
        first, last = np.searchsorted(self._seed_ticks, [start, stop])
        seed = int(self._seeds[first + int((number + self._seed) * _GOLDEN % 1 * (last - first))])
        lead, side = uniform(2, random).tolist()
        period = min(period, stop - start)
        anchor = min(max(seed % END - int(lead * period), start), stop - period)
        low = min(max((seed >> TICK_BITS) - int(side * self._size), 0), self._listings - self._size)
        return Place(anchor, anchor + period, low), random

    def drawn(self, place: Place, random: torch.Generator, every_negative: bool = False) -> Batch:
        (anchor, until, low), settings, size = place, self._settings, self._size
        district = torch.arange(size, device=self.device) + low
        visits = self._visits(district, anchor, until)
        references, real = some(district, visits > 0, settings.batch_size, random)
        # A row past the end has no visits.
        owners, targets, weights = self._targets(references.where(real, self._listings), anchor, until, random)
        near = size if every_negative else min(settings.district_negatives, size)
        anywhere = (uniform(settings.catalog_negatives, random).double() * self._listings).long()
        negatives = torch.cat([some(district, district >= 0, near, random)[0], anywhere])
        # What is left out becomes a reference, which is a candidate already.
        negatives = negatives.where(self._listed[negatives] < until, references[:1])
        targets = targets.where(weights > 0, references[:1])
        candidates, columns = distinct(self._listings, references, targets, negatives)

        offsets = torch.zeros(len(candidates), device=self.device)
        if settings.logq_correction:
            inside = (candidates >= low) & (candidates < low + size)
            linked = self._visits(candidates, anchor, until) / visits.sum() * ((weights > 0).sum() + real.sum())
            missed = (1 - inside * near / size) * torch.exp(-linked - len(anywhere) / self._listings)
            offsets = -torch.log((1 - missed).clamp(min=1 / size))
        offsets.masked_fill_(torch.arange(len(candidates), device=self.device) > torch.cat(columns).max(), EXCLUDED)
        return Batch(anchor, references, candidates, offsets, columns[0], owners, columns[1], weights, random)

    def _visits(self, rows: Tensor, start: Tick, stop: Tick) -> Tensor:
        return torch.stack([part.sampler.count(rows, start, stop) for part in self._supervision]).sum(0)

    def _targets(
        self, references: Tensor, start: Tick, stop: Tick, random: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Padding weighs 0."""
        parts, size = [], len(references)
        for sampler, weight, window in self._supervision:
            most = self._settings.targets_per_reference
            draws = sampler.draw(references, start, stop, most, _TARGETS_PER_VISIT, random, window)
            draws = draws.leaving(references)
            shares = _shares(draws.owners, (draws.choices * draws.real).sqrt(), size)
            parts.append((draws.owners, draws.rows, weight * shares))
        owners, rows, weights = (torch.cat(values) for values in zip(*parts, strict=True))
        return owners, rows, _shares(owners, weights, size)


def _shares(owners: Tensor, weights: Tensor, size: int) -> Tensor:
    return (weights / sum_by(owners, weights, size)[owners]).nan_to_num()
