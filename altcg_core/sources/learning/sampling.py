"""Neighbour sampling within a span of time, in torch, so that it happens on the device that trains."""

from typing import NamedTuple

import torch
from torch import Tensor

from altcg_core.sources.learning.shapes import repeat_indexes, shapes_are_fixed
from altcg_core.sources.learning.visits import END_TICK, TICK_BITS, Relation, VisitGraph

TimeBound = int | Tensor
"""A time in ticks. Within a CUDA graph it is a tensor, so that it can change between replays."""


class SampledLinks(NamedTuple):
    """Two-step walks: from a reference to one of its visits, and on to another visit of the same group."""

    owners: Tensor
    """Indexes into the references."""
    rows: Tensor
    """The listing reached. It is the reference itself where the group holds no other."""
    ticks: Tensor
    """The time of the later of the two visits."""
    types: Tensor
    """The event type of the reference's visit."""
    choices: Tensor
    """How many other visits the group offered."""
    valid: Tensor
    """False for padding."""

    def without_self_loops(self, references: Tensor) -> "SampledLinks":
        """The links that reached a listing other than their reference."""
        left = self.rows != references.index_select(0, self.owners)
        if shapes_are_fixed():
            return self._replace(valid=self.valid & left)
        return SampledLinks(*_at(left.nonzero()[:, 0], *self))


class NeighbourSampler:
    """Samples the listings that share a group with a reference, in one relation of the visit graph."""

    def __init__(self, relation: Relation, device: torch.device) -> None:
        self._keys, self._rows, self._types = (torch.from_numpy(values).to(device) for values in relation.members)
        self.entry_keys, self._entries = (torch.from_numpy(values).to(device) for values in relation.entries)

    def count(self, rows: Tensor, start: TimeBound, stop: TimeBound) -> Tensor:
        """How many of each listing's visits in `[start, stop)` can start a link."""
        return _first_at(self.entry_keys, rows, stop) - _first_at(self.entry_keys, rows, start)

    def draw(
        self,
        references: Tensor,
        start: TimeBound,
        stop: TimeBound,
        most: int,
        per_visit: int,
        random: torch.Generator,
        window: int | None = None,
        limits: Tensor | None = None,
    ) -> SampledLinks:
        """Up to `most` links for each reference and `per_visit` for each visit, spread evenly.

        Both visits lie in `[start, stop)`. `window` is the most places that the two may lie apart in their group.
        `limits` lowers `most` for each reference.
        """
        first = _first_at(self.entry_keys, references, start)
        visits = _first_at(self.entry_keys, references, stop) - first
        counts = (visits * per_visit).clamp(max=most)
        counts = counts if limits is None else counts.minimum(limits)
        owners, valid = repeat_indexes(counts, most if len(self._entries) else 0)
        first, before, spacing = _at(owners, first, counts.cumsum(0) - counts, visits / counts.clamp(min=1).double())
        drawn = torch.arange(len(owners), device=owners.device)
        # The whole part of a point picks the visit, and its fraction the partner.
        points = (drawn - before + uniform(len(owners), random).double()) * spacing
        entries = first + points.long()
        if shapes_are_fixed():
            entries = entries.where(valid, drawn % max(len(self._entries), 1))
        else:  # Each visit is looked up once, however many links start from it.
            entries, drawn = torch.unique_consecutive(entries, return_inverse=True)
        own = self._entries.index_select(0, entries).long()
        keys, types = _at(own, self._keys, self._types)
        low, high = (_first_at(self._keys, keys >> TICK_BITS, tick) for tick in (start, stop))
        if window:
            low, high = low.maximum(own - window), high.minimum(own + window + 1)
        own, keys, types, low, choices = _at(drawn, own, keys, types.long(), low, high - low - 1)
        if shapes_are_fixed():
            low, choices = low.where(valid, own), choices * valid
        other = low + (points.frac() * choices).long()
        other += (other >= own) & (choices > 0)
        rows, other_keys = _at(other, self._rows, self._keys)
        return SampledLinks(owners, rows.long(), keys.maximum(other_keys) & (END_TICK - 1), types, choices, valid)


class RelationSamplers(NamedTuple):
    """A `NeighbourSampler` for each relation of a `VisitGraph`."""

    users: NeighbourSampler
    sessions: NeighbourSampler
    bookings: NeighbourSampler

    @classmethod
    def of(cls, graph: VisitGraph, device: torch.device) -> "RelationSamplers":
        return cls(*(NeighbourSampler(getattr(graph, name), device) for name in cls._fields))


def uniform(size: int, random: torch.Generator) -> Tensor:
    """Random numbers in [0, 1), on the generator's device."""
    return torch.rand(size, generator=random, device=random.device)


def seeded_generator(device: torch.device, *seeds: int) -> torch.Generator:
    """A random generator whose stream depends on all these numbers, and on nothing else."""
    return torch.Generator(device).manual_seed(hash(seeds) % 2**63)


def sum_by(owners: Tensor, values: Tensor, size: int) -> Tensor:
    """The sum of `values` for each of `size` owners."""
    return values.new_zeros(size).index_add_(0, owners, values)


def _first_at(keys: Tensor, owners: Tensor, tick: TimeBound) -> Tensor:
    """The index of each owner's first key at or after a tick."""
    return torch.searchsorted(keys, owners << TICK_BITS | (max(tick, 0) if isinstance(tick, int) else tick.relu()))


def _at(indexes: Tensor, *tensors: Tensor) -> list[Tensor]:
    """Each tensor at these indexes. It is several times faster on a CPU than square brackets."""
    return [values.index_select(0, indexes) for values in tensors]
