"""The fused aggregation on a GPU: a program for each segment, and a thread for each channel. This loads Triton."""

# Triton reads a kernel's annotations as instructions, so kernels have none but `constexpr`.
# mypy: allow-untyped-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from altcg_core.sources.gnn.neighbourhoods import Messages
from altcg_core.sources.gnn.settings import AGGREGATIONS, LEAST_VARIANCE


def aggregate_on_gpu(states: Tensor, paths: Tensor, messages: Messages, segments: int) -> Tensor:
    """`aggregate` in one Triton kernel forward and one backward, without ever storing the messages."""
    sorted_segments, order = messages.segments.int().sort(stable=True)
    offsets = torch.searchsorted(sorted_segments, torch.arange(segments + 1, dtype=torch.int32, device=order.device))
    return _Fused.apply(states.contiguous(), paths, offsets, messages.rows[order], messages.paths[order])


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, paths: Tensor, offsets: Tensor, rows: Tensor, codes: Tensor) -> Tensor:
        combined = states.new_empty(len(offsets) - 1, len(AGGREGATIONS), states.shape[1])
        _launch(_forward, combined, states, paths, offsets, rows, codes, LEAST_VARIANCE)
        ctx.save_for_backward(combined, states, paths, offsets, rows, codes)
        return combined

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        to_states, to_paths = torch.zeros_like(saved[1]), torch.zeros_like(saved[2])
        _launch(_backward, *saved, gradients[0].contiguous(), to_states, to_paths)
        return to_states, to_paths, None, None, None


def _launch(kernel: Any, combined: Tensor, *arguments: Any) -> None:
    segments, _, channels = combined.shape
    with torch.cuda.device_of(combined):
        kernel[(segments,)](combined, *arguments, channels, triton.next_power_of_2(channels))


@triton.jit
def _forward(
    combined, states, paths, offsets, rows, codes, least_variance, CHANNELS: tl.constexpr, LANES: tl.constexpr
):
    segment, lane = tl.program_id(0).to(tl.int64), tl.arange(0, LANES)
    used, first, stop = lane < CHANNELS, tl.load(offsets + segment), tl.load(offsets + segment + 1)
    total, squares = tl.zeros((LANES,), tl.float32), tl.zeros((LANES,), tl.float32)
    low, high = total + float("inf"), total - float("inf")
    for message in range(first, stop):
        value = tl.load(states + tl.load(rows + message) * CHANNELS + lane, used, 0.0)
        value += tl.load(paths + tl.load(codes + message) * CHANNELS + lane, used, 0.0)
        total += value
        squares += value * value
        low, high = tl.minimum(low, value), tl.maximum(high, value)
    count = tl.maximum(stop - first, 1).to(tl.float32)
    mean = total / count
    variance = squares / count - mean * mean
    own = combined + segment * 5 * CHANNELS + lane
    tl.store(own, total, used)
    tl.store(own + CHANNELS, mean, used)
    tl.store(own + 2 * CHANNELS, tl.where(stop > first, low, 0.0), used)
    tl.store(own + 3 * CHANNELS, tl.where(stop > first, high, 0.0), used)
    tl.store(own + 4 * CHANNELS, tl.sqrt(tl.where(variance > least_variance, variance, 0.0)), used)


@triton.jit
def _backward(
    combined,
    states,
    paths,
    offsets,
    rows,
    codes,
    gradient,
    to_states,
    to_paths,
    CHANNELS: tl.constexpr,
    LANES: tl.constexpr,
):
    """The first message that equals a minimum or a maximum takes all of its gradient."""
    segment, lane = tl.program_id(0).to(tl.int64), tl.arange(0, LANES)
    used, first, stop = lane < CHANNELS, tl.load(offsets + segment), tl.load(offsets + segment + 1)
    count = tl.maximum(stop - first, 1).to(tl.float32)
    own, upstream = combined + segment * 5 * CHANNELS + lane, gradient + segment * 5 * CHANNELS + lane
    low, high = tl.load(own + 2 * CHANNELS, used, 0.0), tl.load(own + 3 * CHANNELS, used, 0.0)
    to_low, to_high = tl.load(upstream + 2 * CHANNELS, used, 0.0), tl.load(upstream + 3 * CHANNELS, used, 0.0)
    spread = tl.load(own + 4 * CHANNELS, used, 0.0)
    slope = tl.load(upstream + 4 * CHANNELS, used, 0.0) / tl.where(spread > 0, count * spread, float("inf"))
    base = tl.load(upstream, used, 0.0) + tl.load(upstream + CHANNELS, used, 0.0) / count
    base -= slope * tl.load(own + CHANNELS, used, 0.0)
    for message in range(first, stop):
        state, path = tl.load(rows + message) * CHANNELS + lane, tl.load(codes + message) * CHANNELS + lane
        value = tl.load(states + state, used, 0.0) + tl.load(paths + path, used, 0.0)
        as_low, as_high = tl.where(value == low, to_low, 0.0), tl.where(value == high, to_high, 0.0)
        share = base + slope * value + as_low + as_high
        to_low -= as_low
        to_high -= as_high
        tl.atomic_add(to_states + state, share, used, sem="relaxed")
        tl.atomic_add(to_paths + path, share, used, sem="relaxed")
