"""Fitting the network with a listwise softmax for each task. Importing this module loads torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from altcg_core.reranking.examples import Examples, draws_of, signal_names
from altcg_core.reranking.features import TASKS, NetworkInputs, inputs_of, padded
from altcg_core.reranking.network import NORMALIZED, RerankerNetwork, Tensors, forward, initial_weights, normalized
from altcg_core.reranking.profiles import Vocabulary, category_rows
from altcg_core.reranking.reranker import NetworkModel
from altcg_core.reranking.settings import RerankerSettings

_TASK_WEIGHTS = {"click": 1.0, "funnel": 1.0, "booking": 1.0, "cancellation": 0.5}
_SMALLEST_SPREAD = 0.25  # Otherwise a rare flag would dwarf the other inputs.
_DIRECT_RATE, _DROPOUT = 0.02, 0.3
_BATCHES_FOR_SCALES, _PATIENCE = 16, 2
_BATCH_LISTS, _STOPPING_SHARE = 64, 0.15


@dataclass(frozen=True)
class ListBatch:
    """A batch of labelled training lists. `labels`, `shown` and `log_counts` are requests by candidates."""

    inputs: NetworkInputs
    labels: np.ndarray
    shown: np.ndarray
    log_counts: np.ndarray
    """The logarithm of how many candidates each one stands for, and minus infinity past the end of a list."""


def fit_network(
    examples: Sequence[Examples], vocabulary: Vocabulary, settings: RerankerSettings, device: torch.device, seed: int
) -> NetworkModel:
    """The network, with a head for each task that has labels. Some of these travellers stop its training."""
    names, rng = signal_names(examples), np.random.default_rng(seed)
    draws = [draws_of(part.keys >> 32, seed) for part in examples]
    limit = np.quantile(np.concatenate(draws), _STOPPING_SHARE)
    training, stopping = (
        [
            b
            for part, own in zip(examples, draws, strict=True)
            for b in _batches(part, (own <= limit) == held, names, rng)
        ]
        for held in (False, True)
    )
    training = training or stopping
    tasks = [task for task, bit in TASKS.items() if task == "click" or any((b.labels & bit).any() for b in training)]
    weights, curves = fit(training, stopping, tasks, category_rows(vocabulary), settings, device, rng)
    return NetworkModel(RerankerNetwork(weights, tasks, "click", vocabulary, names), curves)


def _batches(examples: Examples, among: np.ndarray, names: list[str], rng: np.random.Generator) -> list[ListBatch]:
    chosen, batches = rng.permutation(np.flatnonzero(among)), []
    for start in range(0, len(chosen), _BATCH_LISTS):
        part = examples.take(chosen[start : start + _BATCH_LISTS])
        inputs, pairs = inputs_of(part.profiles, part.requests, part.pairs, part.signals, names), part.pairs
        shown, log_counts = (
            padded(pairs, part.shown.astype(np.float32), 0),
            padded(pairs, -np.log(pairs.scores), -np.inf),
        )
        batches.append(ListBatch(inputs, padded(pairs, pairs.tags, 0), shown, log_counts))
    return batches


def fit(
    training: Sequence[ListBatch],
    validation: Sequence[ListBatch],
    tasks: Sequence[str],
    category_rows: int,
    settings: RerankerSettings,
    device: torch.device,
    rng: np.random.Generator,
) -> tuple[dict[str, np.ndarray], dict[str, list[float]]]:
    """Train the re-ranker, with early stopping. Returns the best epoch's weights, and each epoch's losses."""
    fixed = _scales(training[:_BATCHES_FOR_SCALES])
    spread = fixed["pair.scale"][:1]
    fixed["stored_order"] = -np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    widths = {name: training[0].inputs[name].shape[-1] for name in (*NORMALIZED, "amenities")}
    initial = initial_weights(widths, category_rows, tasks, rng)
    learned = {name: torch.tensor(values, device=device, requires_grad=True) for name, values in initial.items()}
    # Being shown draws clicks by itself. This term takes that credit in training, and is dropped afterwards.
    exposure = torch.full((len(tasks),), 2.0, device=device, requires_grad=True)
    weights = learned | {"stored_order": torch.tensor(fixed["stored_order"], device=device), "exposure": exposure}
    training_tensors = [_as_tensors(device, fixed, batch) for batch in training]
    validation_tensors = [_as_tensors(device, fixed, batch) for batch in validation]

    # The few direct weights cannot memorize travellers, so they learn faster than the layers and are not decayed.
    direct = [exposure, *(values for name, values in learned.items() if name.endswith(".direct"))]
    layers = [values for name, values in learned.items() if not name.endswith(".direct")]
    groups: list[dict[str, Any]] = [{"params": layers}, {"params": direct, "lr": _DIRECT_RATE, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / (settings.epochs * len(training)))
    curves: dict[str, list[float]] = {"training_loss": [], "validation_loss": []}
    best = initial
    for epoch in range(settings.epochs):
        losses = []
        for index in rng.permutation(len(training_tensors)):
            loss = listwise_loss(weights, _with_dropout(training_tensors[index], rng), tasks)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        with torch.no_grad():
            held_out = [listwise_loss(weights, batch, tasks).item() for batch in validation_tensors]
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


def _with_dropout(batch: Tensors, rng: np.random.Generator) -> Tensors:
    """The batch with dropout on the inputs that could single out one listing or traveller."""
    dropped = dict(batch)
    for name in ("listing", "amenities", "user", "search"):
        kept = (rng.random(batch[name].shape, np.float32) >= _DROPOUT) / np.float32(1 - _DROPOUT)
        dropped[name] = batch[name] * torch.from_numpy(kept).to(batch[name].device)
    return dropped


def _as_tensors(device: torch.device, scales: Tensors, batch: ListBatch) -> Tensors:
    arrays = normalized(scales, batch.inputs) | {"log_counts": batch.log_counts, "shown": batch.shown}
    for task, bit in TASKS.items():
        labelled = (batch.labels & bit > 0).astype(np.float32)
        arrays[f"{task}_targets"] = labelled / labelled.sum(axis=1, keepdims=True).clip(1)
    return {name: torch.from_numpy(values).to(device) for name, values in arrays.items()}


def _scales(batches: Sequence[ListBatch]) -> dict[str, np.ndarray]:
    """The mean and inverse deviation of each input column, which `normalized` applies."""
    scales = {}
    for name in NORMALIZED:
        parts = [b.inputs[name][np.isfinite(b.log_counts)] if name == "pair" else b.inputs[name] for b in batches]
        values = np.ma.masked_invalid(np.concatenate(parts).astype(np.float64))
        spread = values.std(axis=0).filled(0)
        scales[f"{name}.mean"] = values.mean(axis=0).filled(0).astype(np.float32)
        scales[f"{name}.scale"] = np.where(spread > 1e-6, 1 / spread.clip(_SMALLEST_SPREAD), 0).astype(np.float32)
    return scales
