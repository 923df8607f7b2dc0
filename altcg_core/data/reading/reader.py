"""Reads each table in turn, checks them against each other, and fills in the report."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow.parquet as pq

from altcg_core.data.reading.columns import LOGS, REQUIRED, name_key
from altcg_core.data.reading.database import Connection, connect, explained_errors, first_row, identifier, path_literal
from altcg_core.data.reading.events import read_events
from altcg_core.data.reading.headers import HeaderMatcher
from altcg_core.data.reading.ids import IdSpelling, catalog_spelling
from altcg_core.data.reading.listings import read_listings
from altcg_core.data.reading.optional_tables import READERS
from altcg_core.data.reading.placeholders import find_placeholders, placeholder_notices
from altcg_core.data.reading.raw import RawTable, load_raw
from altcg_core.data.reading.report import InputReport, TableReport, counted, switched_off
from altcg_core.data.reading.strays import remove_strays
from altcg_core.data.reading.unknown_ids import check_against_catalog
from altcg_core.data.reading.values import create_cells, typed_columns
from altcg_core.data.reading.writing import write_table
from altcg_core.data.schema import TABLES, kind_of
from altcg_core.errors import AltcgError
from altcg_core.runtime.parallel import in_parallel

if TYPE_CHECKING:
    from altcg_core.data.reading.input_tables import InputTables

# Much of a table's reading and writing keeps just one core busy.
_TABLES_AT_ONCE = 2


def read_all(tables: "InputTables", out: Path, scratch: Path, threads: int) -> InputReport:
    """Writes every table into `out`, and says what was read, skipped and switched off."""
    report = InputReport(
        layout=tables.layout,
        simulated=tables.simulated,
        tables={table: TableReport() for table in (*TABLES, *tables.locations)},
        unread_files=tables.unread_files,
    )
    reader = _Reader(tables, out, scratch, report, threads)
    for table in TABLES.keys() - tables.locations.keys():
        write_table(table, [], reader.target(table))
    read = list(in_parallel(reader.read, list(tables.locations), min(threads, _TABLES_AT_ONCE), "input"))
    reader.check_ids(*read)
    if names := tables.lookalikes:
        report.notices.append(
            f"Not read, though named like a table: {', '.join(names[:10])}{', …' if len(names) > 10 else ''}. To read "
            "several files as one table, put them in a folder with the table's name. Your own lists and vectors go in "
            "candidates/NAME and embeddings/NAME."
        )
    report.notices += [*tables.notices, *chain(*reader.notices.values()), *switched_off(report.tables)]
    return report


class _Reader:
    def __init__(self, tables: "InputTables", out: Path, scratch: Path, report: InputReport, threads: int) -> None:
        self.locations, self.settings = tables.locations, tables.settings
        self.out, self.scratch, self.report, self.threads = out, scratch, report, threads
        self.notices: dict[str, list[str]] = {table: [] for table in report.tables}
        self._listing_ids: Future[IdSpelling] = Future()  # The catalog is begun first, and tells the others.

    def target(self, table: str) -> Path:
        return self.out / f"{table}.parquet"

    def read(self, table: str) -> RawTable:
        try:
            with self._connection(table) as db:
                return self._read(db, table)
        finally:
            if table == "listings" and not self._listing_ids.done():
                self._listing_ids.cancel()

    def check_ids(self, listings: RawTable, *others: RawTable) -> None:
        if not others:
            return
        with self._connection("listings") as db:
            db.execute(f"CREATE TABLE known AS SELECT DISTINCT listing_id AS id FROM {self._scan('listings')}")
            for raw in others:
                for column in ("listing_id",) if "listing_id" in raw.columns else ("reference_id", "candidate_id"):
                    unknown, notices = check_against_catalog(db, raw, column, self._scan(raw.name), self.settings)
                    self.notices[raw.name] += notices
                    if raw.name == "events":
                        self.report.unknown_listing_events = unknown

    def _read(self, db: Connection, table: str) -> RawTable:
        settings, layout, target, notices = self.settings, self.report.layout, self.target(table), self.notices[table]
        matcher = HeaderMatcher(table, layout, settings)
        raw = load_raw(db, self.locations[table], matcher, settings.encoding, self.scratch / table)
        placeholders = find_placeholders(db, raw)
        notices += placeholder_notices(raw, placeholders)
        create_cells(db, raw, placeholders)
        if table == "listings":
            self._listing_ids.set_result(catalog_spelling(db, raw))
        typed = typed_columns(db, raw, settings, self._listing_ids.result())
        if table == "listings":
            notices += read_listings(db, raw, typed, layout, settings, target)
        elif table == "events":
            self._read_events(db, raw, typed)
        elif skipped := raw.rows - READERS[kind_of(table)](db, raw, typed, target):
            notices.append(
                f"Skipped {counted(skipped, 'row')} of {raw.location.name}: duplicates, or lacking a required value."
            )
        if table in LOGS:
            self._remove_strays(db, raw)
        self.report.tables[table] = self._summary(db, raw)
        if raw.rows and not self.report.tables[table].rows_kept:
            self._refuse_empty_columns(db, raw)
        if raw.unused and layout == "altcg":
            names = ", ".join(raw.unused[:20]) + (", …" if len(raw.unused) > 20 else "")
            where = f"input.{table}.columns{' and .extra' if table == 'listings' else ''}"
            notices.append(f"Columns of {raw.location.name} that are not read (see {where}): {names}.")
        return raw

    @contextmanager
    def _connection(self, table: str) -> Iterator[Connection]:
        """One for each table, so that its memory is given back."""
        (self.scratch / table).mkdir(exist_ok=True)
        memory_gb = self.settings.memory_gb / min(self.threads, _TABLES_AT_ONCE)
        with (
            explained_errors(self.locations[table].label),
            connect(self.scratch / table, self.threads, memory_gb) as db,
        ):
            yield db

    def _scan(self, table: str) -> str:
        return f"read_parquet({path_literal(self.target(table))}, hive_partitioning = false)"

    def _read_events(self, db: Connection, raw: RawTable, typed: dict[str, str]) -> None:
        report, notices, users = self.report, self.notices["events"], raw.columns.get("user_id")
        are_reviews = report.layout == "inside_airbnb" and bool(users and name_key(users.header) == "reviewerid")
        counts = read_events(db, raw, typed, are_reviews, self.settings, self.target("events"))
        report.duplicate_events, report.events_are_reviews = counts.duplicates, are_reviews
        reasons = {
            "of an ignored type": counts.ignored,
            "with no user_id or session_id, or no listing_id": counts.incomplete,
            "that exactly repeated another": counts.duplicates,
        }
        if skipped := [f"{counted(count, 'event')} {reason}" for reason, count in reasons.items() if count]:
            notices.append(f"Skipped {', and '.join(skipped)}.")
        if counts.logged_out:
            visits = counted(counts.logged_out, "event")
            notices.append(f"Each session with no user_id counts as one logged-out traveller: {visits}.")
        if are_reviews:
            notices.append("Each review counts as a booking, and a guest's stays as one session.")
        elif raw.rows and not self._is_filled(db, raw, "session_id"):
            minutes = self.settings.session_idle_minutes
            notices.append(f"Events have no session_id, so sessions are split at {minutes:g} idle minutes.")

    def _remove_strays(self, db: Connection, raw: RawTable) -> None:
        is_events = raw.name == "events"  # They alone set the start and the end of the data.
        strays = remove_strays(db, raw, self.settings, self.target(raw.name), at_gaps=is_events)
        self.notices[raw.name] += filter(None, [strays.notice])
        if is_events:
            self.report.stray_events = strays.rows
            self.report.first_event, self.report.last_event = first_row(
                db, f"SELECT min(timestamp), max(timestamp) FROM {self._scan('events')}"
            )

    def _summary(self, db: Connection, raw: RawTable) -> TableReport:
        scan = self._scan(raw.name)
        (kept,) = first_row(db, f"SELECT count(*) FROM {scan}")
        found = {
            name
            for name in pq.read_schema(self.target(raw.name)).names
            if first_row(db, f"SELECT 1 FROM {scan} WHERE {identifier(name)} IS NOT NULL LIMIT 1")
        }
        if raw.name == "events":
            # Stored events always have a session and a type, so only the file can tell whether it gave them.
            found -= set() if self.report.events_are_reviews else {"event_type"}
            found |= {name for name in ("event_type", "session_id") if self._is_filled(db, raw, name)}
        return TableReport(
            files=[part.name for part in raw.location.parts()],
            rows_read=raw.rows,
            rows_kept=kept,
            columns=[name for name in self.settings.columns_of(raw.name) if name in found],
            unread_columns=raw.unused,
        )

    def _is_filled(self, db: Connection, raw: RawTable, name: str) -> bool:
        query = f"SELECT 1 FROM cells WHERE {identifier(name)} IS NOT NULL LIMIT 1"
        return name in raw.columns and bool(first_row(db, query))

    def _refuse_empty_columns(self, db: Connection, raw: RawTable) -> None:
        for name in REQUIRED[kind_of(raw.name)]:
            if name in raw.columns and not self._is_filled(db, raw, name):
                raise AltcgError(
                    f"{raw.columns[name].label} is empty in every row. Fill it in, or name another column in "
                    f"input.{raw.name}.columns.{name}."
                )
