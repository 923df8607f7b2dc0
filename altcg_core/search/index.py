"""The stored index: a flat FAISS file with one vector for each catalog row."""

from pathlib import Path
from typing import Any

import numpy as np

from altcg_core.errors import AltcgError
from altcg_core.store.artifacts import Result

FILE = "index.faiss"
BLOCK_VALUES = 2**24  # The most vector components that are decoded at once: 64 MB.


def save_index(folder: Path, vectors: np.ndarray) -> Result:
    """float16 vectors are stored in half precision, and all others as float32."""
    import faiss

    width, half = vectors.shape[1], vectors.dtype == np.float16
    index = (
        faiss.IndexScalarQuantizer(width, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)
        if half
        else faiss.IndexFlatIP(width)
    )
    for start in range(0, len(vectors), BLOCK_VALUES // width):
        index.add(checked(vectors[start : start + BLOCK_VALUES // width], "listing vector"))
    faiss.write_index(index, str(folder / FILE))
    return Result({"rows": len(vectors), "dimensions": width, "precision": "float16" if half else "float32"})


def open_index(folder: Path, listings: int) -> Any:
    """Memory-mapped, so that it opens at once and processes share its pages."""
    import faiss

    index = faiss.read_index(str(folder / FILE), faiss.IO_FLAG_MMAP_IFC)
    if index.ntotal != listings:
        raise AltcgError(f"The index in {folder} holds {index.ntotal} listings, but the catalog has {listings}.")
    return index


def checked(vectors: np.ndarray, kind: str) -> np.ndarray:
    """As contiguous float32."""
    if not np.isfinite(vectors).all():
        raise AltcgError(f"A {kind} holds NaN or infinity, so it cannot be searched. Check the model that made it.")
    return np.require(vectors, np.float32, ["C", "W"])
