"""The Parquet files of the input and the catalog, written and read at the speed that millions of rows need."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from altcg_core.lists.sparse import group_by, offsets_of

_AMENITY = "amenities.list.element"
# Trying a dictionary on these doubles the time to write, and saves nothing.
_MOSTLY_DISTINCT = {
    *("listing_id", "user_id", "host_id", "list_id", "session_id", "reference_id", "session", "timestamp"),
    *("latitude", "longitude", "title", "description", "listed_at", "age_days"),
}
_FILTERED_BY = ("snapshot_date", "timestamp")


def with_coded_amenities(schema: pa.Schema) -> pa.Schema:
    """The schema with amenities as dictionary codes, which are far quicker to move than names."""
    coded = pa.list_(pa.dictionary(pa.int32(), pa.string()))
    return pa.schema([field.with_type(coded) if field.name == "amenities" else field for field in schema])


def table_writer(file: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """A Parquet writer tuned for these tables. Coded amenities are read back as names, except by `read_coded`."""
    return pq.ParquetWriter(
        file,
        schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=[*(name for name in schema.names if name not in _MOSTLY_DISTINCT), _AMENITY],
        write_statistics=[name for name in _FILTERED_BY if name in schema.names],
        store_schema=False,
    )


def read_coded(file: Path, columns: list[str] | None = None, where: pc.Expression | None = None) -> pa.Table:
    """Reads a table with its amenities as dictionary codes."""
    return pq.read_table(file, columns=columns, filters=where, read_dictionary=[_AMENITY], pre_buffer=False)


def row_taker(table: pa.Table) -> Callable[[np.ndarray], pa.Table]:
    """A function that gives these rows of the table. Arrow's own `take` fails past 2 GB of text."""
    batches = table.unify_dictionaries().to_batches()
    starts = offsets_of(np.array([len(batch) for batch in batches]))

    def take(rows: np.ndarray) -> pa.Table:
        by_batch = group_by(np.searchsorted(starts, rows, side="right") - 1, len(batches))
        parts = np.split(rows[by_batch.targets], by_batch.offsets[1:-1])
        taken = [batches[number].take(part - starts[number]) for number, part in enumerate(parts) if len(part)]
        return pa.Table.from_batches(taken, table.schema).take(np.argsort(by_batch.targets))

    return take
