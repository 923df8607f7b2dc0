"""The live filters: whether a listing is on offer, large enough, and bookable for the dates and the budget."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from altcg_core.data.as_of import Snapshot, snapshots_in_force, stored_snapshots
from altcg_core.data.catalog import Catalog
from altcg_core.data.windows import midnight
from altcg_core.lists.sparse import group_by
from altcg_core.rules.hard import Rules
from altcg_core.runtime.jit import kernel

TERMS = ["minimum_nights", "maximum_nights", "price"]
"""The terms of a stay. The calendar's override the catalog's, and NaN stands for one that is not stated."""


class Availability(NamedTuple):
    """When, and on what terms, each catalog row can be booked.

    The calendar is held as runs of nights, each a first and a last night in days since 1970. A row's closed nights
    are `closed[offsets[row]:offsets[row + 1]]`, and its runs of equal terms are found likewise.
    """

    listed: np.ndarray
    """Whether the newest catalog still holds it."""
    calendar_span: np.ndarray
    """The first and the last night of the calendar. Empty if there is none."""
    active: np.ndarray
    offsets: np.ndarray
    closed: np.ndarray
    usual_terms: np.ndarray
    term_offsets: np.ndarray
    term_nights: np.ndarray
    terms: np.ndarray

    @classmethod
    def unrestricted(cls, listings: int) -> "Availability":
        everyone, offsets, runs = np.ones(listings, bool), np.zeros(listings + 1, np.int64), np.empty((0, 2), np.int32)
        unstated = np.full((listings, len(TERMS)), np.nan, np.float32)
        return cls(everyone, np.empty(0, np.int32), everyone, offsets, runs, unstated, offsets, runs, unstated[:0])

    def without(self, rows: np.ndarray) -> "Availability":
        """With these listings closed for good. A row of -1 is passed over."""
        active = self.active.copy()
        active[rows[rows >= 0]] = False
        return self._replace(active=active)


def newest_listings(tables: Path, catalog: Catalog, columns: list[str]) -> pa.Table:
    """These columns of the newest snapshot, for each catalog row. All are null for a listing that has left it."""
    stored, dated = stored_snapshots(tables), pc.field("snapshot_date")
    tomorrow = midnight(datetime.now(UTC).date()) + timedelta(days=1)
    newest = snapshots_in_force([Snapshot(day, file) for day, file in stored if day], tomorrow)
    in_force = dated.is_null() | dated.isin(pa.array([snapshot.day for snapshot in newest], pa.date32()))
    files = list({snapshot.file for snapshot in newest}) or [tables / "listings.parquet"]
    listings = pq.read_table(files, columns=["listing_id", *columns, "snapshot_date"], filters=in_force)
    listings = listings.sort_by([("snapshot_date", "descending")])
    return listings.take(pc.index_in(catalog.ids, listings["listing_id"].combine_chunks()))


def read_availability(tables: Path, catalog: Catalog, rules: Rules) -> Availability:
    """The availability that the newest snapshot and the calendar state. What they do not state closes nothing."""
    listings = newest_listings(tables, catalog, ["active", *TERMS])
    listed = listings["listing_id"].is_valid().to_numpy()
    active = listed & (listings["active"].fill_null(True).to_numpy() | (not rules.require_active))
    calendar, is_open = ds.dataset(tables / "calendar.parquet"), pc.field("available")
    states_terms = pc.field(TERMS[0]).is_valid() | pc.field(TERMS[1]).is_valid() | pc.field(TERMS[2]).is_valid()
    offsets, closed, _ = _runs(calendar, ~is_open, [], catalog)
    terms = _runs(calendar, is_open & states_terms, TERMS, catalog)
    return Availability(listed, _span(calendar), active, offsets, closed, _matrix(listings, TERMS), *terms)


def _span(calendar: ds.Dataset) -> np.ndarray:
    days = (batch["date"].cast(pa.int32()).to_numpy() for batch in filter(len, calendar.to_batches(["date"])))
    ends = [end for own in days for end in (own.min(), own.max())]
    return np.array([min(ends), max(ends)] if ends else [], np.int32)


def _runs(
    calendar: ds.Dataset, chosen: pc.Expression, columns: list[str], catalog: Catalog
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Runs of the chosen nights in which these columns stay the same: offsets by catalog row, nights and values."""
    ids, nights, values = [], [np.empty((0, 2), np.int32)], [np.empty((0, len(columns)), np.float32)]
    for batch in filter(len, calendar.to_batches(["listing_id", "date", *columns], chosen)):  # By listing and date.
        own, days, stated = batch["listing_id"], batch["date"].cast(pa.int32()).to_numpy(), _matrix(batch, columns)
        differs = np.diff(np.nan_to_num(stated, nan=-1), axis=0).any(axis=1) | (np.diff(days) != 1)
        breaks = np.flatnonzero(pc.not_equal(own[1:], own[:-1]).to_numpy(zero_copy_only=False) | differs)
        firsts, lasts = np.append(0, breaks + 1), np.append(breaks, len(days) - 1)
        ids.append(own.take(firsts))
        nights.append(np.column_stack([days[firsts], days[lasts]]))
        values.append(stated[firsts])
    by_row = group_by(catalog.rows_of(pa.chunked_array(ids, pa.string())).copy(), len(catalog))
    return by_row.offsets, np.concatenate(nights)[by_row.targets], np.concatenate(values)[by_row.targets]


def _matrix(table: pa.Table | pa.RecordBatch, columns: list[str]) -> np.ndarray:
    values = np.empty((len(table), len(columns)), np.float32)
    for place, name in enumerate(columns):
        values[:, place] = table[name].to_numpy(zero_copy_only=False)
    return values


@kernel
def passing(
    rows: np.ndarray,
    active: np.ndarray,
    offsets: np.ndarray,
    closed: np.ndarray,
    usual_terms: np.ndarray,
    term_offsets: np.ndarray,
    term_nights: np.ndarray,
    terms: np.ndarray,
    sleeps: np.ndarray,
    excluded: np.ndarray,
    guests: int,
    check_in: int,
    check_out: int,
    budget: float,
    most: int,
) -> np.ndarray:
    """The places of the first `most` rows that pass. Comparisons with NaN are false, so a missing value fails nothing.

    The night of check-out need not be free. The limits on a stay's length are those of its first night.
    """
    places, count, nights = np.empty(min(len(rows), most), np.int64), 0, check_out - check_in
    for place, row in enumerate(rows):
        if count == len(places):
            break
        fits = active[row] and not (guests and sleeps[row] < guests) and row not in excluded
        if fits and nights:
            for run in range(offsets[row], offsets[row + 1]):
                fits &= closed[run, 0] >= check_out or closed[run, 1] < check_in
            fewest, longest, usual_price = usual_terms[row]
            total, unpriced = 0.0, nights
            for run in range(term_offsets[row], term_offsets[row + 1]):
                shared = min(term_nights[run, 1] + 1, check_out) - max(term_nights[run, 0], check_in)
                if shared > 0 and term_nights[run, 0] <= check_in:
                    fewest = fewest if np.isnan(terms[run, 0]) else terms[run, 0]
                    longest = longest if np.isnan(terms[run, 1]) else terms[run, 1]
                if shared > 0 and not np.isnan(terms[run, 2]):
                    total, unpriced = total + shared * terms[run, 2], unpriced - shared
            total += 0 if np.isnan(usual_price) else unpriced * usual_price
            # Exports write 0 for "no longest stay", and prices are rounded to float32.
            fits &= not (nights < fewest or 0 < longest < nights or total > budget * (1 + 1e-6))
        places[count] = place
        count += fits
    return places[:count]
