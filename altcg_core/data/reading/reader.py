"""Reads each table in turn, checks them against each other, and fills in the report."""

import tempfile
from pathlib import Path

from altcg_core.data.reading.columns import COLUMNS, REQUIRED, name_key
from altcg_core.data.reading.database import Connection, connect, explained_errors, first_row, identifier
from altcg_core.data.reading.events import read_events
from altcg_core.data.reading.files import Source, explained_os_errors, find_files
from altcg_core.data.reading.listings import read_listings
from altcg_core.data.reading.optional_tables import READERS
from altcg_core.data.reading.raw import Matcher, RawTable, load_raw, path_literal
from altcg_core.data.reading.report import InputReport, TableReport, counted, switched_off
from altcg_core.data.reading.settings import InputSettings
from altcg_core.data.reading.values import create_cells
from altcg_core.data.reading.writing import write_table
from altcg_core.data.schema import TABLES
from altcg_core.errors import AltcgError


def read_folder(data_dir: Path, settings: InputSettings, out: Path, threads: int) -> InputReport:
    with explained_os_errors(), tempfile.TemporaryDirectory(dir=out.absolute()) as scratch:
        files = find_files(data_dir, settings)
        report = InputReport(
            layout=files.layout, simulated=files.simulated, tables={table: TableReport() for table in TABLES}
        )
        report.notices += files.notices
        reader = _Reader(settings, out, Path(scratch), report)
        for table in TABLES:
            if source := files.sources.get(table):
                # A connection for each table gives the last one's memory back.
                with explained_errors(source.path), connect(Path(scratch), threads, settings.memory_gb) as db:
                    reader.read(db, table, source)
            if not report.tables[table].files:
                write_table(table, [], reader.target(table))
    report.notices += switched_off(report.tables)
    return report


class _Reader:
    def __init__(self, settings: InputSettings, out: Path, scratch: Path, report: InputReport) -> None:
        self.settings, self.out, self.scratch, self.report = settings, out, scratch, report

    def target(self, table: str) -> Path:
        return self.out / f"{table}.parquet"

    def read(self, db: Connection, table: str, source: Source) -> None:
        settings, report, target = self.settings, self.report, self.target(table)
        raw = load_raw(db, source, Matcher(table, report.layout, settings), settings.encoding, self.scratch)
        create_cells(db, raw)
        if table == "listings":
            report.notices += read_listings(db, raw, report.layout, settings, target)
        elif table == "events":
            self._read_events(db, raw)
        else:
            READERS[table](db, raw, settings, target)
        report.tables[table] = self._summary(db, raw, source)
        if table != "listings":
            self._check_against_catalog(db, raw)
        if raw.unused and report.layout == "altcg":
            names = ", ".join(raw.unused[:20]) + (", …" if len(raw.unused) > 20 else "")
            report.notices.append(f"Columns of {raw.path.name} that are not read (see input.{table}.columns): {names}.")

    def _scan(self, table: str) -> str:
        return f"read_parquet({path_literal(self.target(table))}, hive_partitioning = false)"

    def _are_reviews(self, raw: RawTable) -> bool:
        return (
            raw.name == "events"
            and name_key(raw.columns["user_id"].header) == "reviewerid"
            and (self.report.layout == "inside_airbnb")
        )

    def _read_events(self, db: Connection, raw: RawTable) -> None:
        report, are_reviews = self.report, self._are_reviews(raw)
        skipped = read_events(db, raw, are_reviews, self.settings, self.target("events"))
        report.duplicate_events = skipped.duplicates
        report.first_event, report.last_event = first_row(
            db, f"SELECT min(timestamp), max(timestamp) FROM {self._scan('events')}"
        )
        reasons = {
            "of an ignored type": skipped.ignored,
            "with no user_id or no listing_id": skipped.incomplete,
            "that exactly repeated another": skipped.duplicates,
        }
        if counts := [f"{counted(count, 'event')} {reason}" for reason, count in reasons.items() if count]:
            report.notices.append(f"Skipped {', and '.join(counts)}.")
        if are_reviews:
            report.notices.append("Each review counts as a booking, and a guest's stays as one session.")
        elif raw.rows and "session_id" not in raw.columns:
            minutes = self.settings.session_idle_minutes
            report.notices.append(f"Events have no session_id, so sessions are split at {minutes:g} idle minutes.")

    def _summary(self, db: Connection, raw: RawTable, source: Source) -> TableReport:
        stored = TABLES[raw.name].names
        counts = ", ".join(f"count({identifier(name)})" for name in stored)
        kept, *filled = first_row(db, f"SELECT count(*), {counts} FROM {self._scan(raw.name)}")
        found = {name for name, count in zip(stored, filled, strict=True) if count}
        if raw.name == "events":
            # Stored events always have a session and a type, so only the file can tell whether it gave them.
            found -= set() if self._are_reviews(raw) else {"event_type"}
            for name in {"event_type", "session_id"} & raw.columns.keys():
                found |= {name} if first_row(db, f"SELECT 1 FROM cells WHERE {name} IS NOT NULL LIMIT 1") else set()
        return TableReport(
            files=[str(part.relative_to(source.path.parent)) for part in source.parts],
            rows_read=raw.rows,
            rows_kept=kept,
            columns=[name for name in COLUMNS[raw.name] if name in found],
        )

    def _check_against_catalog(self, db: Connection, raw: RawTable) -> None:
        report, kept = self.report, self.report.tables[raw.name].rows_kept
        for name in REQUIRED[raw.name] if raw.rows and not kept else ():
            if not first_row(db, f"SELECT 1 FROM cells WHERE {identifier(name)} IS NOT NULL LIMIT 1"):
                raise AltcgError(
                    f"{raw.columns[name].label} is empty in every row. Fill it in, or name another column in "
                    f"input.{raw.name}.columns.{name}."
                )
        if raw.name != "events" and kept < raw.rows:
            skipped = counted(raw.rows - kept, "row")
            report.notices.append(f"Skipped {skipped} of {raw.path.name}: duplicates, or lacking a required value.")
        named = "reference_id" if raw.name == "production" else "listing_id"
        unknown, example = first_row(
            db,
            f"""SELECT coalesce(sum(size), 0), arg_max(listing_id, (size, listing_id))
            FROM (SELECT {named} AS listing_id, count(*) AS size FROM {self._scan(raw.name)} GROUP BY ALL)
            ANTI JOIN {self._scan("listings")} USING (listing_id)""",
        )
        if raw.name == "events":
            report.unknown_listing_events = unknown
            if unknown > kept * self.settings.max_unknown_share:
                (known,) = first_row(db, f"SELECT min(listing_id) FROM {self._scan('listings')}")
                raise AltcgError(
                    f"{raw.columns['listing_id'].label} matches no listing in {unknown:,} of {counted(kept, 'event')}. "
                    f"It has ids such as {example[:60]!r}, and the catalog has ids such as {known[:60]!r}. Export "
                    "both with the same ids, or raise input.max_unknown_share if the catalog is meant to be a subset."
                )
        if unknown:
            report.notices.append(
                f"Not used, because the catalog lacks their listing: {counted(unknown, 'row')} of {raw.path.name} "
                f"({unknown / kept:.1%})."
            )
