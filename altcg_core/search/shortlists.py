"""Shortlists: fast inner products, exact but for rounding, from which a search picks what to score again.

Each function returns a row of products for each query, and the indexes into `vectors` that they belong to.
"""

import threading
from collections.abc import Callable

import numpy as np

Products = tuple[np.ndarray, np.ndarray]
Shortlist = Callable[[np.ndarray, np.ndarray, int], Products]
"""Takes queries, vectors, and how many of the highest products to keep for each query."""

_FAISS_GPU_LIMIT = 2048


def all_products(queries: np.ndarray, vectors: np.ndarray) -> Products:
    """Every query's product with every vector, by BLAS. One row of indexes serves all queries."""
    return queries @ vectors.T, np.arange(len(vectors))[None]


def faiss_shortlist(queries: np.ndarray, vectors: np.ndarray, size: int) -> Products:
    """Each query's `size` highest products, by FAISS on the calling thread."""
    import faiss

    faiss.omp_set_num_threads(1)  # For the calling thread alone.
    return faiss.knn(queries, vectors, size, faiss.METRIC_INNER_PRODUCT)


def faiss_gpu_shortlist(gpu: int) -> Shortlist | None:
    """A shortlist function that runs FAISS on this GPU, or None unless `faiss-gpu` is installed."""
    import faiss

    if not hasattr(faiss, "StandardGpuResources"):
        return None
    resources, lock = faiss.StandardGpuResources(), threading.Lock()

    def shortlist(queries: np.ndarray, vectors: np.ndarray, size: int) -> Products:
        if size > _FAISS_GPU_LIMIT:
            return faiss_shortlist(queries, vectors, size)
        with lock:  # FAISS's GPU resources serve one thread at a time.
            return faiss.knn_gpu(resources, queries, vectors, size, metric=faiss.METRIC_INNER_PRODUCT, device=gpu)

    return shortlist
