"""The live filters: whether a listing is active, free on the dates, and large enough."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from altcg_core.data.as_of import Snapshot, snapshot_days, snapshots_in_force
from altcg_core.data.catalog import Catalog
from altcg_core.data.windows import midnight
from altcg_core.lists.sparse import group_by
from altcg_core.rules.hard import Rules
from altcg_core.runtime.jit import kernel


class Availability(NamedTuple):
    """When each catalog row is open. Its closed nights are the runs `closed[offsets[row]:offsets[row + 1]]`."""

    listed: np.ndarray
    """Whether the newest catalog still holds it."""
    active: np.ndarray
    offsets: np.ndarray
    closed: np.ndarray
    """The first and the last night of each run, in days since 1970."""

    @classmethod
    def unrestricted(cls, listings: int) -> "Availability":
        everyone = np.ones(listings, bool)
        return cls(everyone, everyone, np.zeros(listings + 1, np.int64), np.empty((0, 2), np.int32))

    def without(self, rows: np.ndarray) -> "Availability":
        """With these listings closed for good. A row of -1 is passed over."""
        active = self.active.copy()
        active[rows[rows >= 0]] = False
        return self._replace(active=active)


def read_availability(tables: Path, catalog: Catalog, rules: Rules) -> Availability:
    """The availability that the newest snapshot and the calendar state. What they do not state closes nothing."""
    file, dated = tables / "listings.parquet", pc.field("snapshot_date")
    tomorrow = midnight(datetime.now(UTC).date()) + timedelta(days=1)
    newest = snapshots_in_force([Snapshot(day, file) for day in snapshot_days(file)], tomorrow)
    in_force = dated.is_null() | dated.isin(pa.array([snapshot.day for snapshot in newest], pa.date32()))
    listings = pq.read_table(file, columns=["listing_id", "active", "snapshot_date"], filters=in_force)
    listings = listings.sort_by([("snapshot_date", "descending")])
    found = pc.index_in(catalog.ids, listings["listing_id"].combine_chunks())
    listed = found.is_valid().to_numpy(zero_copy_only=False)
    active = listings["active"].take(found).fill_null(True).to_numpy() | (not rules.require_active)

    closed = ds.dataset(tables / "calendar.parquet").to_batches(["listing_id", "date"], ~pc.field("available"))
    runs = [_runs(batch) for batch in closed if len(batch)]
    by_row = group_by(catalog.rows_of(pa.chunked_array([ids for ids, _ in runs], pa.string())).copy(), len(catalog))
    nights = np.concatenate([np.empty((0, 2), np.int32), *(nights for _, nights in runs)])
    return Availability(listed, listed & active, by_row.offsets, nights[by_row.targets])


def _runs(closed: pa.RecordBatch) -> tuple[pa.Array, np.ndarray]:
    """The calendar is stored by listing and date."""
    ids, days = closed["listing_id"], closed["date"].cast(pa.int32()).to_numpy()
    breaks = np.flatnonzero(pc.not_equal(ids[1:], ids[:-1]).to_numpy(zero_copy_only=False) | (np.diff(days) != 1))
    firsts, lasts = np.append(0, breaks + 1), np.append(breaks, len(days) - 1)
    return ids.take(firsts), np.column_stack([days[firsts], days[lasts]])


@kernel
def passing(
    rows: np.ndarray,
    active: np.ndarray,
    offsets: np.ndarray,
    closed: np.ndarray,
    sleeps: np.ndarray,
    excluded: np.ndarray,
    guests: int,
    check_in: int,
    check_out: int,
    most: int,
) -> np.ndarray:
    """The places of the first `most` rows that pass. The night of check-out need not be free."""
    places, count = np.empty(min(len(rows), most), np.int64), 0
    for place, row in enumerate(rows):
        if count == len(places):
            break
        fits = active[row] and not (guests and sleeps[row] < guests) and row not in excluded
        if fits and check_in < check_out:
            for run in range(offsets[row], offsets[row + 1]):
                fits &= closed[run, 0] >= check_out or closed[run, 1] < check_in
        places[count] = place
        count += fits
    return places[:count]
