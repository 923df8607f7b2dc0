"""Message aggregation: the sum, mean, min, max and deviation of the messages in each segment.

A *segment* is the messages of one edge type to one reference, and a message is `states[row] + paths[path]`. An empty
segment gives zeros. The result has the shape (segments, aggregations, channels).
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from numba import uint64
from torch import Tensor

from altcg_core.lists.sparse import Adjacency, group_by
from altcg_core.runtime.jit import kernel
from altcg_core.sources.gnn.neighbourhoods import Messages
from altcg_core.sources.gnn.settings import AGGREGATIONS, LEAST_VARIANCE

_SUM, _MEAN, _MIN, _MAX, _STD = range(len(AGGREGATIONS))


def aggregate(states: Tensor, paths: Tensor, messages: Messages, segments: int) -> Tensor:
    """Aggregate messages with the fused kernel of the device that `states` is on."""
    if states.is_cpu:
        return aggregate_on_cpu(states.float(), paths.float(), messages, segments)
    from altcg_core.sources.gnn.aggregation_cuda import aggregate_on_gpu

    return aggregate_on_gpu(states.float(), paths.float(), messages, segments)


def aggregate_with_pyg(states: Tensor, paths: Tensor, messages: Messages, segments: int) -> Tensor:
    """`aggregate` by PyG's scatter operations: what the fused kernels are checked and timed against."""
    sent = states.index_select(0, messages.rows) + paths.index_select(0, messages.paths)
    combined = _pyg_layer()(sent, messages.segments, dim_size=segments)
    return combined.view(segments, len(AGGREGATIONS), -1)


@cache
def _pyg_layer() -> torch.nn.Module:
    from torch_geometric.nn.aggr import MultiAggregation

    return MultiAggregation(list(AGGREGATIONS))


def aggregate_on_cpu(states: Tensor, paths: Tensor, messages: Messages, segments: int) -> Tensor:
    """`aggregate` in one Numba pass forward and one backward, without ever storing the messages."""
    return _Fused.apply(states, paths, group_by(messages.segments.numpy(), segments), messages.rows, messages.paths)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, paths: Tensor, segments: Adjacency, rows: Tensor, codes: Tensor) -> Tensor:
        ctx.inputs = states.detach().numpy(), paths.detach().numpy(), segments, rows.numpy(), codes.numpy()
        ctx.combined = _forward(*ctx.inputs)
        return torch.from_numpy(ctx.combined)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        states, paths = _backward(*ctx.inputs, ctx.combined, gradients[0].contiguous().numpy())
        return torch.from_numpy(states), torch.from_numpy(paths), None, None, None


@kernel
def _forward(
    states: np.ndarray, paths: np.ndarray, segments: Adjacency, rows: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    channels = states.shape[1]
    combined = np.zeros((len(segments.offsets) - 1, _STD + 1, channels), np.float32)
    for segment in range(len(combined)):
        messages = segments.targets[segments.offsets[segment] : segments.offsets[segment + 1]]
        if not len(messages):
            continue
        own, count = combined[segment], np.float32(len(messages))
        total, mean, low, high, spread = own[_SUM], own[_MEAN], own[_MIN], own[_MAX], own[_STD]
        low[:], high[:] = np.inf, -np.inf
        for message in messages:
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
def _backward(
    states: np.ndarray,
    paths: np.ndarray,
    segments: Adjacency,
    rows: np.ndarray,
    codes: np.ndarray,
    combined: np.ndarray,
    gradient: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of `states` and `paths`. That of a minimum or maximum goes to the first message that equals it."""
    channels, zero = states.shape[1], np.float32(0)
    to_states, to_paths = np.zeros_like(states), np.zeros_like(paths)
    base, slope, to_low, to_high, share = (
        np.empty(channels, np.float32),
        np.empty(channels, np.float32),
        np.empty(channels, np.float32),
        np.empty(channels, np.float32),
        np.empty(channels, np.float32),
    )
    for segment in range(len(combined)):
        messages = segments.targets[segments.offsets[segment] : segments.offsets[segment + 1]]
        own, upstream, count = combined[segment], gradient[segment], np.float32(max(len(messages), 1))
        low, high = own[_MIN], own[_MAX]
        for c in range(channels):
            slope[c] = upstream[_STD, c] / (count * own[_STD, c]) if own[_STD, c] > 0 else zero
            base[c] = upstream[_SUM, c] + upstream[_MEAN, c] / count - slope[c] * own[_MEAN, c]
            to_low[c], to_high[c] = upstream[_MIN, c], upstream[_MAX, c]
        for message in messages:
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
