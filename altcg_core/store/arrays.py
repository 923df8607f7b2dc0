"""Named arrays of one length as a Parquet file, encoded to be small and quick to read."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def save_arrays(file: Path, arrays: Mapping[str, np.ndarray]) -> None:
    table = pa.table(dict(arrays))
    # Splitting values into byte planes lets a fast compressor find the bytes that rarely change.
    options = {"use_dictionary": False, "use_byte_stream_split": True, "write_statistics": False}
    pq.write_table(table, file, compression="zstd", **options)


def load_arrays(file: Path) -> dict[str, np.ndarray]:
    with pq.ParquetFile(file) as stored:
        return _joined(stored, _groups(stored))


def load_between(file: Path, start: int, stop: int) -> dict[str, np.ndarray]:
    """The rows whose `times` lie in `[start, stop)`."""
    with pq.ParquetFile(file) as stored:
        groups = _groups(stored) if start < stop else ()
        within = (t.filter(pc.and_(pc.greater_equal(t["times"], start), pc.less(t["times"], stop))) for t in groups)
        return _joined(stored, within)


def _groups(stored: pq.ParquetFile) -> Iterable[pa.Table]:
    return (stored.read_row_group(group, use_threads=False) for group in range(stored.num_row_groups))


def _joined(stored: pq.ParquetFile, parts: Iterable[pa.Table]) -> dict[str, np.ndarray]:
    # Into NumPy's own memory: Arrow's is read-only, and Numba would compile every kernel again for that.
    most, filled = stored.metadata.num_rows, 0
    arrays = {field.name: np.empty(most, field.type.to_pandas_dtype()) for field in stored.schema_arrow}
    for part in parts:
        for name, values in arrays.items():
            values[filled : filled + len(part)] = part[name].to_numpy()
        filled += len(part)
    return {name: values[:filled] for name, values in arrays.items()}
