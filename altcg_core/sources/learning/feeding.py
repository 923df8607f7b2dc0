"""Two ways to keep the hardware busy with training steps. Both give step `n` the batch of that number."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from altcg_core.sources.learning.batches import Batch, Examples, Place
from altcg_core.sources.learning.shapes import fixed_shapes

Prepare = Callable[[Batch], Any]
Learn = Callable[[Batch, Any, Tensor | float], Tensor]
"""Takes a batch, what was prepared for it and a share of the peak learning rate. Gives the loss."""

_STEPS_BEFORE_RECORDING = 2  # They compile the kernels and make the optimizer's state.


class SampledAhead:
    """While one thread learns from a batch, another samples the next."""

    def __init__(
        self, examples: Examples, period: int, prepare: Prepare, learn: Learn, helper: ThreadPoolExecutor | None
    ) -> None:
        self._examples, self._period, self._prepare, self._learn = examples, period, prepare, learn
        self._helper = helper
        self._ahead: dict[tuple[int, int], Future[tuple[Batch, Any]]] = {}

    def step(self, number: int, stop: int, rate: float) -> float:
        ready = self._ahead.get((number, stop))
        if self._helper:
            self._ahead = {(number + 1, stop): self._helper.submit(self._sample, number + 1, stop)}
        return float(self._learn(*(ready.result() if ready else self._sample(number, stop)), rate))

    def _sample(self, number: int, stop: int) -> tuple[Batch, Any]:
        batch = self._examples.batch(number, 0, stop, self._period)
        return batch, self._prepare(batch)


class Replayed:
    """The whole step, from sampling to the optimizer, as one CUDA graph. On a CPU, the same step without the graph."""

    def __init__(self, examples: Examples, period: int, prepare: Prepare, learn: Learn) -> None:
        self._examples, self._period, self._prepare, self._learn = examples, period, prepare, learn
        self._device, self._taken = examples.device, 0
        self._place, self._rate = torch.zeros(3, dtype=torch.long).to(self._device), torch.zeros(()).to(self._device)
        self._on_gpu = self._device.type == "cuda"
        # A graph follows the seed of the default generator.
        self._random = torch.cuda.default_generators[self._device.index] if self._on_gpu else torch.Generator()

    def step(self, number: int, stop: int, rate: float) -> float:
        place, random = self._examples.place(number, 0, stop, self._period)
        self._place.copy_(torch.tensor(place))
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
            batch = self._examples.drawn(Place(*self._place), self._random)
            return self._learn(batch, self._prepare(batch), self._rate)
