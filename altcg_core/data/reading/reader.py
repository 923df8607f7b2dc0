"""Puts each table together from its pieces, checks the tables against each other, and fills in the report."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from altcg_core.data.logs import Segment
from altcg_core.data.reading.columns import LOGS, REQUIRED
from altcg_core.data.reading.database import Connection, connect, explained_errors, parquet_scan
from altcg_core.data.reading.listings import catalog_notices
from altcg_core.data.reading.logs.merging import MergedLog, link, merge
from altcg_core.data.reading.logs.served import served_segments
from altcg_core.data.reading.piece_reader import PieceReader, are_reviews
from altcg_core.data.reading.pieces import RECORD, Piece, take_over
from altcg_core.data.reading.placeholders import added_placeholders, placeholder_notices
from altcg_core.data.reading.raw import Column, refuse_too_many
from altcg_core.data.reading.report import InputReport, TableReport, cautions, counted, switched_off
from altcg_core.data.reading.strays import find_strays
from altcg_core.data.reading.unknown_ids import check_against_catalog
from altcg_core.data.reading.writing import write_table
from altcg_core.data.schema import TABLES, kind_of
from altcg_core.errors import AltcgError
from altcg_core.runtime.memory import trim_memory
from altcg_core.runtime.parallel import in_parallel
from altcg_core.store.artifacts import Artifact
from altcg_core.store.atomic import digest

if TYPE_CHECKING:
    from altcg_core.data.reading.input_tables import InputTables

_SERVED = "the served log"
_MICROSECOND = timedelta(microseconds=1)


def read_all(
    tables: "InputTables",
    out: Path,
    scratch: Path,
    threads: int,
    earlier: Iterable[Artifact],
    code: str,
    served: Sequence[Path],
) -> InputReport:
    """Writes every table into `out`, and says what was read, skipped and switched off."""
    versions = {
        table: {name: digest(version) for name, version in location.versions().items()}
        for table, location in tables.locations.items()
    }
    record = take_over(earlier, digest([code, tables.settings.identity(), tables.layout]), versions, out)
    reader = PieceReader(tables.locations, tables.settings, tables.layout, out, scratch, threads)
    record.pieces = reader.complete(record.pieces, versions)
    trim_memory()

    assembly = _Assembly(tables, record.pieces, reader.empty_parts, out)
    for table in assembly.report.tables.keys() - LOGS:
        assembly.place(table)
    with explained_errors("The input"), connect(scratch, threads, tables.settings.memory_gb) as db:
        if served:
            events = assembly.merge(db, "events")
            added = served_segments(db, served, events, assembly.segments("impressions"))
            logs = [events, assembly.merge(db, "impressions", added)]
        else:
            logs = list(in_parallel(partial(assembly.merge, db), LOGS, threads, "logs"))
        for table in tables.locations:
            assembly.describe(table)
        record.checks = assembly.check_ids(db, logs, record.checks)
    (out / RECORD).write_text(record.model_dump_json(), "utf-8")

    report = assembly.report
    if rows := assembly.served_rows:
        report.tables["impressions"].files.append(_SERVED)
        assembly.notices["impressions"].append(f"The served log adds {counted(rows, 'row')} to the impressions.")
    if names := tables.lookalikes:
        report.notices.append(
            f"Not read, though named like a table: {', '.join(names[:10])}{', …' if len(names) > 10 else ''}. To read "
            "several files as one table, put them in a folder with the table's name. Your own lists and vectors go in "
            "candidates/NAME and embeddings/NAME."
        )
    report.notices += [*tables.notices, *chain(*assembly.notices.values()), *cautions(report.tables)]
    report.details += switched_off(report.tables)
    return report


class _Assembly:
    """The tables that these pieces make up."""

    def __init__(self, tables: "InputTables", pieces: list[Piece], empty_parts: dict[str, dict], out: Path) -> None:
        self.locations, self.settings, self.empty_parts, self.out = tables.locations, tables.settings, empty_parts, out
        self.report = InputReport(
            layout=tables.layout,
            simulated=tables.simulated,
            tables={table: TableReport() for table in (*TABLES, *tables.locations)},
            unread_files=tables.unread_files,
        )
        self.notices: dict[str, list[str]] = {table: [] for table in self.report.tables}
        self.pieces = {table: [piece for piece in pieces if piece.table == table] for table in self.report.tables}
        self.served_rows = 0
        for table, location in self.locations.items():
            summary = self.report.tables[table]
            summary.rows_read = sum(piece.rows_read for piece in self.pieces[table])
            summary.rows_kept = sum(piece.rows_kept for piece in self.pieces[table])
            refuse_too_many(location, summary.rows_read)
            found = added_placeholders(piece.placeholders for piece in self.pieces[table])
            self.notices[table] += placeholder_notices(location.name, found)

    def place(self, table: str) -> None:
        """Gives the files of a table that is no log their names. The catalog's newest is `listings.parquet`."""
        pieces, summary = self.pieces[table], self.report.tables[table]
        if not pieces:
            write_table(table, [], self.out / f"{table}.parquet")
            return
        if catalogs := [piece.catalog for piece in pieces if piece.catalog]:
            self.notices[table] += catalog_notices(self.locations[table].name, catalogs)
            pieces = sorted(pieces, key=lambda piece: max(map(str, piece.catalog.days if piece.catalog else ())))[::-1]
        else:
            self._tell_skipped(table, summary.rows_read - summary.rows_kept)
        for number, piece in enumerate(pieces):
            name = f"{table}-{number}.parquet" if number else f"{table}.parquet"
            (self.out / piece.files[0]).rename(self.out / name)
            piece.files = [name]
        (self.out / table).rmdir()

    def segments(self, table: str) -> list[Segment]:
        return [segment for piece in self.pieces[table] for facts in piece.log for segment in facts.segments]

    def merge(self, db: Connection, table: str, served: Sequence[Segment] = ()) -> MergedLog:
        """Stores the order of a log's rows, and leaves out its strays."""
        report, summary = self.report, self.report.tables[table]
        with db.cursor() as cursor:
            log = merge(cursor, self.out, table, [*self.segments(table), *served])
        if not (self.pieces[table] or served):
            log.write_index(0, 0, None)
            return log
        if served:
            self.served_rows = sum(segment.rows for segment in served)
            summary.rows_read += self.served_rows
            summary.rows_kept += self.served_rows
        summary.rows_kept -= len(log.repeats or ())
        is_events = table == "events"  # They alone set the start and the end of the data.
        if is_events:
            self._describe_events()
        else:
            self._tell_skipped(table, summary.rows_read - summary.rows_kept)
        name, time_label = self._name(table), self._column(table, "timestamp").label
        strays = find_strays(log.hours, self.settings, name, time_label, at_gaps=is_events)
        summary.rows_kept -= strays.rows
        self.notices[table] += filter(None, [strays.notice])
        idle = timedelta(minutes=self.settings.session_idle_minutes) // _MICROSECOND
        hours = log.write_index(
            strays.start, strays.stop, idle if is_events and not report.events_are_reviews else None
        )
        if is_events:
            report.stray_events = strays.rows
            report.first_event, report.last_event = _time(pc.min(hours["first"])), _time(pc.max(hours["last"]))
        return log

    def describe(self, table: str) -> None:
        """Completes a table's part of the report."""
        pieces, summary, location = self.pieces[table], self.report.tables[table], self.locations[table]
        parts = self.empty_parts[table] | {name: own for piece in pieces for name, own in piece.parts.items()}
        summary.files = [part for name in location.names() for part in parts[name]]
        given, found = self._given(table), {name for piece in pieces for name in piece.stored if summary.rows_kept}
        if table == "events":
            # Stored events always have a session and a type, so only the file can tell whether it gave them.
            found -= {"session_id"} if self.report.events_are_reviews else {"event_type", "session_id"}
            found |= given & {"event_type", "session_id"}
        summary.columns = [name for name in self.settings.columns_of(table) if name in found]
        headers = self._headers(table)
        for name in REQUIRED[kind_of(table)] if summary.rows_read and not summary.rows_kept else ():
            if name in headers and name not in given:
                raise AltcgError(
                    f"{self._column(table, name).label} is empty in every row. Fill it in, or name another column in "
                    f"input.{table}.columns.{name}."
                )
        summary.unread_columns = unused = list(dict.fromkeys(name for piece in pieces for name in piece.unused))
        if unused and self.report.layout == "altcg":
            names = ", ".join(unused[:8]) + (", …" if len(unused) > 8 else "")
            where = f"input.{table}.columns{' and .extra' if table == 'listings' else ''}"
            self.notices[table].append(f"Columns of {location.name} that are not read (see {where}): {names}.")

    def check_ids(self, db: Connection, logs: list[MergedLog], earlier: dict[str, list[str]]) -> dict[str, list[str]]:
        """Compares the other tables' listings with the catalog's. Returns what a later reading need not find again."""
        checks, catalog = {}, [(piece.stem, piece.findings) for piece in self.pieces["listings"]]
        for table, used in link(db, *logs).items():
            if len(used) and table in self.locations:
                db.register("logged", used)
                unknown, notices = self._check(db, table, "listing_id", "logged")
                self.notices[table] += notices
                self.report.unknown_listing_events += unknown if table == "events" else 0
        for table in (table for table in self.locations if table not in ("listings", *LOGS)):
            key, headers = digest([self.pieces[table][0].stem, catalog]), self._headers(table)
            checks[key] = earlier.get(key, [])
            for name in ("listing_id",) if "listing_id" in headers else ("reference_id", "candidate_id"):
                if key not in earlier:
                    counts = f"(SELECT {name} AS id, count(*) AS size FROM {self._scan(table)} GROUP BY ALL)"
                    checks[key] += self._check(db, table, name, counts)[1]
            self.notices[table] += checks[key]
        return checks

    def _check(self, db: Connection, table: str, column: str, used: str) -> tuple[int, list[str]]:
        db.execute(
            f"CREATE TABLE IF NOT EXISTS known AS SELECT DISTINCT listing_id AS id FROM {self._scan('listings')}"
        )
        # Overrides outlive their listings, and that must not stop a refresh.
        settings = self.settings.model_copy(update={"max_unknown_share": 1} if table == "overrides" else {})
        return check_against_catalog(db, used, self._column(table, column), self.locations[table].name, settings)

    def _describe_events(self) -> None:
        report, notices, summary = self.report, self.notices["events"], self.report.tables["events"]
        facts = [facts for piece in self.pieces["events"] for facts in piece.log]
        ignored, incomplete = sum(own.ignored for own in facts), sum(own.incomplete for own in facts)
        report.duplicate_events = summary.rows_read - ignored - incomplete - summary.rows_kept
        report.events_are_reviews = are_reviews(report.layout, self._headers("events"))
        reasons = {
            "of an ignored type": ignored,
            "with no user_id or session_id, or no listing_id": incomplete,
            "that exactly repeated another": report.duplicate_events,
        }
        if skipped := [f"{counted(count, 'event')} {reason}" for reason, count in reasons.items() if count]:
            notices.append(f"Skipped {', and '.join(skipped)}.")
        if logged_out := sum(own.logged_out for own in facts):
            visits = counted(logged_out, "event")
            notices.append(f"Each session with no user_id counts as one logged-out traveller: {visits}.")
        if report.events_are_reviews:
            report.details.append("Each review counts as a booking, and a guest's stays as one session.")
        elif summary.rows_read and "session_id" not in self._given("events"):
            minutes = self.settings.session_idle_minutes
            report.details.append(f"Events have no session_id, so sessions are split at {minutes:g} idle minutes.")

    def _tell_skipped(self, table: str, rows: int) -> None:
        if rows:
            name = self._name(table)
            self.notices[table].append(
                f"Skipped {counted(rows, 'row')} of {name}: duplicates, or lacking a required value."
            )

    def _scan(self, table: str) -> str:
        return parquet_scan(self.out / piece.files[0] for piece in self.pieces[table])

    def _name(self, table: str) -> str:
        return self.locations[table].name if table in self.locations else _SERVED

    def _given(self, table: str) -> set[str]:
        return {name for piece in self.pieces[table] for name in piece.given}

    def _headers(self, table: str) -> dict[str, str]:
        return {name: header for piece in self.pieces[table] for name, header in piece.headers.items()}

    def _column(self, table: str, name: str) -> Column:
        """A column, as far as a message needs it."""
        label = self.locations[table].label if table in self.locations else _SERVED.capitalize()
        return Column(name, self._headers(table).get(name, name), "text", "VARCHAR", label)


def _time(microseconds: pa.Scalar) -> datetime | None:
    return microseconds.cast(pa.timestamp("us")).as_py()
