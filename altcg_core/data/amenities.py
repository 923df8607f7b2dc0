"""Amenity sets, laid out for fast and exact intersections."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from numba import uint32, uint64
from numba.extending import intrinsic

from altcg_core.lists.sparse import offsets_of
from altcg_core.runtime.jit import inner_kernel, kernel

_MOST_BITS = 256


class AmenitySets(NamedTuple):
    """Each listing's amenities: the commonest as bits, and the thousands that free text makes as sorted lists."""

    sizes: np.ndarray
    bits: np.ndarray
    rare_offsets: np.ndarray
    rare: np.ndarray


def amenity_matrix(amenities: pa.ChunkedArray) -> tuple[sp.csr_array, list[str]]:
    """Listings by amenities, with the commonest amenity first, and their names. Letter case is ignored."""
    offsets, encoded = coded_amenities(amenities)
    names, folded = np.unique(np.array(pc.utf8_lower(encoded.dictionary).to_pylist(), object), return_inverse=True)
    codes = encoded.indices.to_numpy()
    counts = np.bincount(folded, np.bincount(codes, minlength=len(folded)), len(names))
    by_frequency = np.argsort(-counts, kind="stable")
    columns = np.argsort(by_frequency).astype(np.int32)[folded][codes]
    shape = len(amenities), np.count_nonzero(counts)
    # A list holds a name once, so only another letter case can repeat one.
    matrix = sp.csr_array((np.ones(len(columns), bool), columns, offsets.astype(np.int32)), shape=shape)
    if len(names) < len(folded):
        matrix.sum_duplicates()
    return matrix, names[by_frequency[: shape[1]]].tolist()


def coded_amenities(amenities: pa.ChunkedArray) -> tuple[np.ndarray, pa.DictionaryArray]:
    """Where each listing's names start, and all the names."""
    offsets = offsets_of(pc.list_value_length(amenities).fill_null(0).to_numpy())
    return offsets, pc.dictionary_encode(pc.list_flatten(amenities)).combine_chunks()


def amenity_sets(matrix: sp.csr_array) -> AmenitySets:
    """Packs the matrix of `amenity_matrix` for the kernels that count shared amenities."""
    words = max(1, -(-min(matrix.shape[1], _MOST_BITS) // 64))
    bits = _pack(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), words)
    rare = matrix[:, _MOST_BITS:]
    rare.sort_indices()
    sizes = np.diff(matrix.indptr).astype(np.int32)
    return AmenitySets(sizes, bits, rare.indptr.astype(np.int64), rare.indices.astype(np.int32))


def _count_bits(_context: Any, word: Any) -> Any:
    return word(word), lambda _target, builder, _signature, arguments: builder.ctpop(arguments[0])


_popcount: Any = intrinsic(_count_bits)


@kernel
def _pack(offsets: np.ndarray, columns: np.ndarray, words: int) -> np.ndarray:
    bits = np.zeros((len(offsets) - 1, words), np.uint64)
    for row in range(len(bits)):
        for column in columns[offsets[row] : offsets[row + 1]]:
            if column < _MOST_BITS:
                bits[row, column >> 6] |= uint64(1) << uint64(column & 63)
    return bits


@inner_kernel
def amenity_jaccard(sets: AmenitySets, reference: int, rows: np.ndarray, out: np.ndarray) -> None:
    """The Jaccard similarity of the reference's amenities to each row's, and 0 where either has none."""
    sizes, bits, offsets, rare = sets
    own_size, first_word = np.float32(max(sizes[reference], 1)), bits[reference, 0]
    in_first_word = _popcount(first_word) == sizes[reference]
    for i in range(len(rows)):
        shared = np.float32(np.int32(_popcount(first_word & bits[uint32(rows[i]), 0])))
        out[i] = shared / (own_size + np.float32(sizes[uint32(rows[i])]) - shared) if in_first_word else shared
    if in_first_word:  # As in any catalog of up to 64 amenities.
        return
    for word in range(1, bits.shape[1]):
        own = bits[reference, word]
        for i in range(len(rows)):
            out[i] += np.float32(np.int32(_popcount(own & bits[uint32(rows[i]), word])))
    for i in range(len(rows)):
        mine, theirs = offsets[reference], offsets[rows[i]]
        while mine < offsets[reference + 1] and theirs < offsets[rows[i] + 1]:
            a, b = rare[mine], rare[theirs]
            out[i] += a == b
            mine += a <= b
            theirs += b <= a
        out[i] /= own_size + np.float32(sizes[uint32(rows[i])]) - out[i]


@kernel
def pair_jaccard(sets: AmenitySets, references: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    out = np.empty(len(rows), np.float32)
    for index, reference in enumerate(references):
        start, stop = offsets[index], offsets[index + 1]
        amenity_jaccard(sets, reference, rows[start:stop], out[start:stop])
    return out
