"""Fast, approximate products. Each function returns scores, and the places in `vectors` that they belong to."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from altcg_core.devices import torch_device

if TYPE_CHECKING:
    import torch

Scored = tuple[np.ndarray, np.ndarray]
Shortlist = Callable[[np.ndarray, np.ndarray, int], Scored]
"""Takes queries, vectors, and how many of the highest products to keep for each query."""

_FAISS_GPU_LIMIT = 2048
_DEVICE_SCORES = 2**28


def all_products(queries: np.ndarray, vectors: np.ndarray) -> Scored:
    """One row of places serves every query."""
    return queries @ vectors.T, np.arange(len(vectors))[None]


def faiss_shortlist(queries: np.ndarray, vectors: np.ndarray, size: int) -> Scored:
    import faiss

    return faiss.knn(queries, vectors, size, faiss.METRIC_INNER_PRODUCT)


def torch_shortlist(device: "torch.device", queries: np.ndarray, vectors: np.ndarray, size: int) -> Scored:
    import torch

    stored, batches = torch.from_numpy(vectors).to(device), torch.from_numpy(queries).to(device)
    best = [(batch @ stored.T).topk(size, sorted=False) for batch in batches.split(_DEVICE_SCORES // len(vectors))]
    scores, places = (torch.cat(parts).cpu().numpy() for parts in zip(*best, strict=True))
    return scores, places


def gpu_shortlist(setting: str, threads: int) -> Shortlist | None:
    """Through FAISS where `faiss-gpu` is installed, and otherwise through torch. None where the device is the CPU."""
    import faiss

    if setting == "cpu" or (device := torch_device(setting, threads)).type == "cpu":
        return None
    through_torch = partial(torch_shortlist, device)
    if not hasattr(faiss, "StandardGpuResources"):
        return through_torch
    resources, turn = faiss.StandardGpuResources(), threading.Lock()

    def through_faiss(queries: np.ndarray, vectors: np.ndarray, size: int) -> Scored:
        if size > _FAISS_GPU_LIMIT:
            return through_torch(queries, vectors, size)
        with turn:  # FAISS's GPU resources serve one thread at a time.
            metric = faiss.METRIC_INNER_PRODUCT
            return faiss.knn_gpu(resources, queries, vectors, size, metric=metric, device=device.index or 0)

    return through_faiss
