"""Sorted rows compared with their neighbours, which is far cheaper than grouping them."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def changes(batch: pa.RecordBatch, last_row: pa.RecordBatch | None) -> dict[str, np.ndarray]:
    """For each column, where it differs from the row above. `last_row` ends the batch before, if there was one."""
    above, changed = pa.concat_batches([last_row or batch[:1], batch[:-1]]), {}
    for name, values, others in zip(batch.schema.names, batch.columns, above.columns, strict=True):
        differs = pc.coalesce(pc.not_equal(values, others), pc.xor(values.is_null(), others.is_null()))
        changed[name] = np.array(differs)
        changed[name][0] |= last_row is None
    return changed


def without_repeats(batches: Iterable[pa.RecordBatch], key: Sequence[str] = ()) -> Iterator[pa.RecordBatch]:
    """The first of each run of rows that agree in the `key` columns, which by default are all."""
    last_row = None
    for batch in filter(len, batches):
        keys = batch.select(key) if key else batch
        is_new, last_row = np.logical_or.reduce([*changes(keys, last_row).values()]), keys[-1:]
        yield batch if is_new.all() else batch.filter(is_new)
