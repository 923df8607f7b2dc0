"""Drawing linked listings from a span of time, in torch, so that it happens on the device that trains."""

from typing import NamedTuple

import torch
from torch import Tensor

from altcg_core.sources.learning.shapes import is_fixed, repeated
from altcg_core.sources.learning.visits import END, TICK_BITS, Relation, VisitGraph

Tick = int | Tensor
"""A tensor where a recorded step reads it."""


class Draws(NamedTuple):
    """Each draw goes from a reference to one of its visits, and on to another visit of the same group."""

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
    real: Tensor
    """False for padding."""

    def leaving(self, references: Tensor) -> "Draws":
        """The draws that reached another listing."""
        left = self.rows != references.index_select(0, self.owners)
        return self._replace(real=self.real & left) if is_fixed() else Draws(*_at(left.nonzero()[:, 0], *self))


class Sampler:
    def __init__(self, relation: Relation, device: torch.device) -> None:
        self._keys, self._rows, self._types = (torch.from_numpy(values).to(device) for values in relation.members)
        self.entry_keys, self._entries = (torch.from_numpy(values).to(device) for values in relation.entries)

    def count(self, rows: Tensor, start: Tick, stop: Tick) -> Tensor:
        """Each listing's entries in `[start, stop)`."""
        return _find(self.entry_keys, rows, stop) - _find(self.entry_keys, rows, start)

    def draw(
        self,
        references: Tensor,
        start: Tick,
        stop: Tick,
        most: int,
        per_visit: int,
        random: torch.Generator,
        window: int | None = None,
        room: Tensor | None = None,
    ) -> Draws:
        """Up to `most` draws a reference and `per_visit` a visit, spread evenly. Both visits lie in `[start, stop)`.

        `window` is the most places that the two may lie apart in their group. `room` lowers each reference's `most`.
        """
        first = _find(self.entry_keys, references, start)
        visits = _find(self.entry_keys, references, stop) - first
        counts = (visits * per_visit).clamp(max=most)
        counts = counts if room is None else counts.minimum(room)
        owners, real = repeated(counts, most if len(self._entries) else 0)
        first, before, spacing = _at(owners, first, counts.cumsum(0) - counts, visits / counts.clamp(min=1).double())
        drawn = torch.arange(len(owners), device=owners.device)
        # The whole part of a point picks the visit, and its fraction the partner.
        points = (drawn - before + uniform(len(owners), random).double()) * spacing
        entries = first + points.long()
        if is_fixed():
            entries = entries.where(real, drawn % max(len(self._entries), 1))
        else:  # Each visit is looked up once, however many draws start from it.
            entries, drawn = torch.unique_consecutive(entries, return_inverse=True)
        own = self._entries.index_select(0, entries).long()
        keys, types = _at(own, self._keys, self._types)
        low, high = (_find(self._keys, keys >> TICK_BITS, tick) for tick in (start, stop))
        if window:
            low, high = low.maximum(own - window), high.minimum(own + window + 1)
        own, keys, types, low, choices = _at(drawn, own, keys, types.long(), low, high - low - 1)
        if is_fixed():
            low, choices = low.where(real, own), choices * real
        other = low + (points.frac() * choices).long()
        other += (other >= own) & (choices > 0)
        rows, other_keys = _at(other, self._rows, self._keys)
        return Draws(owners, rows.long(), keys.maximum(other_keys) & (END - 1), types, choices, real)


class Samplers(NamedTuple):
    users: Sampler
    sessions: Sampler
    bookings: Sampler

    @classmethod
    def of(cls, graph: VisitGraph, device: torch.device) -> "Samplers":
        return cls(*(Sampler(getattr(graph, name), device) for name in cls._fields))


def uniform(size: int, random: torch.Generator) -> Tensor:
    return torch.rand(size, generator=random, device=random.device)


def generator(device: torch.device, *seeds: int) -> torch.Generator:
    return torch.Generator(device).manual_seed(hash(seeds) % 2**63)


def sum_by(owners: Tensor, values: Tensor, size: int) -> Tensor:
    return values.new_zeros(size).index_add_(0, owners, values)


def _find(keys: Tensor, owners: Tensor, tick: Tick) -> Tensor:
    return torch.searchsorted(keys, owners << TICK_BITS | (max(tick, 0) if isinstance(tick, int) else tick.relu()))


def _at(indexes: Tensor, *tensors: Tensor) -> list[Tensor]:
    """Several times faster on a CPU than square brackets."""
    return [values.index_select(0, indexes) for values in tensors]
