"""A local Parquet copy of rows that arrive as a stream of Arrow batches."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from altcg_core.data.reading.locations.base import Request

_ROW_GROUP_ROWS, _ROW_GROUP_BYTES = 250_000, 2**27


def wanted_columns(schema: pa.Schema, request: Request) -> list[str]:
    """The columns to fetch. There is at least one, so that a table with none of use is still explained."""
    return [name for name in schema.names if request.is_wanted(name)] or schema.names[:1]


def write_copy(batches: Iterable[pa.RecordBatch], schema: pa.Schema, names: Sequence[str], request: Request) -> Path:
    """Copies the wanted columns, a few batches at a time. The others of `names` are left empty, to be reported."""
    request.scratch.mkdir(parents=True, exist_ok=True)
    file = request.scratch / "rows.parquet"
    types = {field.name: field.type for field in schema if request.is_wanted(field.name)}
    stored = pa.schema([(name, types.get(name, pa.null())) for name in names])

    def plain(batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch([batch[name] if name in types else pa.nulls(len(batch)) for name in names], stored)

    # DuckDB checks a dictionary's values once each. A small limit soon gives up on columns of distinct values.
    options = {"dictionary_pagesize_limit": 2**16, "write_statistics": False}
    with pq.ParquetWriter(file, stored, compression="lz4", **options) as writer:
        waiting, rows, size = list[pa.RecordBatch](), 0, 0
        for batch in map(plain, batches):
            waiting, rows, size = [*waiting, batch], rows + len(batch), size + batch.nbytes
            if rows >= _ROW_GROUP_ROWS or size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(waiting), _ROW_GROUP_ROWS)
                waiting, rows, size = [], 0, 0
        writer.write_table(pa.Table.from_batches(waiting, stored))
    return file
