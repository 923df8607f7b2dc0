"""The training loop: sampled softmax, a step budget, early stopping on the last days, and then those days too."""

import math
import time
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from altcg_core.errors import AltcgError
from altcg_core.runtime.parallel import progress as progress_bar
from altcg_core.sources.learning.batches import EXCLUDED, BatchSampler, TrainingBatch
from altcg_core.sources.learning.checkpoints import TrainingState, restore_checkpoint, save_checkpoint
from altcg_core.sources.learning.layers import SparseEmbedding
from altcg_core.sources.learning.settings import LearningSettings
from altcg_core.sources.learning.step_runners import CudaGraphRunner, PrefetchingRunner
from altcg_core.sources.learning.visits import END_TICK

VALIDATION_KS = (10, 100)
_MOST_VALIDATION_BATCHES = 8


class Trainable(ABC):
    """What `Trainer` needs of a model: a network, and the vectors that it gives for a batch."""

    network: nn.Module
    supports_cuda_graph: ClassVar[bool] = True
    """Whether its steps keep their sizes within `fixed_shapes`."""

    def prepare(self, batch: TrainingBatch, training: bool) -> Any:
        """Whatever `vectors` needs that does not depend on the weights, so that it can be made ahead."""
        return None

    @abstractmethod
    def vectors(self, batch: TrainingBatch, prepared: Any) -> tuple[Tensor, Tensor]:
        """The vectors of the batch's references and candidates. Their products are the logits.

        Outside training, those products must rank candidates as the search will.
        """


@dataclass(frozen=True)
class TrainingPlan:
    """What a model is trained on, and how much of the log is held out."""

    batches: BatchSampler
    period: int
    """The ticks over which a batch's targets are drawn."""
    held_out: int
    """The last ticks of the log, which judge each epoch."""


class Trainer:
    """Trains one model. After early stopping, *closing epochs* go on with the held-out days included."""

    def __init__(self, model: Trainable, plan: TrainingPlan, settings: LearningSettings) -> None:
        self._model, self._plan, self._settings = model, plan, settings
        self._network, self._split = model.network, END_TICK - plan.held_out
        self._optimizer = torch.optim.AdamW(self._network.parameters(), weight_decay=settings.weight_decay, fused=True)
        self._tables = [module for module in self._network.modules() if isinstance(module, SparseEmbedding)]
        has_visits_in = plan.batches.has_visits_in
        self.validates = has_visits_in(0, self._split) and has_visits_in(self._split, END_TICK)

        batches = math.ceil(plan.batches.epoch_size(plan.period) / settings.batch_size)
        self._validation_batches = min(math.ceil(batches * plan.held_out / END_TICK) + 1, _MOST_VALIDATION_BATCHES)
        epochs = settings.epochs + settings.closing_epochs
        self._epoch_steps = max(1, min(max(batches, settings.min_epoch_steps), settings.max_steps // epochs))
        self._closing_epochs = min(settings.closing_epochs, settings.max_steps * settings.closing_epochs // epochs)
        self._epochs = min(settings.epochs, settings.max_steps - self._closing_epochs)

    def fit(self, checkpoint: Path | None, name: str, threads: int = 1) -> TrainingState:
        """Train to the end. It resumes from the checkpoint if there is one, and removes it afterwards."""
        state = restore_checkpoint(checkpoint, self._network, self._optimizer) if checkpoint else TrainingState()
        saved, steps = time.monotonic(), (self._epochs + self._closing_epochs) * self._epoch_steps
        with progress_bar(name, steps, "step") as bar, ThreadPoolExecutor(1) as prefetcher:
            runner = self.step_runner(prefetcher if threads > 1 else None)
            bar.update(state.steps)
            while self._advance(state, runner):
                bar.update()
                if checkpoint and time.monotonic() - saved >= self._settings.checkpoint_seconds:
                    save_checkpoint(checkpoint, self._network, self._optimizer, state)
                    saved = time.monotonic()
        if checkpoint:
            checkpoint.unlink(missing_ok=True)
        return state

    def step_runner(
        self, prefetcher: ThreadPoolExecutor | None = None, replay: bool | None = None
    ) -> CudaGraphRunner | PrefetchingRunner:
        """What runs the steps: a CUDA graph on a GPU, unless `replay` says otherwise."""
        parts = self._plan.batches, self._plan.period, partial(self._model.prepare, training=True), self.step
        if replay is None:
            replay = self._model.supports_cuda_graph and self._plan.batches.device.type == "cuda"
        return CudaGraphRunner(*parts) if replay else PrefetchingRunner(*parts, prefetcher)

    def step(self, batch: TrainingBatch, prepared: Any, rate: Tensor | float) -> Tensor:
        """Take one optimizer step at this share of the peak rate, and return the loss.

        The loss is cross-entropy over the candidates, with each reference's targets sharing its weight.
        """
        self._network.train()
        log_probabilities = self._logits(batch, prepared, batch.offsets).log_softmax(1)
        targets = batch.owners * log_probabilities.shape[1] + batch.columns
        loss = -(log_probabilities.view(-1).gather(0, targets) * batch.weights).sum()
        self._optimizer.zero_grad()
        (loss / self._settings.batch_size).backward()
        recording = loss.is_cuda and torch.cuda.is_current_stream_capturing()
        self._optimizer.param_groups[0].update(lr=rate * self._settings.learning_rate, capturable=recording)
        self._optimizer.step()
        for table in self._tables:
            table.learn(rate * self._settings.table_learning_rate)
        return loss.detach() / batch.weights.sum().clamp(min=1)

    def _advance(self, state: TrainingState, runner: CudaGraphRunner | PrefetchingRunner) -> bool:
        """Take the next step, unless training is over."""
        closing = state.stopped_at is not None
        done, epochs = state.steps - (state.stopped_at or 0), self._closing_epochs if closing else self._epochs
        if done == epochs * self._epoch_steps:
            return False
        stop = self._split if self.validates and not closing else END_TICK
        loss = runner.step(state.steps, stop, _rate_factor(done, epochs * self._epoch_steps, self._settings.warmup))
        if not math.isfinite(loss):
            raise AltcgError(
                f"Training diverged at step {state.steps}. Lower `{self._settings.section}.learning_rate`."
            )
        state.losses.append(loss)
        if self.validates and not closing and state.steps % self._epoch_steps == 0:
            self._validate_epoch(state)
        return True

    def _validate_epoch(self, state: TrainingState) -> None:
        state.recalls.append(self._held_out_recall())
        if state.recalls[-1] >= max(state.recalls):
            state.best_epoch = len(state.recalls)
            state.best = {name: values.clone() for name, values in self._network.state_dict().items()}
        if len(state.recalls) in (self._epochs, state.best_epoch + self._settings.patience):
            self._network.load_state_dict(state.best)
            state.stopped_at, state.best = state.steps, {}

    @torch.no_grad()
    def _held_out_recall(self) -> float:
        """Recall on the held-out days, within each batch's district, averaged over `VALIDATION_KS`."""
        self._network.eval()
        found = total = 0.0
        for number in range(self._validation_batches):
            batch = self._plan.batches.batch(number, self._split, END_TICK, self._plan.period, every_negative=True)
            scores = self._logits(batch, self._model.prepare(batch, training=False), torch.zeros_like(batch.offsets))
            best = scores.topk(min(max(VALIDATION_KS), scores.shape[1])).values
            lowest = best[:, [min(k, best.shape[1]) - 1 for k in VALIDATION_KS]]
            hits = scores[batch.owners, batch.columns, None] >= lowest[batch.owners]
            found, total = found + float(hits.float().mean(1) @ batch.weights), total + float(batch.weights.sum())
        return found / max(total, 1)

    def _logits(self, batch: TrainingBatch, prepared: Any, offsets: Tensor) -> Tensor:
        with mixed_precision(offsets.device):
            references, candidates = self._model.vectors(batch, prepared)
        logits = torch.addmm(offsets, references.float(), candidates.float().T)
        with torch.no_grad():  # A listing is not its own alternative.
            logits.scatter_(1, batch.own_columns[:, None], EXCLUDED)
        return logits


def mixed_precision(device: torch.device) -> torch.autocast:
    """Autocast to bfloat16 on a GPU that has it. CPUs, and GPUs from before 2020, stay in float32."""
    enabled = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)  # A graph cannot hold that cache.


def _rate_factor(step: int, steps: int, warmup: float) -> float:
    """This step's share of the peak learning rate: a linear warm-up, and then a cosine decay."""
    rising = math.ceil(warmup * steps)
    return (step + 1) / rising if step < rising else (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
