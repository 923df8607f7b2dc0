"""Writing and opening `index.faiss`: a flat FAISS index with one vector for each catalog row.

Such a file is a header, the length of its codes, and the vectors as they are. FAISS makes the header and checks the
file, but it can write only an index that is wholly in memory, so the vectors are appended here a chunk at a time.
"""

import struct
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np

from altcg_core.errors import AltcgError
from altcg_core.search.vectors import StoredVectors, chunks_of, validated
from altcg_core.store.artifacts import BuildResult

INDEX_FILE = "index.faiss"
_LENGTH = struct.Struct("<Q")


def save_index(folder: Path, vectors: np.ndarray | StoredVectors | Iterable[np.ndarray]) -> BuildResult:
    """Write the index, from all the vectors or from chunks of them in row order.

    float16 is kept, and all else becomes float32.
    """
    given = chunks_of(vectors) if isinstance(vectors, np.ndarray | StoredVectors) else vectors
    chunks, rows = (validated(chunk, "listing vector") for chunk in given), 0
    first = next(chunks)
    width, dtype = first.shape[1], first.dtype
    with (folder / INDEX_FILE).open("wb") as file:
        file.write(_header(0, width, dtype))
        for chunk in chain([first], chunks):
            if (chunk.shape[1], chunk.dtype) != (width, dtype):
                raise AltcgError(f"Expected vectors of {width} {dtype} values, not {chunk.shape[1]} {chunk.dtype}.")
            file.write(chunk.data)
            rows += len(chunk)
        file.seek(0)
        file.write(_header(rows, width, dtype))
    return BuildResult({"rows": rows, "dimensions": width, "precision": dtype.name})


def open_index(folder: Path, listings: int) -> StoredVectors:
    """Map the index's vectors into memory. An index of another number of listings is refused."""
    import faiss

    index = faiss.read_index(str(folder / INDEX_FILE), faiss.IO_FLAG_MMAP_IFC)
    if index.ntotal != listings:
        raise AltcgError(f"The index in {folder} holds {index.ntotal} listings, but the catalog has {listings}.")
    return StoredVectors(folder / INDEX_FILE, (listings, index.d), np.dtype(f"f{index.sa_code_size() // index.d}"))


def _header(rows: int, width: int, dtype: np.dtype) -> bytes:
    """FAISS's bytes for an empty index, changed to announce `rows` vectors."""
    import faiss

    index: faiss.Index
    if dtype == np.float16:
        index = faiss.IndexScalarQuantizer(width, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)
        length = rows * width * dtype.itemsize
    else:
        index, length = faiss.IndexFlatIP(width), rows * width
    index.ntotal = rows
    return faiss.serialize_index(index).tobytes()[: -_LENGTH.size] + _LENGTH.pack(length)
