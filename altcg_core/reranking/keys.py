"""64-bit keys for ids, so that no user id has to be stored, and an id is found without a table in memory."""

import numpy as np
import pyarrow as pa
from numba import int64, uint64

from altcg_core.runtime.jit import kernel


def text_buffers(ids: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The ids as `(offsets, characters)`: id `i` is the UTF-8 text `characters[offsets[i]:offsets[i + 1]]`."""
    if not len(ids):
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    wide = ids.cast(pa.large_string())
    wide = wide.combine_chunks() if isinstance(wide, pa.ChunkedArray) else wide
    _, offsets, characters = wide.buffers()
    return np.frombuffer(offsets, np.int64, len(wide) + 1, 8 * wide.offset), np.frombuffer(characters, np.uint8)


def keys_of(ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """The 64-bit key of each id."""
    return _keys(*text_buffers(ids))


@kernel
def key_of(text: bytes) -> int:
    """The 64-bit key of one id: FNV-1a, then SplitMix64's finalizer, so that its low bits can choose a sample."""
    key = uint64(0xCBF29CE484222325)
    for character in text:
        key = (key ^ uint64(character)) * uint64(0x100000001B3)
    key = (key ^ key >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    key = (key ^ key >> uint64(27)) * uint64(0x94D049BB133111EB)
    return int(int64(key ^ key >> uint64(31)))


@kernel
def _keys(offsets: np.ndarray, characters: np.ndarray) -> np.ndarray:
    keys = np.empty(len(offsets) - 1, np.int64)
    for i in range(len(keys)):
        keys[i] = key_of(characters[offsets[i] : offsets[i + 1]])
    return keys
