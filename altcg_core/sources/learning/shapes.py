"""The operations whose result has a size that depends on the data.

A GPU spends a small step waiting for Python, unless the step is recorded once and replayed, and a recording cannot
change its sizes. So within `fixed_shapes`, each result has its largest size: the real values first, and then padding.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_FIXED = ContextVar("fixed", default=False)


@contextmanager
def fixed_shapes() -> Iterator[None]:
    """Within this block, the functions of this module pad their results to sizes that the data cannot change."""
    before = _FIXED.set(True)
    try:
        yield
    finally:
        _FIXED.reset(before)


def shapes_are_fixed() -> bool:
    return _FIXED.get()


def repeat_indexes(counts: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Each index as often as its count, which is at most `most`; and a mask that is false for padding."""
    if not shapes_are_fixed():
        indexes = torch.repeat_interleave(counts)
        return indexes, torch.ones_like(indexes, dtype=torch.bool)
    slots = torch.arange(len(counts) * most, device=counts.device)
    indexes = torch.searchsorted(counts.cumsum(0), slots, right=True)
    valid = indexes < len(counts)
    return indexes.where(valid, slots % len(counts)), valid


def random_subset(values: Tensor, allowed: Tensor, most: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """Up to `most` of the allowed values; and a mask that is false for padding, which repeats the first."""
    if not shapes_are_fixed():
        values = values[allowed]
        values = values[torch.randperm(len(values), generator=random, device=values.device)[:most]]
        return values, torch.ones_like(values, dtype=torch.bool)
    random_keys = torch.rand(len(values), generator=random, device=values.device)[allowed.cumsum(0) - 1]
    drawn = random_keys.masked_fill(~allowed, 2).argsort(stable=True)[:most]
    return values[drawn].where(allowed[drawn], values[drawn[:1]]), allowed[drawn]


def unique_with_inverse(size: int, *parts: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The distinct values of all parts in rising order, and each part as indexes into those.

    Values lie below `size`. Padding is other values below `size`, so no value comes twice.
    """
    seen = torch.zeros(size, dtype=torch.bool, device=parts[0].device)
    for part in parts:
        seen.index_fill_(0, part, True)
    values = (~seen).byte().argsort(stable=True)[: sum(map(len, parts))] if shapes_are_fixed() else seen.nonzero()[:, 0]
    indexes = torch.empty(size, dtype=torch.long, device=seen.device)
    indexes.index_copy_(0, values, torch.arange(len(values), device=seen.device))
    return values, [indexes.index_select(0, part) for part in parts]
