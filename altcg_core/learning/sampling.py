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

    def where(self, keep: Tensor) -> "Draws":
        kept = keep.nonzero()[:, 0]
        return Draws(*(values[kept] for values in self))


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
        slots = torch.arange(len(owners), device=owners.device) - (counts.cumsum(0) - counts)[owners]
        # The whole part of a point picks the visit, and its fraction the partner.
        points = (slots + uniform(len(owners), random).double()) * (visits / counts.double())[owners]
        entries, drawn = torch.unique_consecutive(first[owners] + points.long(), return_inverse=True)
        own = self._entries[entries].long()
        groups = self._keys[own] >> TICK_BITS
        low, high = _find(self._keys, groups, start), _find(self._keys, groups, stop)
        if window:
            low, high = low.maximum(own - window), high.minimum(own + window + 1)
        own, choices = own[drawn], (high - low - 1)[drawn]
        other = low[drawn] + (points.frac() * choices).long()
        other += (other >= own) & (choices > 0)
        ticks = self._keys[other.maximum(own)] & (END - 1)
        return Draws(owners, self._rows[other].long(), ticks, self._types[own].long(), choices)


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
        seen[part] = True
    values, places = seen.nonzero()[:, 0], torch.empty(size, dtype=torch.long, device=seen.device)
    places[values] = torch.arange(len(values), device=seen.device)
    return values, [places[part] for part in parts]


def _find(keys: Tensor, owners: Tensor, tick: int) -> Tensor:
    return torch.searchsorted(keys, owners << TICK_BITS | max(tick, 0))
