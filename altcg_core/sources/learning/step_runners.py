"""Two ways to run training steps without leaving the hardware idle. Both give step `n` the batch of that number."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from altcg_core.sources.learning.batches import BatchOrigin, BatchSampler, TrainingBatch
from altcg_core.sources.learning.shapes import fixed_shapes

Prepare = Callable[[TrainingBatch], Any]
Learn = Callable[[TrainingBatch, Any, Tensor | float], Tensor]
"""Takes a batch, what was prepared for it and a share of the peak learning rate. Gives the loss."""

_STEPS_BEFORE_RECORDING = 2  # They compile the kernels and make the optimizer's state.


class PrefetchingRunner:
    """Runs training steps one operation at a time, while another thread samples the next batch."""

    def __init__(
        self, batches: BatchSampler, period: int, prepare: Prepare, learn: Learn, prefetcher: ThreadPoolExecutor | None
    ) -> None:
        self._batches, self._period, self._prepare, self._learn = batches, period, prepare, learn
        self._prefetcher = prefetcher
        self._ahead: dict[tuple[int, int], Future[tuple[TrainingBatch, Any]]] = {}

    def step(self, number: int, stop: int, rate: float) -> float:
        """Learn from batch `number` of the ticks before `stop`, and return the loss."""
        ready = self._ahead.get((number, stop))
        if self._prefetcher:
            self._ahead = {(number + 1, stop): self._prefetcher.submit(self._sample, number + 1, stop)}
        return float(self._learn(*(ready.result() if ready else self._sample(number, stop)), rate))

    def _sample(self, number: int, stop: int) -> tuple[TrainingBatch, Any]:
        batch = self._batches.batch(number, 0, stop, self._period)
        return batch, self._prepare(batch)


class CudaGraphRunner:
    """Records a whole training step, from sampling to the optimizer, as one CUDA graph and replays it.

    On a CPU it runs the same step without the graph.
    """

    def __init__(self, batches: BatchSampler, period: int, prepare: Prepare, learn: Learn) -> None:
        self._batches, self._period, self._prepare, self._learn = batches, period, prepare, learn
        self._device, self._taken = batches.device, 0
        self._origin, self._rate = torch.zeros(3, dtype=torch.long).to(self._device), torch.zeros(()).to(self._device)
        self._on_gpu = self._device.type == "cuda"
        # A graph follows the seed of the default generator.
        self._random = torch.cuda.default_generators[self._device.index] if self._on_gpu else torch.Generator()

    def step(self, number: int, stop: int, rate: float) -> float:
        """Learn from batch `number` of the ticks before `stop`, and return the loss."""
        origin, random = self._batches.origin(number, 0, stop, self._period)
        self._origin.copy_(torch.tensor(origin))
        self._rate.fill_(rate)
        if self._on_gpu and self._taken == _STEPS_BEFORE_RECORDING:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.device(self._device), torch.cuda.graph(self._graph, stream=torch.cuda.Stream()):
                self._loss = self._whole_step()
        self._random.manual_seed(random.initial_seed())
        if self._on_gpu and self._taken >= _STEPS_BEFORE_RECORDING:
            self._graph.replay()
        else:
            self._loss = self._whole_step()
        self._taken += 1
        return float(self._loss)

    def _whole_step(self) -> Tensor:
        with fixed_shapes():
            batch = self._batches.sample(BatchOrigin(*self._origin), self._random)
            return self._learn(batch, self._prepare(batch), self._rate)
