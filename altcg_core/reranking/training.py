"""Fitting the network with a listwise softmax for each task. Importing this module loads torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.optim.adamw import adamw

from altcg_core.reranking.lists import Examples
from altcg_core.reranking.moments import TASKS
from altcg_core.reranking.network import NORMALIZED, Tensors, first_weights, forward, normalized
from altcg_core.reranking.settings import RerankerSettings

_TASK_WEIGHTS = {"click": 1.0, "funnel": 1.0, "booking": 1.0, "cancellation": 0.5}
_SMALLEST_SPREAD = 0.25  # Otherwise a rare flag would dwarf the other inputs.
_DIRECT_RATE, _DROPOUT = 0.02, 0.3
_ADAM = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}
_BATCHES_FOR_SCALES, _PATIENCE = 16, 2


def fit(
    training: Sequence[Examples],
    validation: Sequence[Examples],
    tasks: Sequence[str],
    category_rows: int,
    settings: RerankerSettings,
    device: torch.device,
    rng: np.random.Generator,
) -> tuple[dict[str, np.ndarray], dict[str, list[float]]]:
    """The weights of the best epoch, and each epoch's losses."""
    fixed = _scales(training[:_BATCHES_FOR_SCALES])
    spread = fixed["pair.scale"][:1]
    fixed["stored_order"] = -np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    widths = {name: training[0].inputs[name].shape[-1] for name in (*NORMALIZED, "amenities")}
    first = first_weights(widths, category_rows, tasks, rng)
    learned = {name: torch.tensor(values, device=device, requires_grad=True) for name, values in first.items()}
    # Being shown draws clicks by itself. This term takes that credit in training, and is dropped afterwards.
    exposure = torch.full((len(tasks),), 2.0, device=device, requires_grad=True)
    weights = learned | {"stored_order": torch.tensor(fixed["stored_order"], device=device), "exposure": exposure}
    learning, checking = ([_on(device, fixed, batch) for batch in batches] for batches in (training, validation))

    # The few direct weights cannot memorize travellers, so they learn faster than the layers and are not decayed.
    direct = [exposure, *(values for name, values in learned.items() if name.endswith(".direct"))]
    layers = [values for name, values in learned.items() if not name.endswith(".direct")]
    optimizers = _AdamW(layers, settings.learning_rate, settings.weight_decay), _AdamW(direct, _DIRECT_RATE, 0)
    curves: dict[str, list[float]] = {"training_loss": [], "validation_loss": []}
    best = first
    for epoch in range(settings.epochs):
        losses = []
        for step, index in enumerate(rng.permutation(len(learning))):
            loss = listwise_loss(weights, _with_dropout(learning[index], rng), tasks)
            loss.backward()
            for optimizer in optimizers:
                optimizer.step(1 - (epoch + step / len(learning)) / settings.epochs)
            losses.append(loss.item())
        with torch.no_grad():
            held_out = [listwise_loss(weights, batch, tasks).item() for batch in checking]
        curves["training_loss"].append(float(np.mean(losses)))
        curves["validation_loss"].append(float(np.average(held_out, weights=[len(b.labels) for b in validation])))
        since_best = epoch - np.argmin(curves["validation_loss"])
        if since_best == 0:
            best = {name: values.detach().cpu().numpy().copy() for name, values in learned.items()}
        elif since_best >= _PATIENCE:
            break
    return best | fixed, curves


def listwise_loss(weights: Tensors, batch: Tensors, tasks: Sequence[str]) -> torch.Tensor:
    """The cross-entropy between each list's softmax and its labels. A list with no label for a task adds nothing."""
    losses = []
    for index, (task, scores) in enumerate(forward(weights, batch, tasks).items()):
        logits = scores + batch["log_counts"] + batch["shown"] * weights["exposure"][index]
        targets = batch[f"{task}_targets"]
        per_list = logits.logsumexp(1) * targets.sum(1) - (logits.clip(min=-1e9) * targets).sum(1)
        losses.append(_TASK_WEIGHTS[task] * per_list.mean())
    return torch.stack(losses).sum()


class _AdamW:
    """torch's own update. Its optimizer classes import its compiler, which takes longer than this training does."""

    def __init__(self, weights: list[torch.Tensor], rate: float, decay: float) -> None:
        self._weights, self._rate, self._decay = weights, rate, decay
        self._means, self._squares = ([torch.zeros_like(values) for values in weights] for _ in range(2))
        self._steps = [torch.zeros((), device=values.device) for values in weights]

    def step(self, share_of_rate: float) -> None:
        gradients: list[Any] = [values.grad for values in self._weights]
        options: dict[str, Any] = {"lr": self._rate * share_of_rate, "weight_decay": self._decay, **_ADAM}
        with torch.no_grad():
            adamw(self._weights, gradients, self._means, self._squares, [], self._steps, **options)
        for values in self._weights:
            values.grad = None


def _with_dropout(batch: Tensors, rng: np.random.Generator) -> Tensors:
    """Of the inputs that could single out one listing or traveller."""
    dropped = dict(batch)
    for name in ("listing", "amenities", "user", "search"):
        kept = (rng.random(batch[name].shape, np.float32) >= _DROPOUT) / np.float32(1 - _DROPOUT)
        dropped[name] = batch[name] * torch.from_numpy(kept).to(batch[name].device)
    return dropped


def _on(device: torch.device, scales: Tensors, batch: Examples) -> Tensors:
    arrays = normalized(scales, batch.inputs) | {"log_counts": batch.log_counts, "shown": batch.shown}
    for task, bit in TASKS.items():
        labelled = (batch.labels & bit > 0).astype(np.float32)
        arrays[f"{task}_targets"] = labelled / labelled.sum(axis=1, keepdims=True).clip(1)
    return {name: torch.from_numpy(values).to(device) for name, values in arrays.items()}


def _scales(batches: Sequence[Examples]) -> dict[str, np.ndarray]:
    scales = {}
    for name in NORMALIZED:
        parts = [b.inputs[name][np.isfinite(b.log_counts)] if name == "pair" else b.inputs[name] for b in batches]
        values = np.ma.masked_invalid(np.concatenate(parts).astype(np.float64))
        spread = values.std(axis=0).filled(0)
        scales[f"{name}.mean"] = values.mean(axis=0).filled(0).astype(np.float32)
        scales[f"{name}.scale"] = np.where(spread > 1e-6, 1 / spread.clip(_SMALLEST_SPREAD), 0).astype(np.float32)
    return scales
