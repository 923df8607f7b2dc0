"""Files of vectors that may be far larger than memory: written a chunk at a time, and read through a map."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from altcg_core.errors import AltcgError
from altcg_core.runtime.jit import kernel

BLOCK_VALUES = 2**24  # The most vector components that are decoded at once: 64 MB.
_MOST_MAPPED_BYTES = 2**29
_HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


class StoredVectors:
    """A read-only matrix that is memory-mapped from the end of a file, such as a `.npy` file or an index.

    Indexing copies rows out, and the pages behind them do not stay in the process.
    """

    def __init__(self, file: Path, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype, self.nbytes = shape, dtype, int(np.prod(shape)) * dtype.itemsize
        with file.open("rb") as opened:
            self._map = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
        # As bytes, because a header may leave the values unaligned.
        self._bytes = np.frombuffer(self._map, np.uint8)[len(self._map) - self.nbytes :]
        self._bytes, self._read = self._bytes.reshape(shape[0], shape[1] * dtype.itemsize), 0

    @classmethod
    def of_npy(cls, file: Path) -> "StoredVectors":
        mapped = np.load(file, mmap_mode="r")
        return cls(file, mapped.shape, mapped.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        taken = self._bytes[rows].copy() if isinstance(rows, slice) else self._bytes.take(rows, axis=0)
        self._read += taken.nbytes
        if self._read > _MOST_MAPPED_BYTES and hasattr(mmap, "MADV_DONTNEED"):
            self._read = 0
            self._map.madvise(mmap.MADV_DONTNEED)  # The system's cache keeps them while it has room.
        return taken.view(self.dtype)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def chunks_of(vectors: np.ndarray | StoredVectors) -> Iterator[np.ndarray]:
    """The rows in order, about 64 MB at a time. An empty matrix gives one empty chunk."""
    size = BLOCK_VALUES // vectors.shape[1]
    return (vectors[start : start + size] for start in range(0, max(len(vectors), 1), size))


@contextmanager
def npy_writer(file: Path) -> Iterator[Callable[[np.ndarray], None]]:
    """Open a `.npy` file of unknown length, and yield a function that appends rows to it.

    It maps nothing, because a full disk kills a process that writes to a map.
    """
    header: dict[str, Any] = {}
    with file.open("wb") as opened:

        def append(rows: np.ndarray) -> None:
            if not header:
                header.update(descr=rows.dtype.str, fortran_order=False, shape=(0, rows.shape[1]))
                np.lib.format.write_array_header_1_0(opened, header)  # NumPy leaves room for the row count to grow.
            opened.write(np.ascontiguousarray(rows).data)
            header["shape"] = (header["shape"][0] + len(rows), rows.shape[1])

        yield append
        opened.seek(0)
        np.lib.format.write_array_header_1_0(opened, header)


def validated(vectors: np.ndarray, kind: str) -> np.ndarray:
    """The vectors as a contiguous array of float16 or else float32. NaN and infinity are refused."""
    half = vectors.dtype == np.float16
    vectors = np.require(vectors, np.float16 if half else np.float32, ["C", "W"])
    # A half's exponent is all ones only in NaN and infinity. NumPy's own test of halves is many times slower.
    if not ((vectors.view(np.uint16) & 0x7FFF).max(initial=0) < 0x7C00 if half else np.isfinite(vectors).all()):
        raise AltcgError(f"A {kind} holds NaN or infinity, so it cannot be searched. Check the model that made it.")
    return vectors


def as_float32(vectors: np.ndarray) -> np.ndarray:
    """Widen float16 vectors by table look-up, which is faster than NumPy's cast. Others pass unchanged."""
    if vectors.dtype != np.float16:
        return vectors
    widened = np.empty(vectors.shape, np.float32)
    _look_up(_HALVES, vectors.view(np.uint16).ravel(), widened.ravel())
    return widened


@kernel
def _look_up(table: np.ndarray, codes: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(codes)):
        out[i] = table[codes[i]]


@kernel(fastmath={"reassoc"}, _nrt=False, forceinline=True)
def dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    """The inner product of two float32 vectors: the score of every search on the CPU.

    The order of a sum depends on the width of the CPU's registers, so it is taken in float64 and rounded once. For
    unit vectors that were stored in float16, that sum is exact.
    """
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return np.float32(total)


@kernel
def pair_products(vectors: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`dot` of rows `a[i]` and `b[i]`, without the copies of both that NumPy would make."""
    products = np.empty(len(a), np.float32)
    for i in range(len(a)):
        products[i] = dot(vectors[a[i]], vectors[b[i]])
    return products
