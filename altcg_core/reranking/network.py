"""The multi-task network. One forward pass serves both torch, which trains it, and NumPy, which runs it.

This file is copied into the MLflow model, so it imports nothing else of altcg.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

WEIGHTS_FILE, ABOUT_FILE = "reranker.safetensors", "reranker.json"
NORMALIZED = ("listing", "user", "search", "pair")
_VECTOR, _HIDDEN, _HEAD = 16, 32, 8
_FURTHEST = 6

Tensors = Mapping[str, Any]
"""NumPy arrays or torch tensors."""


def forward(weights: Tensors, inputs: Tensors, tasks: Sequence[str]) -> dict[str, Any]:
    """Each task's scores, as requests by candidates. A sum of products is one layer over the joined vectors."""

    def layer(name: str, **parts: Any) -> Any:
        total = weights[f"{name}.bias"]
        for part, values in parts.items():
            total = total + values @ weights[f"{name}.{part}"]
        return total.clip(min=0)

    categories = weights["category.vectors"][inputs["categories"]].sum(1)
    described = layer("described", listing=inputs["listing"], amenities=inputs["amenities"], categories=categories)
    listings = described @ weights["listing.described"]

    history = inputs["history_weights"] @ listings[inputs["history"]]
    user = layer("user", user=inputs["user"], clicks=history[:, 0], bookings=history[:, 1])
    reference = listings[inputs["reference"]] * inputs["has_reference"]
    search = layer("search", search=inputs["search"], reference=reference)

    candidates, user, search = listings[inputs["candidates"]], user[:, None], search[:, None]
    match = candidates * (user @ weights["taste.users"] + search @ weights["taste.searches"])
    bottom = layer("bottom", users=user, searches=search, candidates=candidates, match=match, pair=inputs["pair"])

    # Each head adds to the one before it in the funnel, so that rare bookings build on plentiful clicks.
    scores, score = {}, inputs["pair"][..., 0] * weights["stored_order"]
    for task in tasks:
        head = layer(task, bottom=bottom) @ weights[f"{task}.score"] + inputs["pair"] @ weights[f"{task}.direct"]
        score = scores[task] = score + head
    return scores


def initial_weights(
    widths: Mapping[str, int], category_rows: int, tasks: Sequence[str], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Untrained weights. Every path to a score starts at zero, so training starts from the stored order."""
    widths = {**widths, "described": _HIDDEN, "bottom": _HIDDEN}
    layers: dict[str, tuple[Any, ...]] = {
        "described": (_HIDDEN, "listing", "amenities", "categories"),
        "listing": (_VECTOR, "described"),
        "user": (_VECTOR, "user", "clicks", "bookings"),
        "search": (_VECTOR, "search", "reference"),
        "taste": (_VECTOR, "users", "searches"),
        "bottom": (_HIDDEN, "users", "searches", "candidates", "match", "pair"),
        **dict.fromkeys(tasks, (_HEAD, "bottom")),
    }
    weights = {"category.vectors": rng.normal(0, 0.3, (category_rows, _VECTOR))}
    for name, (size, *parts) in layers.items():
        fan_in = {part: widths.get(part, _VECTOR) for part in parts}
        weights |= {f"{name}.{p}": rng.normal(0, sum(fan_in.values()) ** -0.5, (n, size)) for p, n in fan_in.items()}
        weights |= {} if name in ("listing", "taste") else {f"{name}.bias": np.zeros(size)}
    weights |= {f"{task}.score": np.zeros(_HEAD) for task in tasks}
    weights |= {f"{task}.direct": np.zeros(widths["pair"]) for task in tasks}
    return {name: values.astype(np.float32) for name, values in weights.items()}


def normalized(weights: Tensors, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The inputs, standardized by the training data's means and deviations, and clipped.

    A missing number becomes the mean. One that never varied in training has a scale of 0, and so plays no part.
    """
    scaled = dict(inputs)
    for name in NORMALIZED:
        values = scaled[name] = (inputs[name] - weights[f"{name}.mean"]) * weights[f"{name}.scale"]
        np.copyto(values, 0, where=np.isnan(values))
        values.clip(-_FURTHEST, _FURTHEST, out=values)
    return scaled


@dataclass(frozen=True)
class RerankerNetwork:
    """A trained re-ranker that runs on NumPy alone."""

    weights: dict[str, np.ndarray]
    tasks: list[str]
    goal: str
    """The task whose head orders a list."""
    vocabulary: dict[str, list[str]]
    signals: Sequence[str] = ()
    """The names of the last columns of the input `pair`."""

    def predict(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Each task's scores, as requests by candidates, for the arrays that `inputs_of` makes."""
        return forward(self.weights, normalized(self.weights, inputs), self.tasks)

    def save(self, folder: Path) -> None:
        save_file(self.weights, folder / WEIGHTS_FILE)
        about = {"tasks": self.tasks, "goal": self.goal, "vocabulary": self.vocabulary, "signals": self.signals}
        (folder / ABOUT_FILE).write_text(json.dumps(about), "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "RerankerNetwork":
        return cls(load_file(folder / WEIGHTS_FILE), **json.loads((folder / ABOUT_FILE).read_text("utf-8")))


def _load_pyfunc(folder: str) -> RerankerNetwork:
    """MLflow's entry point."""
    return RerankerNetwork.load(Path(folder))
