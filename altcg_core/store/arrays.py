"""Named arrays of one length as a Parquet file, encoded for speed."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def save_arrays(file: Path, arrays: Mapping[str, np.ndarray]) -> None:
    table = pa.table(dict(arrays))
    # Splitting values into byte planes lets a fast compressor find the bytes that rarely change.
    pq.write_table(table, file, compression="lz4", use_dictionary=False, use_byte_stream_split=True)


def load_arrays(file: Path, where: pc.Expression | None = None) -> dict[str, np.ndarray]:
    table = pq.ParquetFile(file).read(use_threads=False) if where is None else pq.read_table(file, filters=where)
    # Arrow's own buffers are read-only, and Numba would compile every kernel again for those.
    return {name: np.require(table[name].to_numpy(), requirements="W") for name in table.column_names}
