"""Reads the catalog: one row per listing and snapshot."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from altcg_core.data.reading import airbnb, amenities, markup, numbers
from altcg_core.data.reading.conventions import convention
from altcg_core.data.reading.database import Connection, first_row, identifier, literal
from altcg_core.data.reading.raw import RawTable
from altcg_core.data.reading.report import counted
from altcg_core.data.reading.settings import InputSettings, Layout
from altcg_core.data.reading.values import never_empty, room_type
from altcg_core.data.reading.writing import absent_columns, batches_of, select_list, write_table
from altcg_core.data.schema import LISTINGS, own_fields
from altcg_core.errors import AltcgError

RATING_SCALES = (5, 10, 100)
# A snapshot with fewer ratings may happen to have only low ones, so it keeps the scale of those before it.
RATINGS_THAT_SHOW_A_SCALE = 20
_SMALLEST_ROW_GROUP = 5_000
_CHECKED = "listing_id, snapshot_date, latitude, longitude, rating, currency, coalesce(market, country) AS place"


class CatalogFacts(BaseModel):
    """What was found in some of the catalog's snapshots."""

    days: set[str | None]
    duplicates: int
    placeless: int
    odd_room_types: int
    odd_room_type: str | None
    rating_scales: set[float]


def catalog_notices(table_name: str, pieces: Sequence[CatalogFacts]) -> list[str]:
    """What was found in all of them, in words."""
    notices = []
    if rows := sum(piece.duplicates for piece in pieces):
        notices.append(f"Skipped {counted(rows, 'exact duplicate')} in {table_name}.")
    if rows := sum(piece.placeless for piece in pieces):
        notices.append(f"Coordinates of (0, 0), or only one of the two, count as missing: {counted(rows, 'row')}.")
    if rows := sum(piece.odd_room_types for piece in pieces):
        example = min(piece.odd_room_type for piece in pieces if piece.odd_room_type)
        notices.append(
            f"A room_type that is not entire, private or shared, such as {example[:40]!r}, counts as missing: "
            f"{counted(rows, 'row')}."
        )
    if rescaled := sorted({top for piece in pieces for top in piece.rating_scales} - {5}):
        notices.append(f"Ratings out of {' and '.join(f'{top:g}' for top in rescaled)} were converted to out of 5.")
    return notices


def read_listings(
    db: Connection, raw: RawTable, typed: dict[str, str], layout: Layout, settings: InputSettings, target: Path
) -> CatalogFacts:
    """Writes `target`. `typed` holds the SQL for each of the table's columns."""
    if not raw.rows:
        raise AltcgError(f"{raw.location.label} has no listings. Export it again, with one row for each listing.")
    _create_typed(db, raw, dict(typed), settings)
    duplicates = _drop_duplicates(db, raw)
    _check_snapshots(db, raw)
    _check_currencies(db, raw)

    has_place = "(latitude <> 0 OR longitude <> 0) AND latitude + longitude IS NOT NULL"
    (placeless,) = first_row(
        db, f"SELECT count(*) FROM checked WHERE coalesce(latitude, longitude) IS NOT NULL AND NOT ({has_place})"
    )
    odd_room_types, odd_room_type = _unknown_room_types(db, raw) if "room_type" in raw.columns else (0, None)
    scale, scales = _rating_scale(db, raw, settings.rating_scale)
    days = {day for (day,) in db.execute("SELECT DISTINCT snapshot_date::VARCHAR FROM checked").fetchall()}

    own = own_fields(settings.listings.extra)
    columns = {field.name: identifier(field.name) for field in (*LISTINGS, *own)}
    if layout == "inside_airbnb":
        town_is_finer, states_pets = first_row(
            db, f"SELECT entropy(city) > entropy(neighborhood) + 1, bool_or({airbnb.ALLOWS_PETS}) FROM typed"
        )
        columns |= airbnb.derived_listing_columns(raw.columns, bool(town_is_finer), bool(states_pets))
    columns |= {name: f"CASE WHEN {has_place} THEN {name} END" for name in ("latitude", "longitude")}
    # Exports often write 0 for a listing that nobody has rated.
    columns["rating"] = (
        f"CASE WHEN rating = 0 AND review_count = 0 THEN NULL ELSE {columns['rating']} * 5 / {scale} END"
    )
    if column := raw.columns.get("description"):
        as_saved = f"(SELECT {column.sql}::VARCHAR AS description FROM raw)"
        columns["description"] = markup.plain_text(db, "description", as_saved)
    batches = batches_of(db, f"SELECT {select_list(columns)} FROM typed")
    write_table("listings", _by_snapshot(map(amenities.tidied, batches)), target, own)
    return CatalogFacts(
        days=days,
        duplicates=duplicates,
        placeless=placeless,
        odd_room_types=odd_room_types,
        odd_room_type=odd_room_type,
        rating_scales=scales,
    )


def _unknown_room_types(db: Connection, raw: RawTable) -> tuple[int, str | None]:
    unknown = f"room_type IS NOT NULL AND ({room_type(raw.columns['room_type'])}) IS NULL"
    rows, example = first_row(db, f"SELECT count(*), min(room_type::VARCHAR) FROM cells WHERE {unknown}")
    return rows, example


def _by_snapshot(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A batch becomes a row group, so that reading one snapshot can pass over the others."""
    for batch in batches:
        days = pc.unique(batch["snapshot_date"])
        if 1 < len(days) <= len(batch) // _SMALLEST_ROW_GROUP:
            yield from (batch.filter(pc.equal(batch["snapshot_date"], day)) for day in days)
        else:
            yield batch


def _create_typed(db: Connection, raw: RawTable, typed: dict[str, str], settings: InputSettings) -> None:
    ids = raw.columns["listing_id"]
    totals = ids.reject("marks a spreadsheet's row of totals. Remove that row.")
    is_total = f"lower({ids.sql}::VARCHAR) IN ('total', 'totals', 'grand total')"
    typed["listing_id"] = f"CASE WHEN {is_total} THEN {totals} ELSE {never_empty(ids, typed['listing_id'])} END"
    if column := raw.columns.get("amenities"):
        snapshot = typed.get("snapshot_date", "NULL::DATE")
        typed["amenities"] = amenities.amenity_list(db, column, snapshot, settings.amenity_separator, raw.conventions)
    typed["currency"] = numbers.currency(raw.columns["price"]) if "price" in raw.columns else "NULL"
    db.execute(f"CREATE VIEW typed AS SELECT {select_list(absent_columns(db, 'listings') | typed)} FROM cells")
    db.execute(f"CREATE TABLE checked AS SELECT {_CHECKED} FROM typed")


def _drop_duplicates(db: Connection, raw: RawTable) -> int:
    """Returns their number. Only a catalog that has some is held whole. Any other streams through."""
    repeats = "FROM {} GROUP BY listing_id, snapshot_date HAVING count(*) > 1"
    if not first_row(db, f"SELECT 1 {repeats.format('checked')} LIMIT 1"):
        return 0
    db.execute("CREATE TABLE whole AS FROM typed; DROP VIEW typed; ALTER TABLE whole RENAME TO typed")
    db.execute(f"DROP TABLE checked; CREATE VIEW checked AS SELECT {_CHECKED} FROM typed")
    firsts = "SELECT listing_id, snapshot_date, min(rowid) AS first_row"
    db.execute(f"CREATE TABLE repeats AS {firsts} {repeats.format('typed')}")
    pairs = "repeats.listing_id = typed.listing_id AND repeats.snapshot_date IS NOT DISTINCT FROM typed.snapshot_date"
    differing = " ".join(
        f"WHEN typed.{column.sql} IS DISTINCT FROM original.{column.sql} THEN {literal(column.header)}"
        for column in raw.columns.values()
    )
    conflict = first_row(
        db,
        f"""SELECT typed.listing_id, typed.snapshot_date::VARCHAR, CASE {differing} END AS header
        FROM typed JOIN repeats ON {pairs} JOIN typed AS original ON original.rowid = repeats.first_row
        WHERE header IS NOT NULL ORDER BY ALL LIMIT 1""",
    )
    if conflict:
        listing, day, header = conflict
        raise AltcgError(
            f"{raw.location.label} has conflicting duplicate rows for listing_id {listing!r}"
            f"{f' on {day}' if day else ''}: they differ in column {header!r}. Keep one row, or give each its own "
            "snapshot_date."
        )
    (dropped,) = first_row(db, f"DELETE FROM typed USING repeats WHERE {pairs} AND typed.rowid <> repeats.first_row")
    return dropped


def _check_snapshots(db: Connection, raw: RawTable) -> None:
    dated, undated = first_row(
        db, "SELECT count(snapshot_date), min(listing_id) FILTER (snapshot_date IS NULL) FROM checked"
    )
    if dated and undated:
        raise AltcgError(
            f"{raw.columns['snapshot_date'].label} is empty for listing {undated!r}, but filled for others. "
            "Date every row, or none."
        )


def _check_currencies(db: Connection, raw: RawTable) -> None:
    mixed = first_row(
        db,
        """SELECT place, min(currency), arg_min(listing_id, currency), max(currency),
            arg_max(listing_id, currency)
        FROM checked WHERE currency IS NOT NULL GROUP BY place, snapshot_date
        HAVING min(currency) <> max(currency) ORDER BY ALL LIMIT 1""",
    )
    if mixed:
        place, one, one_listing, other, other_listing = mixed
        raise AltcgError(
            f"{raw.columns['price'].label} mixes currencies{f' in {place!r}' if place else ''}: {one} for listing "
            f"{one_listing!r}, and {other} for listing {other_listing!r}. Convert each market's prices to one "
            "currency, or add a market column that separates them."
        )


def _rating_scale(db: Connection, raw: RawTable, configured: float | None) -> tuple[str, set[float]]:
    """SQL for each row's best possible rating, and the values that it takes. No snapshot depends on a later one."""
    snapshots = db.execute(
        """SELECT snapshot_date::VARCHAR, max(rating), median(rating), count(*) FROM checked WHERE rating > 0
        GROUP BY snapshot_date ORDER BY snapshot_date"""
    ).fetchall()
    scales = raw.conventions.settle(_rating_scales, "listings", [configured, snapshots]) or []
    sql, previous = "5", None
    for (day, highest, median, _), scale in zip(snapshots, scales, strict=True):
        if not scale:
            raise AltcgError(
                f"{raw.columns['rating'].label} has the value {highest:g}, while a typical one is {median:g}. "
                "Correct it, or set input.rating_scale to the best possible rating."
            )
        if scale != previous:
            later = f"CASE WHEN snapshot_date >= DATE {literal(day)} THEN {scale} ELSE {sql} END"
            sql, previous = later if previous else str(scale), scale
    return sql, set(scales)


@convention
def _rating_scales(own: list, everyone: list[list]) -> list[float] | None:
    """The scale of each of the piece's snapshots, or 0 where none fits."""
    configured, scales, scale = own[0], {}, 0.0
    for snapshot in sorted((row for _, rows in everyone for row in rows), key=lambda row: row[0] or ""):
        _, highest, median, count = snapshot
        fitting = [top for top in ([configured] if configured else RATING_SCALES) if highest <= top]
        # A stray 45 among ratings out of 5 must not shrink all the others.
        if fitting and (configured or not any(median <= top < highest for top in RATING_SCALES if top >= scale)):
            scale = fitting[0] if count >= RATINGS_THAT_SHOW_A_SCALE else max(scale, fitting[0])
            scales[tuple(snapshot)] = scale
    return [scales.get(tuple(snapshot), 0) for snapshot in own[1]] or None
