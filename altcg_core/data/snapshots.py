"""Copies of undated catalogs, kept run after run, so that later backtests know what was true at the time."""

import shutil
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from altcg_core.data.as_of import Snapshot
from altcg_core.store.artifacts import BuildResult, Store
from altcg_core.store.atomic import warn_once

_SAMPLE = 2_000
_STABLE_COLUMNS = ["listing_id", "property_type", "city", "title"]


class SnapshotHistory:
    """A home's folder of kept catalogs, one for each day."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._store = folder, Store(folder)

    def keep(self, snapshot: Snapshot, version: str) -> None:
        """Stores a copy. A catalog has one snapshot a day, so a corrected file replaces the faulty one."""

        def write(folder: Path) -> BuildResult:
            shutil.copyfile(snapshot.file, folder / f"{snapshot.day}_{version}.parquet")
            return BuildResult()

        stored = self._store.build(str(snapshot.day), {"version": version}, {}, write)
        if not stored.reused:
            stored.make_durable()
            others = [folder for day, folder in self.folders() if day == snapshot.day and folder != stored.folder]
            for replaced in of_same_catalog(self._whole(others), snapshot):
                shutil.rmtree(replaced.file.parent, ignore_errors=True)

    def before(self, present: Snapshot) -> list[Snapshot]:
        """Earlier snapshots of this catalog, in order. Those of other data that shared the home are passed over."""
        return of_same_catalog(self._whole([folder for day, folder in self.folders() if day < present.day]), present)

    def folders(self) -> list[tuple[date, Path]]:
        """The day and the folder of every kept snapshot."""
        return [(date.fromisoformat(folder.name[:10]), folder) for folder in self._store.folders()]

    def _whole(self, folders: list[Path]) -> list[Snapshot]:
        snapshots = []
        for folder in folders:
            if stored := self._store.find(folder.name):
                snapshots.append(Snapshot(date.fromisoformat(stored.kind), stored.path / next(iter(stored.checksums))))
            else:
                warn_once(f"The kept catalog {folder} is damaged, so backtests go without it.")
        return snapshots


def of_same_catalog(snapshots: list[Snapshot], present: Snapshot) -> list[Snapshot]:
    """Those snapshots that share at least half of their listings with the present one, judging by a sample."""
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
