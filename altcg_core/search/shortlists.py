"""Fast, approximate products. Each function returns scores, and the places in `vectors` that they belong to."""

import threading
from collections.abc import Callable

import numpy as np

Scored = tuple[np.ndarray, np.ndarray]
Shortlist = Callable[[np.ndarray, np.ndarray, int], Scored]
"""Takes queries, vectors, and how many of the highest products to keep for each query."""

_FAISS_GPU_LIMIT = 2048


def all_products(queries: np.ndarray, vectors: np.ndarray) -> Scored:
    """One row of places serves every query."""
    return queries @ vectors.T, np.arange(len(vectors))[None]


def faiss_shortlist(queries: np.ndarray, vectors: np.ndarray, size: int) -> Scored:
    import faiss

    faiss.omp_set_num_threads(1)  # For the calling thread alone.
    return faiss.knn(queries, vectors, size, faiss.METRIC_INNER_PRODUCT)


def faiss_gpu_shortlist(gpu: int) -> Shortlist | None:
    """None unless `faiss-gpu` is installed."""
    import faiss

    if not hasattr(faiss, "StandardGpuResources"):
        return None
    resources, turn = faiss.StandardGpuResources(), threading.Lock()

    def shortlist(queries: np.ndarray, vectors: np.ndarray, size: int) -> Scored:
        if size > _FAISS_GPU_LIMIT:
            return faiss_shortlist(queries, vectors, size)
        with turn:  # FAISS's GPU resources serve one thread at a time.
            return faiss.knn_gpu(resources, queries, vectors, size, metric=faiss.METRIC_INNER_PRODUCT, device=gpu)

    return shortlist
