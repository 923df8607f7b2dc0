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
from altcg_core.sources.learning.batches import EXCLUDED, Batch, Examples
from altcg_core.sources.learning.checkpoints import Progress, restore, save
from altcg_core.sources.learning.feeding import Replayed, SampledAhead
from altcg_core.sources.learning.layers import Table
from altcg_core.sources.learning.settings import LearningSettings
from altcg_core.sources.learning.visits import END

VALIDATION_KS = (10, 100)
_MOST_VALIDATION_BATCHES = 8


class Learner(ABC):
    """A network, and the data that it reads."""

    network: nn.Module
    replays: ClassVar[bool] = True
    """Whether its steps keep their sizes within `fixed_shapes`."""

    def prepare(self, batch: Batch, training: bool) -> Any:
        """Whatever `vectors` needs that does not depend on the weights, so that it can be made ahead."""
        return None

    @abstractmethod
    def vectors(self, batch: Batch, prepared: Any) -> tuple[Tensor, Tensor]:
        """Of the references and the candidates. Outside training, their products rank as the search will."""


@dataclass(frozen=True)
class Plan:
    examples: Examples
    period: int
    """The ticks over which a batch's targets are drawn."""
    held_out: int
    """The last ticks of the log, which judge each epoch."""


class Trainer:
    def __init__(self, learner: Learner, plan: Plan, settings: LearningSettings) -> None:
        self._learner, self._plan, self._settings = learner, plan, settings
        self._network, self._split = learner.network, END - plan.held_out
        self._optimizer = torch.optim.AdamW(self._network.parameters(), weight_decay=settings.weight_decay, fused=True)
        self._tables = [module for module in self._network.modules() if isinstance(module, Table)]
        self.validates = plan.examples.any_in(0, self._split) and plan.examples.any_in(self._split, END)

        batches = math.ceil(plan.examples.count(plan.period) / settings.batch_size)
        self._validation_batches = min(math.ceil(batches * plan.held_out / END) + 1, _MOST_VALIDATION_BATCHES)
        epochs = settings.epochs + settings.closing_epochs
        self._epoch = max(1, min(max(batches, settings.min_epoch_steps), settings.max_steps // epochs))
        self._closing = min(settings.closing_epochs, settings.max_steps * settings.closing_epochs // epochs)
        self._epochs = min(settings.epochs, settings.max_steps - self._closing)

    def fit(self, checkpoint: Path | None, name: str, threads: int = 1) -> Progress:
        """Resumes from the checkpoint if there is one, and removes it at the end."""
        state = restore(checkpoint, self._network, self._optimizer) if checkpoint else Progress()
        saved, steps = time.monotonic(), (self._epochs + self._closing) * self._epoch
        with progress_bar(name, steps, "step") as bar, ThreadPoolExecutor(1) as helper:
            feed = self.feed(helper if threads > 1 else None)
            bar.update(state.steps)
            while self._advance(state, feed):
                bar.update()
                if checkpoint and time.monotonic() - saved >= self._settings.checkpoint_seconds:
                    save(checkpoint, self._network, self._optimizer, state)
                    saved = time.monotonic()
        if checkpoint:
            checkpoint.unlink(missing_ok=True)
        return state

    def feed(self, helper: ThreadPoolExecutor | None = None, replay: bool | None = None) -> Replayed | SampledAhead:
        """Unless told otherwise, steps are replayed on a GPU."""
        parts = self._plan.examples, self._plan.period, partial(self._learner.prepare, training=True), self.step
        if replay is None:
            replay = self._learner.replays and self._plan.examples.device.type == "cuda"
        return Replayed(*parts) if replay else SampledAhead(*parts, helper)

    def step(self, batch: Batch, prepared: Any, rate: Tensor | float) -> Tensor:
        """Cross-entropy over the candidates, with each reference's targets sharing its weight."""
        self._network.train()
        chances = self._logits(batch, prepared, batch.offsets).log_softmax(1)
        loss = -(chances.view(-1).gather(0, batch.owners * chances.shape[1] + batch.columns) * batch.weights).sum()
        self._optimizer.zero_grad()
        (loss / self._settings.batch_size).backward()
        recording = loss.is_cuda and torch.cuda.is_current_stream_capturing()
        self._optimizer.param_groups[0].update(lr=rate * self._settings.learning_rate, capturable=recording)
        self._optimizer.step()
        for table in self._tables:
            table.learn(rate * self._settings.table_learning_rate)
        return loss.detach() / batch.weights.sum().clamp(min=1)

    def _advance(self, state: Progress, feed: Replayed | SampledAhead) -> bool:
        """Take the next step, unless training is over."""
        closing = state.stopped_at is not None
        done, epochs = state.steps - (state.stopped_at or 0), self._closing if closing else self._epochs
        if done == epochs * self._epoch:
            return False
        stop = self._split if self.validates and not closing else END
        loss = feed.step(state.steps, stop, _rate(done, epochs * self._epoch, self._settings.warmup))
        if not math.isfinite(loss):
            raise AltcgError(
                f"Training diverged at step {state.steps}. Lower `{self._settings.section}.learning_rate`."
            )
        state.losses.append(loss)
        if self.validates and not closing and state.steps % self._epoch == 0:
            self._judge_epoch(state)
        return True

    def _judge_epoch(self, state: Progress) -> None:
        state.recalls.append(self._held_out_recall())
        if state.recalls[-1] >= max(state.recalls):
            state.best_epoch = len(state.recalls)
            state.best = {name: values.clone() for name, values in self._network.state_dict().items()}
        if len(state.recalls) in (self._epochs, state.best_epoch + self._settings.patience):
            self._network.load_state_dict(state.best)
            state.stopped_at, state.best = state.steps, {}

    @torch.no_grad()
    def _held_out_recall(self) -> float:
        """Within each batch's district, averaged over `VALIDATION_KS`."""
        self._network.eval()
        found = total = 0.0
        for number in range(self._validation_batches):
            batch = self._plan.examples.batch(number, self._split, END, self._plan.period, every_negative=True)
            scores = self._logits(batch, self._learner.prepare(batch, training=False), torch.zeros_like(batch.offsets))
            best = scores.topk(min(max(VALIDATION_KS), scores.shape[1])).values
            lowest = best[:, [min(k, best.shape[1]) - 1 for k in VALIDATION_KS]]
            hits = scores[batch.owners, batch.columns, None] >= lowest[batch.owners]
            found, total = found + float(hits.float().mean(1) @ batch.weights), total + float(batch.weights.sum())
        return found / max(total, 1)

    def _logits(self, batch: Batch, prepared: Any, offsets: Tensor) -> Tensor:
        with mixed_precision(offsets.device):
            references, candidates = self._learner.vectors(batch, prepared)
        logits = torch.addmm(offsets, references.float(), candidates.float().T)
        with torch.no_grad():  # A listing is not its own alternative.
            logits.scatter_(1, batch.own_columns[:, None], EXCLUDED)
        return logits


def mixed_precision(device: torch.device) -> torch.autocast:
    """GPUs from before 2020 lack bfloat16, and stay in float32."""
    enabled = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)  # A graph cannot hold that cache.


def _rate(step: int, steps: int, warmup: float) -> float:
    """A share of the peak learning rate."""
    rising = math.ceil(warmup * steps)
    return (step + 1) / rising if step < rising else (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
