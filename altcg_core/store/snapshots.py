"""Copies of undated catalogs, kept run after run, so that later backtests know what was true at the time."""

import shutil
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from altcg_core.data.as_of import Snapshot
from altcg_core.store.atomic import replacing

_SAMPLE = 2_000
_STABLE_COLUMNS = ["listing_id", "property_type", "city", "title"]


class SnapshotHistory:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keep(self, snapshot: Snapshot, version: str) -> None:
        """A day has one snapshot of a catalog, so a corrected file replaces the faulty one."""
        target = self._folder / f"{snapshot.day}_{version}.parquet"
        if target.exists():
            return
        replaced = [kept for kept in self._kept() if kept.day == snapshot.day]
        with replacing(target) as file:
            shutil.copyfile(snapshot.file, file)
        for kept in _of_same_catalog(replaced, snapshot):
            kept.file.unlink(missing_ok=True)

    def before(self, present: Snapshot) -> list[Snapshot]:
        """Earlier snapshots of this catalog, in order. Those of other data that shared the home are passed over."""
        return _of_same_catalog([kept for kept in self._kept() if kept.day < present.day], present)

    def _kept(self) -> list[Snapshot]:
        return [Snapshot(date.fromisoformat(file.name[:10]), file) for file in sorted(self._folder.glob("*.parquet"))]


def _of_same_catalog(snapshots: list[Snapshot], present: Snapshot) -> list[Snapshot]:
    if not snapshots:
        return []
    samples = [next(pq.ParquetFile(s.file).iter_batches(_SAMPLE, columns=_STABLE_COLUMNS)) for s in snapshots]
    sampled = pc.field("listing_id").isin(pa.concat_arrays([sample["listing_id"] for sample in samples]))
    known = _signatures(pq.read_table(present.file, columns=_STABLE_COLUMNS, filters=sampled))
    return [s for s, sample in zip(snapshots, samples, strict=True) if _share_in(_signatures(sample), known) >= 0.5]


def _signatures(listings: pa.Table | pa.RecordBatch) -> pa.Array:
    return pc.binary_join_element_wise(*(listings[name] for name in _STABLE_COLUMNS), "\n", null_handling="replace")


def _share_in(values: pa.Array, known: pa.ChunkedArray) -> float:
    return float(pc.mean(pc.is_in(values, known.combine_chunks())).as_py())
