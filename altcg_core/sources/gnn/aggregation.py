"""The sum, mean, min, max and deviation of each inbox's messages, where a message is `states[row] + paths[path]`.

An empty inbox gives zeros. The result has the shape (inboxes, aggregations, channels).
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from numba import uint64
from torch import Tensor

from altcg_core.lists.sparse import Links, group_by
from altcg_core.runtime.jit import kernel
from altcg_core.sources.gnn.neighbourhoods import Messages
from altcg_core.sources.gnn.settings import AGGREGATIONS, LEAST_VARIANCE

_SUM, _MEAN, _MIN, _MAX, _STD = range(len(AGGREGATIONS))


def aggregate(states: Tensor, paths: Tensor, messages: Messages, inboxes: int) -> Tensor:
    if states.is_cpu:
        return fused(states.float(), paths.float(), messages, inboxes)
    from altcg_core.sources.gnn.aggregation_cuda import fused_on_device

    return fused_on_device(states.float(), paths.float(), messages, inboxes)


def scattered(states: Tensor, paths: Tensor, messages: Messages, inboxes: int) -> Tensor:
    """By PyG, on any device: what the fused kernels are checked and timed against."""
    sent = states.index_select(0, messages.rows) + paths.index_select(0, messages.paths)
    combined = _pyg_layer()(sent, messages.inboxes, dim_size=inboxes)
    return combined.view(inboxes, len(AGGREGATIONS), -1)


@cache
def _pyg_layer() -> torch.nn.Module:
    from torch_geometric.nn.aggr import MultiAggregation

    return MultiAggregation(list(AGGREGATIONS))


def fused(states: Tensor, paths: Tensor, messages: Messages, inboxes: int) -> Tensor:
    """On the CPU, in one pass each way, without ever storing the messages."""
    return _Fused.apply(states, paths, group_by(messages.inboxes.numpy(), inboxes), messages.rows, messages.paths)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states: Tensor, paths: Tensor, inboxes: Links, rows: Tensor, codes: Tensor) -> Tensor:
        context.inputs = states.detach().numpy(), paths.detach().numpy(), inboxes, rows.numpy(), codes.numpy()
        context.combined = _combine(*context.inputs)
        return torch.from_numpy(context.combined)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        states, paths = _distribute(*context.inputs, context.combined, gradients[0].contiguous().numpy())
        return torch.from_numpy(states), torch.from_numpy(paths), None, None, None


@kernel
def _combine(states: np.ndarray, paths: np.ndarray, inboxes: Links, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    channels = states.shape[1]
    combined = np.zeros((len(inboxes.offsets) - 1, _STD + 1, channels), np.float32)
    for inbox in range(len(combined)):
        received = inboxes.targets[inboxes.offsets[inbox] : inboxes.offsets[inbox + 1]]
        if not len(received):
            continue
        own, count = combined[inbox], np.float32(len(received))
        total, mean, low, high, spread = own[_SUM], own[_MEAN], own[_MIN], own[_MAX], own[_STD]
        low[:], high[:] = np.inf, -np.inf
        for message in received:
            row, code = uint64(rows[message]), uint64(codes[message])
            for c in range(channels):
                value = states[row, c] + paths[code, c]
                total[c] += value
                spread[c] += value * value
                low[c], high[c] = min(low[c], value), max(high[c], value)
        for c in range(channels):
            mean[c] = total[c] / count
            variance = spread[c] / count - mean[c] * mean[c]
            spread[c] = np.sqrt(variance) if variance > LEAST_VARIANCE else 0
    return combined


@kernel
def _distribute(
    states: np.ndarray,
    paths: np.ndarray,
    inboxes: Links,
    rows: np.ndarray,
    codes: np.ndarray,
    combined: np.ndarray,
    gradient: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The first message that equals a minimum or a maximum takes all of its gradient."""
    channels, zero = states.shape[1], np.float32(0)
    to_states, to_paths = np.zeros_like(states), np.zeros_like(paths)
    base, slope, to_low, to_high, share = (
        np.empty(channels, np.float32),
        np.empty(channels, np.float32),
        np.empty(channels, np.float32),
        np.empty(channels, np.float32),
        np.empty(channels, np.float32),
    )
    for inbox in range(len(combined)):
        received = inboxes.targets[inboxes.offsets[inbox] : inboxes.offsets[inbox + 1]]
        own, wanted, count = combined[inbox], gradient[inbox], np.float32(max(len(received), 1))
        low, high = own[_MIN], own[_MAX]
        for c in range(channels):
            slope[c] = wanted[_STD, c] / (count * own[_STD, c]) if own[_STD, c] > 0 else zero
            base[c] = wanted[_SUM, c] + wanted[_MEAN, c] / count - slope[c] * own[_MEAN, c]
            to_low[c], to_high[c] = wanted[_MIN, c], wanted[_MAX, c]
        for message in received:
            row, code = uint64(rows[message]), uint64(codes[message])
            for c in range(channels):
                value = states[row, c] + paths[code, c]
                as_low, as_high = to_low[c] * np.float32(value == low[c]), to_high[c] * np.float32(value == high[c])
                share[c] = base[c] + slope[c] * value + as_low + as_high
                to_low[c] -= as_low
                to_high[c] -= as_high
            for c in range(channels):
                to_states[row, c] += share[c]
                to_paths[code, c] += share[c]
    return to_states, to_paths
