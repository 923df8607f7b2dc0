"""Drawing linked listings from a span of time, in torch, so that it happens on the device that trains."""

from typing import NamedTuple

import torch
from torch import Tensor

from altcg_core.learning.visits import END, TICK_BITS, Relation, VisitGraph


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

    def leaving(self, references: Tensor) -> "Draws":
        """The draws that reached another listing."""
        return Draws(*_at((self.rows != references.index_select(0, self.owners)).nonzero()[:, 0], *self))


class Sampler:
    def __init__(self, relation: Relation, device: torch.device) -> None:
        self._keys, self._rows, self._types = (torch.from_numpy(values).to(device) for values in relation.members)
        self.entry_keys, self._entries = (torch.from_numpy(values).to(device) for values in relation.entries)

    def count(self, rows: Tensor, start: int, stop: int) -> Tensor:
        """Each listing's entries in `[start, stop)`."""
        return _find(self.entry_keys, rows, stop) - _find(self.entry_keys, rows, start)

    def draw(
        self,
        references: Tensor,
        start: int,
        stop: int,
        most: Tensor | int,
        per_visit: int,
        random: torch.Generator,
        window: int | None = None,
    ) -> Draws:
        """Up to `most` draws a reference and `per_visit` a visit, spread evenly. Both visits lie in `[start, stop)`.

        `window` is the most places that the two may lie apart in their group.
        """
        first = _find(self.entry_keys, references, start)
        visits = _find(self.entry_keys, references, stop) - first
        counts = (visits * per_visit).clamp(max=most)
        owners = torch.repeat_interleave(counts)
        first, before, spacing = _at(owners, first, counts.cumsum(0) - counts, visits / counts.double())
        slots = torch.arange(len(owners), device=owners.device) - before
        # The whole part of a point picks the visit, and its fraction the partner.
        points = (slots + uniform(len(owners), random).double()) * spacing
        entries, drawn = torch.unique_consecutive(first + points.long(), return_inverse=True)
        own = self._entries.index_select(0, entries).long()
        keys, types = _at(own, self._keys, self._types)
        low, high = (_find(self._keys, keys >> TICK_BITS, tick) for tick in (start, stop))
        if window:
            low, high = low.maximum(own - window), high.minimum(own + window + 1)
        own, keys, types, low, choices = _at(drawn, own, keys, types.long(), low, high - low - 1)
        other = low + (points.frac() * choices).long()
        other += (other >= own) & (choices > 0)
        rows, other_keys = _at(other, self._rows, self._keys)
        return Draws(owners, rows.long(), keys.maximum(other_keys) & (END - 1), types, choices)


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


def distinct(size: int, *parts: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The values of all parts in rising order, and each part as indexes into those. Values lie below `size`."""
    seen = torch.zeros(size, dtype=torch.bool, device=parts[0].device)
    for part in parts:
        seen.index_fill_(0, part, True)
    values, places = seen.nonzero()[:, 0], torch.empty(size, dtype=torch.long, device=seen.device)
    places[values] = torch.arange(len(values), device=seen.device)
    return values, [places.index_select(0, part) for part in parts]


def _find(keys: Tensor, owners: Tensor, tick: int) -> Tensor:
    return torch.searchsorted(keys, owners << TICK_BITS | max(tick, 0))


def _at(indexes: Tensor, *tensors: Tensor) -> list[Tensor]:
    """Several times faster on a CPU than square brackets."""
    return [values.index_select(0, indexes) for values in tensors]
