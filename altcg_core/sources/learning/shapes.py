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
    before = _FIXED.set(True)
    try:
        yield
    finally:
        _FIXED.reset(before)


def is_fixed() -> bool:
    return _FIXED.get()


def repeated(counts: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Each index as often as its count, which is at most `most`; and which of the results are real."""
    if not is_fixed():
        indexes = torch.repeat_interleave(counts)
        return indexes, torch.ones_like(indexes, dtype=torch.bool)
    places = torch.arange(len(counts) * most, device=counts.device)
    indexes = torch.searchsorted(counts.cumsum(0), places, right=True)
    real = indexes < len(counts)
    return indexes.where(real, places % len(counts)), real


def some(values: Tensor, allowed: Tensor, most: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """Up to `most` of the allowed values, at random; and which of the results are real. Padding repeats the first."""
    if not is_fixed():
        values = values[allowed]
        values = values[torch.randperm(len(values), generator=random, device=values.device)[:most]]
        return values, torch.ones_like(values, dtype=torch.bool)
    lots = torch.rand(len(values), generator=random, device=values.device)[allowed.cumsum(0) - 1]
    drawn = lots.masked_fill(~allowed, 2).argsort(stable=True)[:most]
    return values[drawn].where(allowed[drawn], values[drawn[:1]]), allowed[drawn]


def distinct(size: int, *parts: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The values of all parts in rising order, and each part as indexes into those. Values lie below `size`.

    Padding is other values below `size`, so no value comes twice.
    """
    seen = torch.zeros(size, dtype=torch.bool, device=parts[0].device)
    for part in parts:
        seen.index_fill_(0, part, True)
    values = (~seen).byte().argsort(stable=True)[: sum(map(len, parts))] if is_fixed() else seen.nonzero()[:, 0]
    places = torch.empty(size, dtype=torch.long, device=seen.device)
    places.index_copy_(0, values, torch.arange(len(values), device=seen.device))
    return values, [places.index_select(0, part) for part in parts]
